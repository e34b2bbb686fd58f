# PYTHON=… uses an environment that already has the project; otherwise .venv is made on first use.
ifeq ($(origin PYTHON),undefined)
PYTHON := .venv/bin/python
SETUP := .venv/.ready
endif

CACHE ?= cache
RATES := recognition,willingness,interest,favorability
ADFEAT = "$(PYTHON)" -m adfeat
ADFIT = "$(PYTHON)" -m adfit
TABLE = $(if $(ADS),"$(ADS)")
empty :=
space := $(empty) $(empty)
comma := ,
RUN = runs/$(subst *,all,$(subst $(space),_,$(subst $(comma),+,$(TARGET))))

.PHONY: setup demo extract train paper test bench bench-gpu

setup: $(SETUP)

.venv/.ready: pyproject.toml
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(ADFEAT) demo demo
	$(ADFEAT) extract demo/ads.csv --cache demo/cache
	$(ADFIT) train demo/ads.csv --cache demo/cache --target $(RATES) --out demo/run
	$(ADFIT) compare demo/run demo/cuts.csv --cache demo/cache --out demo/ab

extract: setup
ifneq ($(ADS)$(shell test -f "$(CACHE)/index.json" && echo remembered),)
	$(ADFEAT) extract $(TABLE) --cache "$(CACHE)" $(ARGS)
else ifneq ($(wildcard ads.csv),)
	$(ADFEAT) extract ads.csv --cache "$(CACHE)" $(ARGS)
else
	@echo "There is no ADS= and no ads.csv, so this extracts the synthetic demo archive."
	$(ADFEAT) demo demo
	$(ADFEAT) extract demo/ads.csv --cache "$(CACHE)" $(ARGS)
endif

train: setup
	$(if $(TARGET),,$(error Name a column to predict, as in: make train TARGET=willingness))
	$(ADFIT) train $(TABLE) --cache "$(CACHE)" --target "$(TARGET)" --out "$(RUN)" $(ARGS)

# The paper's experiment as written. ARGS goes to the extraction, and TRAIN_ARGS to the two trainings.
PAPER = $(TABLE) --cache "$(CACHE)" --encoders paper --target "$(or $(TARGET),$(RATES))" \
	--where "duration == 15 and grp >= 10" --split random --recipe paper $(TRAIN_ARGS)
paper: setup
	$(if $(ADS),,$(error Name the table, as in: make paper ADS=ads.csv))
	$(ADFEAT) extract $(TABLE) --cache "$(CACHE)" --encoders paper $(ARGS) || test $$? = 3
	$(ADFIT) train $(PAPER) --out runs/paper-joint
	$(ADFIT) train $(PAPER) --each --out runs/paper-individual

# pytest runs in two processes. Idle OpenMP threads must sleep, or they would take the other process's core.
test: setup
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy
	"$(PYTHON)" -c "from importlinter.cli import lint_imports_command; lint_imports_command()" --no-cache
	OMP_WAIT_POLICY=passive "$(PYTHON)" -m pytest -q --numprocesses 2 --dist loadfile $(ARGS)

bench: setup
	"$(PYTHON)" -m bench $(if $(DATA),--data "$(DATA)") $(ARGS)

bench-gpu: setup
	"$(PYTHON)" -m bench --gpu $(if $(DATA),--data "$(DATA)") $(ARGS)

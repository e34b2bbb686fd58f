"""The commands and examples in the README, the manual, the docstrings and the Makefile, run as written."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfeat
import adfit
from adfeat.encoders.choice import ENCODER_PRESETS
from adfeat.transcription import table as transcription
from tests.helpers import invoke_cli, write_test_clip

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_make(*arguments):
    command = ["make", "--no-print-directory", "-f", ROOT / "Makefile", f"PYTHON={sys.executable}", *arguments]
    environment = os.environ | {"MAKEFLAGS": "", "ARGS": ""}  # clears those of `make test`
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def write_guide_inputs():
    rng = np.random.default_rng(0)
    ids = [f"{index:03}" for index in range(24)]
    for seed, name in enumerate([*(f"clips/{ad_id}" for ad_id in ids), "new/a", "new/b"]):
        write_test_clip(Path(f"{name}.mp4"), seed, has_audio=seed > 20, frame_count=1)
    ads = pd.DataFrame({"id": ids, "File": [f"clips\\{ad_id}.mp4" for ad_id in ids], "GRP": rng.integers(50, 2000, 24)})
    ads.assign(category=["Drinks", "Cars"] * 12).to_excel("ads.xlsx", index=False)
    answers = {"id": np.repeat(ids, 40), "sex": rng.choice(["M", "F"], 960), "age": rng.integers(13, 60, 960)}
    pd.DataFrame(answers).assign(willingness=rng.integers(1, 6, 960)).to_csv("answers.csv", index=False)


@pytest.mark.hub("openai/whisper-tiny", "timm/resnet50.tv_in1k", "google-bert/bert-base-multilingual-cased")
def test_the_guide_runs_from_a_workbook_and_a_survey_export_to_a_comparison(monkeypatch):
    monkeypatch.setattr(transcription, "DEFAULT_MODEL", "openai/whisper-tiny")
    write_guide_inputs()
    for page in ("docs/guide.md", "docs/scoring.md"):
        for line in "".join(read_code_blocks(page, "sh")).splitlines():
            invoke_cli(*shlex.split(line))
    assert "Too close to call" in Path("runs/ab/report.html").read_text()
    namespace = {}
    exec(read_code_blocks("docs/python.md", "python")[0], namespace)
    assert list(namespace["scores"].id) == ["a", "b"]
    exec(read_code_blocks("README.md", "python")[0], namespace)
    assert namespace["frames"].shape == (24, 15, 2048)


def test_the_docstring_examples_run(dataset_copy, tiny_encoders, monkeypatch):
    preset = {"frames": tiny_encoders.frames, "audio": "soundnet", "text": tiny_encoders.text}
    monkeypatch.setitem(ENCODER_PRESETS, "standard", preset)
    monkeypatch.setitem(ENCODER_PRESETS, "best", preset)
    dataset_copy.rename(columns={"liking": "willingness"}).to_csv("ads.csv", index=False)
    write_test_clip(Path("new/a.mp4"), seed=100)
    write_test_clip(Path("new/b.mp4"), seed=101)
    functions = [adfeat.extract, adfeat.status, adfeat.verify, adfeat.prune, adfeat.download, adfeat.AdeffectError]
    functions += [adfit.train, adfit.evaluate, adfit.ablate, adfit.predict, adfit.compare, adfit.explain, adfit.survey]
    functions += [adfit.export, adfeat.decode_clip]
    for function in functions:
        namespace = {"adfeat": adfeat, "adfit": adfit, "pd": pd}
        example = doctest.DocTestParser().get_doctest(function.__doc__, namespace, function.__name__, None, 0)
        result = doctest.DocTestRunner(verbose=False).run(example)
        assert result.attempted > 0
        assert result.failed == 0, function.__name__


def test_links_in_the_manual_resolve():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]:
        for file_name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file_name if file_name else page
            assert target.exists(), f"{page.name}: {file_name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], page.name


def test_make_extract_and_make_train_use_the_last_table(dataset_copy, tiny_encoder_arguments):
    shutil.rmtree("cache")
    assert "no table has been extracted" in run_make("train", "TARGET=liking").stderr
    assert "extract ads.csv" in run_make("-n", "extract").stdout
    Path("ads.csv").rename("my ads.csv")
    assert "demo/ads.csv" in run_make("-n", "extract").stdout
    assert run_make("extract", "ADS=my ads.csv", f"ARGS={shlex.join(tiny_encoder_arguments)}").returncode == 0
    assert "my ads.csv" in run_make("train", "TARGET=liking", "ARGS=--recipe linear").stderr
    assert Path("runs/liking/model.json").exists()


def test_make_paper_trains_a_joint_and_an_individual_model_on_a_random_split(synthetic_dataset, monkeypatch):
    preset = {"frames": "synthetic/resnet", "audio": "soundnet", "text": "synthetic/cls"}
    monkeypatch.setitem(ENCODER_PRESETS, "paper", preset)
    paths = [f"ADS={synthetic_dataset.table_path}", f"CACHE={synthetic_dataset.cache_directory}"]
    commands = run_make("-n", "paper", *paths, "TARGET=by_text,by_cast", "TRAIN_ARGS=--epochs 1").stdout.splitlines()
    for command in commands[1:]:
        assert "split at random" in invoke_cli(*shlex.split(command)[2:]).stdout
    assert {path.name for path in Path("runs").iterdir()} == {"paper-joint", "paper-individual"}


def test_the_results_of_the_demo_are_labeled_synthetic(tiny_encoder_arguments):
    invoke_cli("adfeat demo demo --ads 24")
    invoke_cli("adfeat extract demo/ads.csv", *tiny_encoder_arguments)
    for command_line in (
        "adfit train --target recognition,willingness,interest,favorability --recipe linear --out run",
        "adfit compare run demo/cuts.csv --out ab",
        "adfit predict run demo/cuts.csv --out scores.csv",
    ):
        assert "synthetic" in invoke_cli(command_line).output
    assert "synthetic" in Path("ab/report.html").read_text()


def test_the_demo_does_not_overwrite_an_archive():
    Path("ads.csv").write_text("id\n001\n")
    with pytest.raises(adfeat.AdeffectError, match="not overwritten"):
        adfeat.make_demo(".")
    assert Path("ads.csv").read_text() == "id\n001\n"


def test_the_error_for_a_missing_extra_has_its_install_command(monkeypatch):
    monkeypatch.setattr("adfeat.errors.find_spec", lambda name: None)
    command = shlex.split(invoke_cli("adfit serve run", exit_status=1).stderr.partition("Run: ")[2])
    expected = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["serve"]
    assert command == [sys.executable, "-m", "pip", "install", *expected]

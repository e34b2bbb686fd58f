"""The names of adfit's output files, and how the output guard recognizes earlier ones."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from adfeat.errors import OutputError
from adfeat.outputs import check_output_directory
from adfeat.table.text import normalize_column_name
from adfit.surveys.columns import get_count_column, get_scale_column

REPORT_FILENAME = "report.html"
METRICS_FILENAME = "metrics.json"
PREDICTIONS_FILENAME = "predictions.csv"
ABLATION_FILENAME = "ablation.csv"
COMPARISON_FILENAME = "compare.json"
EXPLANATION_FILENAME = "explain.json"

_RESULT_SIGNATURES = {
    REPORT_FILENAME: rb'<link rel="icon" href="data:,">\s<style>',
    METRICS_FILENAME: rb'"setting"',
    PREDICTIONS_FILENAME: rb"id\W+(split|fold)\W.*_low\b",
    ABLATION_FILENAME: rb"variant\W+target",
    COMPARISON_FILENAME: rb'"targets"',
    EXPLANATION_FILENAME: rb'"ads"',
}
_SCORE_SUFFIXES = ("", "_low", "_high", "_percentile", "_category_percentile")


def check_run_directory(
    directory: str | Path | None, filenames: Collection[str], inputs: Collection[object] = ()
) -> None:
    """Raise OutputError unless `filenames` can be written. A model's report is replaced only with the model."""
    from adfit.model.checkpoint import CONFIG_FILENAME, MODEL_SIGNATURES

    if directory is None:
        return
    if CONFIG_FILENAME not in filenames and Path(directory, CONFIG_FILENAME).exists():
        raise OutputError(f"--out: {directory} holds a model and its report. Name another directory.")
    signatures = _RESULT_SIGNATURES | MODEL_SIGNATURES
    check_output_directory(Path(directory), {name: signatures[name] for name in filenames}, inputs)


def is_score_table(cells: pd.DataFrame) -> bool:
    """Return False for a run's predictions.csv, and for scores to which a column was added."""
    targets = [name for name in cells if f"{name}_low" in cells]
    score_columns = {target + suffix for target in targets for suffix in _SCORE_SUFFIXES}
    return set(cells) - score_columns - {"adjustments"} == {"id", "missing_inputs", "unusual_inputs"}


def is_rate_table(cells: pd.DataFrame, new_rates: pd.DataFrame) -> bool:
    """Return whether a table has rates and counts, and either nothing else or the ads and columns of `new_rates`."""
    rates = [name for name in cells if get_count_column(name) in cells]
    other_columns = set(cells) - {"id", *rates, *map(get_count_column, rates), *map(get_scale_column, rates)}
    if not rates or not other_columns:
        return bool(rates)
    new_cells = new_rates.rename(columns=normalize_column_name)
    return other_columns <= set(new_cells) and "id" in cells and bool(cells["id"].isin(new_cells["id"]).any())

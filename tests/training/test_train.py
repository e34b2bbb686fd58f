"""The outputs, errors and dependencies of `adfit train`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import adfit
import adfit.api
from tests.helpers import get_imported_modules, invoke_cli
from tests.training.helpers import LINEAR_RECIPE


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*")}


def assert_training_fails(arguments, expected_message):
    """Check the error message, and that the previous run is unchanged."""
    previous_files = read_directory("run")
    result = invoke_cli(f"adfit train ads.csv --out run {arguments}", exit_status=1)
    assert expected_message in result.stderr
    assert read_directory("run") == previous_files


def test_output_directory_has_five_files(synthetic_model):
    expected = {"model.json", "model.safetensors", "metrics.json", "predictions.csv", "report.html"}
    assert {path.name for path in synthetic_model.iterdir()} == expected


def test_metrics_are_those_of_the_test_rows_in_predictions(synthetic_model):
    test_rows = pd.read_csv(synthetic_model / "predictions.csv").query("split == 'test'")
    residuals = test_rows.willingness - test_rows.willingness_actual
    metrics = json.loads((synthetic_model / "metrics.json").read_bytes())["targets"]["willingness"]
    assert metrics["model"]["r"] == pytest.approx(test_rows.willingness.corr(test_rows.willingness_actual), abs=1e-4)
    assert metrics["model"]["mse"] == pytest.approx((residuals**2).mean(), rel=1e-3)
    assert metrics["baselines"]["GRP alone"]["mse"] > 2 * metrics["model"]["mse"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--target likng", 'no target "likng". Did you mean "liking"?'),
        ("--target liking --meta grp,liking", "a target and as an input"),
        ("--target liking --where grp>>", "--where"),
        ("--target liking --encoders best", "Run: adfeat extract ads.csv --cache cache --encoders best"),
    ],
)
def test_invalid_option_is_reported(dataset_copy, arguments, expected_message):
    assert_training_fails(arguments, expected_message)


@pytest.mark.parametrize(
    ("row_index", "column", "value", "expected_message"),
    [
        (0, "grp", "lots", 'row 2, column "grp": "lots" is not a number'),
        (29, "liking", "41.0", 'row 31, column "liking": "41.0" is on another scale'),
        (0, "split", "tst", '"tst" is not train, valid or test'),
        (0, "text", "Edited", "(000). Run: adfeat extract ads.csv"),
    ],
)
def test_invalid_cell_is_reported(dataset_copy, row_index, column, value, expected_message):
    table = dataset_copy.assign(split="train").astype(object)
    table.loc[row_index, column] = value
    table.to_csv("ads.csv", index=False)
    assert_training_fails("--target liking", expected_message)


def test_too_few_ads_are_reported(dataset_copy):
    dataset_copy[:19].to_csv("ads.csv", index=False)
    assert_training_fails("--target liking", "19 usable ads, and training needs 20")


def test_split_column_without_training_rows_is_reported(dataset_copy):
    dataset_copy.assign(split="test").to_csv("ads.csv", index=False)
    assert_training_fails("--target liking", "marks 0 labeled ads as train")


def test_target_with_the_name_of_an_output_column_is_reported(dataset_copy):
    dataset_copy.assign(liking_low=1).to_csv("ads.csv", index=False)
    assert_training_fails("--target liking,liking_low", "a column of the results")


def test_table_without_inputs_is_reported(dataset_copy):
    dataset_copy[["id", "liking"]].to_csv("ads.csv", index=False)
    assert_training_fails("--target liking", "nothing to learn from")


def test_failure_while_writing_leaves_the_previous_run_unchanged(dataset_copy, monkeypatch):
    previous_files = read_directory("run")
    monkeypatch.setattr(adfit.api, "serialize_csv", lambda _: None)  # fails after the model files are written
    with pytest.raises(TypeError):
        adfit.train("ads.csv", "liking", "run", recipe=LINEAR_RECIPE)
    assert read_directory("run") == previous_files


def test_training_imports_no_extraction_library(dataset_copy):
    modules = get_imported_modules("import adfit; adfit.train('ads.csv', 'liking', 'new')")
    assert not modules & {"av", "decord", "soundfile", "transformers", "dask", "distributed", "torchvision"}


def test_training_needs_no_clips_and_does_not_modify_the_cache(dataset_copy):
    shutil.rmtree("clips")
    expected_times = get_modification_times("cache")
    assert adfit.train("ads.csv", "liking", "new").setting.ads["all"] == 30
    assert get_modification_times("cache") == expected_times

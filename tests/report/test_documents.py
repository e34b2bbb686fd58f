"""The keys and columns of the output files are public, so the expected values here are literals."""

import json
import shutil

import pandas as pd
import pytest

import adfit
from tests.model.conftest import FORMAT_1_DIRECTORY
from tests.training.helpers import LINEAR_RECIPE

METRIC_KEYS = {"n", "r", "r_low", "r_high", "spearman", "mse", "pairs", "coverage"}
SCORE_KEYS = {"score", "low", "high", "percentile", "category_percentile"}
MODALITY_KEYS = {"frames", "audio", "metadata", "cast", "text", "narration"}


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """A directory with a subdirectory of outputs for each command."""
    directory = tmp_path_factory.mktemp("outputs")
    shutil.copytree(FORMAT_1_DIRECTORY, directory, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        adfit.train("ads.csv", "willingness", "train", recipe=adfit.Recipe(epochs=1))
        adfit.evaluate("ads.csv", "willingness", "evaluate", folds=2, recipe=LINEAR_RECIPE)
        adfit.ablate("ads.csv", "willingness", "ablate", folds=2, recipe=LINEAR_RECIPE)
        pd.read_csv("ads.csv")[:2].to_csv("cuts.csv", index=False)
        adfit.compare("model", "cuts.csv", "compare", "cache")
        adfit.explain("model", "cuts.csv", "explain", "cache")
    return directory


def read_json(path):
    return json.loads(path.read_bytes())


def read_header(path):
    return path.read_text("utf-8-sig").splitlines()[0]


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_metrics_json_keys(output_directory, command):
    document = read_json(output_directory / command / "metrics.json")
    assert document.keys() == {"setting", "targets", "network_share", "learning_curve", "beta"}
    setting = document["setting"]
    assert setting.keys() == {
        "table",
        "recipe",
        "split_by",
        "folds",
        "ads",
        "encoders",
        "sound_trained_on",
        "synthetic",
    }
    assert setting["encoders"].keys() == {"frames", "audio", "text", "narration"}
    assert document["network_share"].keys() == {"willingness"}
    target = document["targets"]["willingness"]
    assert target.keys() == {"model", "baselines", "verdict", "ceiling", "scale"}
    assert target["baselines"].keys() == {"the mean", "GRP alone", "the category's mean", "metadata alone"}
    for metrics in [target["model"], *target["baselines"].values()]:
        assert metrics.keys() == METRIC_KEYS


def test_metrics_json_keys_of_a_single_split(output_directory):
    document = read_json(output_directory / "train/metrics.json")
    assert document["setting"]["ads"].keys() == {"all", "train", "valid", "test"}
    assert document["beta"].keys() == MODALITY_KEYS


def test_metrics_json_keys_of_cross_validation(output_directory):
    document = read_json(output_directory / "evaluate/metrics.json")
    assert document["setting"]["ads"].keys() == {"all", "test"}
    assert document["learning_curve"][0].keys() == {"ads", "r"}
    assert document["learning_curve"][0]["r"].keys() == {"willingness"}


def test_compare_json_keys(output_directory):
    document = read_json(output_directory / "compare/compare.json")
    assert document.keys() == {"targets", "dropped", "missing", "unusual", "adjustments", "synthetic"}
    target = document["targets"]["willingness"]
    assert target.keys() == {"winner", "verdict", "ads"}
    comparison_keys = {"p_best", "against", "difference", "difference_low", "difference_high"}
    assert target["ads"]["ad000000"].keys() == SCORE_KEYS | comparison_keys


def test_explain_json_keys(output_directory):
    document = read_json(output_directory / "explain/explain.json")
    assert document.keys() == {"ads", "network_share", "synthetic", "failures"}
    ad = document["ads"]["ad000000"]
    explanation_keys = {"seconds", "importance", "alpha", "beta", "without", "similar", "grp_curve"}
    assert ad.keys() == {"scores", "missing", "unusual", "adjustments"} | explanation_keys
    assert ad["scores"]["willingness"].keys() == SCORE_KEYS
    assert ad["beta"].keys() == MODALITY_KEYS
    assert ad["without"].keys() == MODALITY_KEYS
    assert ad["similar"][0].keys() == {"id", "category", "actual"}
    assert ad["grp_curve"].keys() == {"grp", "scores"}


def test_undefined_number_is_written_as_null(output_directory):
    score = read_json(output_directory / "explain/explain.json")["ads"]["ad000000"]["scores"]["willingness"]
    assert score["category_percentile"] is None  # the category has too few training ads


def test_ablation_csv_columns(output_directory):
    assert read_header(output_directory / "ablate/ablation.csv") == "variant,target,n,r,r_low,r_high,spearman,mse,pairs"


def test_predictions_csv_columns_of_train(output_directory):
    expected = (
        "id,split,willingness,willingness_low,willingness_high,willingness_percentile,"
        "willingness_category_percentile,missing_inputs,unusual_inputs,adjustments,willingness_actual"
    )
    assert read_header(output_directory / "train/predictions.csv") == expected


def test_predictions_csv_columns_of_evaluate(output_directory):
    expected = "id,fold,willingness,willingness_low,willingness_high,willingness_actual"
    assert read_header(output_directory / "evaluate/predictions.csv") == expected

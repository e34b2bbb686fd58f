from types import SimpleNamespace

import pandas as pd
import pytest

import adfit
from tests.helpers import invoke_cli


def test_missing_inputs_are_listed_and_widen_the_interval(dataset_copy):
    without_grp = adfit.predict("run", "clips/000.mp4", cache="cache").table.iloc[0]
    with_grp = adfit.predict("run", "clips/000.mp4", cache="cache", settings={"grp": 900}).table.iloc[0]
    assert without_grp.missing_inputs == "text narration grp category"
    assert without_grp.liking_high - without_grp.liking_low > 3 * (with_grp.liking_high - with_grp.liking_low)


@pytest.fixture
def outliers(synthetic_dataset, synthetic_model):
    """The outputs of `adfit predict` for a huge GRP, a zero GRP and an unseen category."""
    table = synthetic_dataset.table[:3].assign(grp=[1e12, 0, 200], category=["a", "a", "never seen"])
    path_arguments = [
        synthetic_model,
        synthetic_dataset.save_table(table),
        "--cache",
        synthetic_dataset.cache_directory,
    ]
    result = invoke_cli("adfit predict --out scores.csv", *path_arguments)
    return SimpleNamespace(predictions=pd.read_csv("scores.csv", keep_default_na=False), stderr=result.stderr)


def test_intervals_of_a_rate_are_clipped_to_its_range(outliers):
    assert outliers.predictions.by_metadata_high[0] == 1
    assert outliers.predictions.by_metadata_low[1] == 0


def test_number_outside_the_training_range_is_flagged(outliers):
    assert outliers.predictions.unusual_inputs.tolist() == ["grp", "grp", ""]


def test_unseen_category_is_reported_and_counts_as_missing(outliers):
    assert outliers.predictions.missing_inputs.tolist() == ["", "", "category"]
    assert "never seen" in outliers.stderr


@pytest.fixture
def predictions(synthetic_dataset, synthetic_model):
    return pd.read_csv(synthetic_model / "predictions.csv").assign(category=synthetic_dataset.table.category)


def test_percentile_is_among_the_training_labels(predictions):
    ad = predictions.iloc[7]
    labels = predictions.willingness_actual[predictions.split != "test"]
    assert ad.willingness_percentile == pytest.approx(100 * (labels < ad.willingness).mean(), abs=0.1)


def test_category_percentile_is_among_the_training_labels_of_the_category(predictions):
    ad = predictions.iloc[7]
    labels = predictions.willingness_actual[(predictions.split != "test") & (predictions.category == ad.category)]
    assert ad.willingness_category_percentile == pytest.approx(100 * (labels < ad.willingness).mean(), abs=0.1)


def test_ads_from_the_training_distribution_are_rarely_flagged(predictions):
    assert predictions.unusual_inputs.notna().mean() < 0.03

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import adfit
from tests.data.helpers import write_ads
from tests.training.helpers import LINEAR_RECIPE


@pytest.fixture(scope="module")
def run(synthetic_dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    evaluation = adfit.evaluate(
        synthetic_dataset.table_path, "willingness", directory, synthetic_dataset.cache_directory, recipe=LINEAR_RECIPE
    )
    return SimpleNamespace(
        result=evaluation.targets["willingness"],
        learning_curve=evaluation.learning_curve,
        predictions=pd.read_csv(directory / "predictions.csv"),
    )


def test_every_ad_is_tested_once(run, synthetic_dataset):
    assert sorted(run.predictions.id) == synthetic_dataset.table.id.tolist()


def test_each_advertiser_is_in_one_fold(run, synthetic_dataset):
    rows = run.predictions.merge(synthetic_dataset.table[["id", "advertiser"]])
    assert rows.groupby("advertiser").fold.nunique().max() == 1


def test_coverage_is_the_fraction_of_held_out_labels_within_their_intervals(run):
    predictions = run.predictions
    covered_mask = predictions.willingness_actual.between(predictions.willingness_low, predictions.willingness_high)
    assert run.result.model.coverage == pytest.approx(covered_mask.mean())
    assert 0.85 <= covered_mask.mean() <= 0.96


def test_model_outperforms_the_four_baselines(run):
    assert list(run.result.baselines) == ["the mean", "GRP alone", "the category's mean", "metadata alone"]
    assert "beats every baseline" in run.result.verdict


def test_learning_curve_rises_to_the_correlation_of_the_model(run):
    correlations = [point.r["willingness"] for point in run.learning_curve]
    assert correlations[0] < correlations[-1]
    assert correlations[-1] == pytest.approx(run.result.model.r)


def test_shuffled_labels_give_no_significant_correlation(synthetic_dataset):
    shuffled_labels = np.random.default_rng(1).permutation(synthetic_dataset.table.willingness)
    table_path = synthetic_dataset.save_table(synthetic_dataset.table.assign(willingness=shuffled_labels))
    evaluation = adfit.evaluate(table_path, "willingness", cache=synthetic_dataset.cache_directory, folds=3)
    result = evaluation.targets["willingness"]
    assert result.model.r_low < 0 < result.model.r_high
    assert "beats" not in result.verdict


def test_time_trend_gives_no_significant_correlation_when_split_by_date():
    rng = np.random.default_rng(0)
    days = 2 * np.arange(300)
    table = pd.DataFrame({"date": np.datetime64("2015-01-01") + days, "grp": rng.integers(9, 999, 300)})
    table["rate"] = 0.2 + days / 1000 + rng.normal(0, 0.02, 300)
    evaluation = adfit.evaluate(write_ads(table), "rate", selection=adfit.Selection(split="date"), recipe=LINEAR_RECIPE)
    result = evaluation.targets["rate"]
    assert result.model.r_low < 0 < result.model.r_high
    assert ("too narrow" in result.verdict) == (result.model.coverage < 0.83)

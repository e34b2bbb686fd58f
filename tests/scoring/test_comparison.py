import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adfit
from adfit.scoring.comparison import compute_win_probabilities
from tests.helpers import invoke_cli

CAMPAIGN_COUNT = 150
CAMPAIGN_SIZE = 4
ERROR_STD = 0.05
CAMPAIGN_CORRELATION = 0.6


def test_win_probability_of_two_cuts_matches_the_closed_form():
    expected = stats.norm.cdf(0.3 / (0.2 * np.sqrt(2)))
    assert compute_win_probabilities(np.array([0.3, 0.0]), error_std=0.2)[0] == pytest.approx(expected)


def test_win_probabilities_of_three_cuts_match_a_simulation():
    scores = np.array([0.0, 0.5, 0.4])
    winners = (scores + np.random.default_rng(0).normal(size=(200_000, 3))).argmax(1)
    expected = np.bincount(winners) / len(winners)
    np.testing.assert_allclose(compute_win_probabilities(scores, error_std=1.0), expected, atol=0.005)


def compare_grp_values(table, grp_values):
    """Compare two copies, "a" and "b", of the first ad, and return the JSON output."""
    table.iloc[[0, 0]].assign(id=["a", "b"], grp=grp_values).to_csv("cuts.csv", index=False)
    return json.loads(invoke_cli("adfit compare run cuts.csv --json").stdout)


def test_large_difference_gives_a_winner_and_is_within_its_interval(dataset_copy):
    comparison = compare_grp_values(dataset_copy, [30, 900])["targets"]["liking"]
    assert comparison["winner"] == "b"
    cut = comparison["ads"]["b"]
    assert cut["difference_low"] < 0.1 * np.log(900 / 30) < cut["difference_high"]


def test_small_difference_gives_no_winner(dataset_copy):
    assert compare_grp_values(dataset_copy, [300, 305])["targets"]["liking"]["winner"] is None


def test_input_that_one_cut_lacks_is_dropped_for_all(dataset_copy):
    comparison = compare_grp_values(dataset_copy, [None, 900])
    assert comparison["dropped"] == ["grp"]
    assert comparison["targets"]["liking"]["ads"]["b"]["p_best"] == pytest.approx(0.5)


def test_unreadable_cut_fails_the_comparison(dataset_copy):
    Path("bad.mp4").touch()
    result = invoke_cli("adfit compare run clips/000.mp4 clips/001.mp4 bad.mp4", exit_status=1)
    assert "bad cannot be scored" in result.stderr


def test_model_directory_is_rejected_as_the_output_directory(dataset_copy):
    result = invoke_cli("adfit compare run clips/000.mp4 clips/001.mp4 --out run", exit_status=1)
    assert "holds a model" in result.stderr


@pytest.fixture(scope="module")
def campaign_model(tmp_path_factory):
    """A model of two targets that depend on GRP. Only the errors of `correlated` are shared within campaigns."""
    rng = np.random.default_rng(0)
    campaigns = np.arange(CAMPAIGN_COUNT).repeat(CAMPAIGN_SIZE)
    ad_count = len(campaigns)
    shared_errors = rng.normal(0, ERROR_STD * np.sqrt(CAMPAIGN_CORRELATION), CAMPAIGN_COUNT)[campaigns]
    correlated_errors = shared_errors + rng.normal(0, ERROR_STD * np.sqrt(1 - CAMPAIGN_CORRELATION), ad_count)
    table = pd.DataFrame({"id": range(ad_count), "campaign": campaigns, "split": "train"})
    table["grp"] = np.exp(rng.uniform(3, 7, ad_count)).round()
    table["correlated"] = 0.1 * np.log1p(table.grp) + correlated_errors
    table["independent"] = 0.1 * np.log1p(table.grp) + rng.normal(0, ERROR_STD, ad_count)
    directory = tmp_path_factory.mktemp("campaigns")
    adfit.train(table, "correlated,independent", directory, directory / "cache", recipe=adfit.Recipe("linear"))
    return SimpleNamespace(directory=directory, correlated_errors=correlated_errors)


def compare_in_campaigns(campaign_model, target, campaigns):
    """Return the result of the better of two cuts that differ in GRP."""
    cuts = pd.DataFrame({"id": ["a", "b"], "grp": [200, 300], "campaign": campaigns})
    return adfit.compare(campaign_model.directory, cuts).targets[target].ads["b"]


def compute_correlation_lower_bound(errors):
    """Return the one-sided 95% lower bound of ICC(1, 1) (Shrout and Fleiss, 1979)."""
    f_statistic = stats.f_oneway(*errors.reshape(CAMPAIGN_COUNT, CAMPAIGN_SIZE)).statistic
    f_lower_bound = f_statistic / stats.f.ppf(0.95, CAMPAIGN_COUNT - 1, CAMPAIGN_COUNT * (CAMPAIGN_SIZE - 1))
    return (f_lower_bound - 1) / (f_lower_bound + CAMPAIGN_SIZE - 1)


def test_different_campaigns_have_the_difference_interval_of_independent_errors(campaign_model):
    cut = compare_in_campaigns(campaign_model, "correlated", ["spring", "autumn"])
    difference_std = np.sqrt(2) * campaign_model.correlated_errors.std()
    assert cut.difference_high - cut.difference == pytest.approx(stats.norm.ppf(0.95) * difference_std, rel=0.03)
    assert cut.p_best == pytest.approx(stats.norm.cdf(cut.difference / difference_std), abs=0.01)


def test_correlated_errors_narrow_the_difference_interval_within_a_campaign(campaign_model):
    within = compare_in_campaigns(campaign_model, "correlated", ["spring", "spring"])
    between = compare_in_campaigns(campaign_model, "correlated", ["spring", "autumn"])
    expected_factor = np.sqrt(1 - compute_correlation_lower_bound(campaign_model.correlated_errors))
    width_ratio = (within.difference_high - within.difference_low) / (between.difference_high - between.difference_low)
    assert within.difference == between.difference
    assert width_ratio == pytest.approx(expected_factor, rel=0.02)


def test_correlated_errors_raise_the_win_probability_within_a_campaign(campaign_model):
    within = compare_in_campaigns(campaign_model, "correlated", ["spring", "spring"])
    between = compare_in_campaigns(campaign_model, "correlated", ["spring", "autumn"])
    expected_factor = np.sqrt(1 - compute_correlation_lower_bound(campaign_model.correlated_errors))
    assert within.p_best > between.p_best
    assert stats.norm.ppf(within.p_best) == pytest.approx(stats.norm.ppf(between.p_best) / expected_factor, rel=0.02)


def test_campaign_has_no_effect_with_independent_errors(campaign_model):
    within = compare_in_campaigns(campaign_model, "independent", ["spring", "spring"])
    between = compare_in_campaigns(campaign_model, "independent", ["spring", "autumn"])
    assert within.difference_low == between.difference_low
    assert within.difference_high == between.difference_high
    assert within.p_best == between.p_best

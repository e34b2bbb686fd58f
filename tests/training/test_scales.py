"""Scores, intervals and comparisons of synthetic targets on each scale."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import adfit
from adfit.model.checkpoint import load_model
from tests.data.helpers import write_ads
from tests.helpers import invoke_cli

TARGETS = "index,rating,views,shares,click_rate"
LOG_VIEWS_STD = 0.8
CAMPAIGN_CORRELATION = 0.5
CAMPAIGN_SIZE = 4


def generate_ads(ad_count, seed):
    """Every target rises with `quality`, which is uniform on [-1, 1]."""
    rng = np.random.default_rng(seed)
    quality = rng.uniform(-1, 1, ad_count)
    campaigns = np.arange(ad_count) // CAMPAIGN_SIZE
    shared_errors = np.sqrt(CAMPAIGN_CORRELATION) * rng.normal(size=ad_count)[campaigns]
    errors = shared_errors + np.sqrt(1 - CAMPAIGN_CORRELATION) * rng.normal(size=ad_count)
    ads = pd.DataFrame({"id": range(ad_count), "campaign": campaigns, "quality": quality, "split": "train"})
    ads["index"] = 84 + 13 * quality + rng.normal(0, 0.3, ad_count)
    ads["rating"] = 4 + 2.5 * quality + rng.normal(0, 0.1, ad_count)
    ads["views"] = np.exp(6 + 2 * quality + LOG_VIEWS_STD * errors)
    ads["shares"] = rng.poisson(np.exp(0.5 + 1.5 * quality))
    ads["click_rate"] = rng.binomial(3000, expit(-4.5 + quality + rng.normal(0, 0.4, ad_count))) / 3000
    return ads


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scales")
    selection = adfit.Selection(meta="quality")
    recipe = adfit.Recipe("linear", each=True)
    adfit.train(generate_ads(480, seed=0), TARGETS, directory, directory / "cache", selection=selection, recipe=recipe)
    unseen_ads = generate_ads(2000, seed=1)
    return SimpleNamespace(
        directory=directory, unseen_ads=unseen_ads, predictions=adfit.predict(directory, unseen_ads).table
    )


def predict_at_quality(run, quality):
    return adfit.predict(run.directory, pd.DataFrame({"id": range(len(quality)), "quality": quality})).table


def test_scales_are_in_the_metrics_and_the_report(run):
    targets = json.loads((run.directory / "metrics.json").read_bytes())["targets"]
    assert [target["scale"] for target in targets.values()] == ["non-negative", "1..7", "log", "log", "rate"]
    assert "1..7 for rating; log for views, shares" in (run.directory / "report.html").read_text("utf-8")


def test_index_below_100_is_extrapolated_above_100(run):
    assert predict_at_quality(run, [1.6, 2.1])["index"].tolist() == pytest.approx([104.8, 111.3], abs=1.5)


@pytest.mark.parametrize(("target", "low", "high"), [("rating", 1, 7), ("shares", 0, np.inf), ("click_rate", 0, 1)])
def test_extrapolated_scores_are_within_the_bounds_and_do_not_tie(run, target, low, high):
    predictions = predict_at_quality(run, np.linspace(-2.5, 2.5, 21))
    assert (np.diff(predictions[target]) > 0).all()
    assert low <= predictions[f"{target}_low"].min() < predictions[target].min()
    assert predictions[target].max() < predictions[f"{target}_high"].max() <= high


def test_score_of_a_log_normal_target_is_its_mean(run):
    """The median is 27% lower."""
    expected = np.exp(6 + LOG_VIEWS_STD**2 / 2)
    assert predict_at_quality(run, [0.0]).views[0] == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("target", ["views", "shares", "click_rate"])
def test_intervals_cover_90_percent_of_both_low_and_high_scores(run, target):
    covered_mask = run.unseen_ads[target].between(run.predictions[f"{target}_low"], run.predictions[f"{target}_high"])
    assert covered_mask.groupby(run.unseen_ads.quality > 0).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.055)


def test_intervals_of_a_small_rate_do_not_reach_zero(run):
    assert (run.predictions.click_rate_low > 0).all()


def test_interval_without_the_input_covers_a_log_normal_target(run):
    prediction = predict_at_quality(run, [np.nan]).iloc[0]
    coverage = run.unseen_ads.views.between(prediction.views_low, prediction.views_high).mean()
    assert coverage == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("campaigns", "correlation"), [(["x", "y"], 0), (["x", "x"], CAMPAIGN_CORRELATION)])
def test_comparison_of_a_log_normal_target_matches_a_simulation(run, campaigns, correlation):
    cuts = pd.DataFrame({"id": ["a", "b"], "quality": [0.0, 0.4], "campaign": campaigns})
    cut = adfit.compare(run.directory, cuts).targets["views"].ads["b"]
    covariance = LOG_VIEWS_STD**2 * np.array([[1, correlation], [correlation, 1]])
    views = np.exp(stats.multivariate_normal(6 + 2 * cuts.quality, covariance).rvs(100_000, random_state=0))
    leads = views[:, 1] - views[:, 0]
    assert cut.p_best == pytest.approx((leads > 0).mean(), abs=0.03)
    assert (leads < cut.difference_low).mean() == pytest.approx(0.05, abs=0.025)
    assert (leads > cut.difference_high).mean() == pytest.approx(0.05, abs=0.025)


def test_test_rows_do_not_affect_the_scale():
    ads = generate_ads(40, seed=0)
    ads.loc[:4, ["click_rate", "split"]] = [-3, "test"]
    selection = adfit.Selection(meta="quality")
    evaluation = adfit.train(ads, "click_rate", "run", selection=selection, recipe=adfit.Recipe("linear"))
    assert evaluation.targets["click_rate"].scale == "rate"


def test_paper_recipe_regresses_the_raw_rate():
    ads = generate_ads(40, seed=0)
    adfit.train(ads, "click_rate", "run", selection=adfit.Selection(meta="quality"), recipe=adfit.Recipe("paper", 1))
    assert load_model("run").predictor.target_mean == pytest.approx([ads.click_rate.mean()])


def test_command_prints_the_requested_scales_briefly():
    ads = generate_ads(40, seed=0)
    write_ads({"quality": ads.quality, "views": ads.views} | {f"r{index}": ads.rating for index in range(6)})
    options = "--meta quality --recipe linear --folds 2 --scale 0..10 --scale views=linear"
    result = invoke_cli(f"adfit evaluate ads.csv --target r*,views {options}")
    assert "Scale (--scale): 0..10 for r0, r1, r2, r3, … (6 targets); linear for views." in result.stdout

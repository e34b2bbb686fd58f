"""Training on tables whose structure or skew could mislead the model or its verdict."""

import numpy as np
import pandas as pd
import pytest

import adfit
from adfit.data.scale_selection import infer_scale

LINEAR_RECIPE = adfit.Recipe("linear")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def generate_ads(rng, ad_count):
    return pd.DataFrame({"id": range(ad_count), "grp": np.exp(rng.uniform(3, 7, ad_count)).round()})


def test_saved_model_knows_both_of_two_advertisers(rng):
    ads = generate_ads(rng, 120).assign(advertiser=["a", "b"] * 60, category=["a", "b"] * 60)
    ads["liking"] = 0.4 + 0.15 * (ads.category == "a") + rng.normal(0, 0.02, len(ads))
    evaluation = adfit.train(ads, "liking", "run", recipe=LINEAR_RECIPE)
    assert evaluation.setting.ads["test"] == 60
    assert list(adfit.predict("run", ads[:2]).table.liking) == pytest.approx([0.55, 0.4], abs=0.02)


def test_link_alone_does_not_beat_the_baselines(rng):
    ads = generate_ads(rng, 300)
    ads["views"] = 40 * ads.grp * rng.lognormal(0, 0.1, len(ads))
    assert "beats" not in adfit.evaluate(ads, "views", recipe=LINEAR_RECIPE).targets["views"].verdict


def test_skewed_target_is_proportional_to_a_skewed_input(rng):
    ads = pd.DataFrame({"id": range(60), "budget": rng.lognormal(10, 1.2, 60)})
    ads["sales"] = 0.02 * ads.budget * rng.lognormal(0, 0.1, len(ads))
    adfit.train(ads, "sales", "run", selection=adfit.Selection(meta="budget"), recipe=LINEAR_RECIPE)
    assert list(adfit.predict("run", ads).table.sales) == pytest.approx(list(0.02 * ads.budget), rel=0.25)


def test_three_survey_waves_are_cross_validated_by_date(rng):
    ads = generate_ads(rng, 90).assign(date=np.repeat(["2020-01-15", "2021-01-15", "2022-01-15"], 30))
    ads["liking"] = 0.1 * np.log(ads.grp) + rng.normal(0, 0.01, len(ads))
    evaluation = adfit.evaluate(ads, "liking", selection=adfit.Selection(split="date"), recipe=LINEAR_RECIPE)
    assert (evaluation.setting.folds, evaluation.setting.ads["test"]) == (2, 60)


def test_means_in_the_middle_of_a_wider_scale_rarely_get_a_ceiling(rng):
    scales = [infer_scale("rating", rng.normal(4, 0.45, 40), has_counts=False).name for _ in range(200)]
    assert scales.count("1..5") <= 10

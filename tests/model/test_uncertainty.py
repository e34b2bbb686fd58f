from types import SimpleNamespace

import numpy as np
import pytest

import adfit
from adfit.model.uncertainty import _estimate_intraclass_correlation
from bench.synthetic_cache import SMALL_SHAPES, build_synthetic_cache

# The standard error of the coverage is 1.5 points: 1.3 from calibration on the training ads, 0.8 from the unseen ads.
TRAINING_AD_COUNT = 600
UNSEEN_AD_COUNT = 1400
COVERAGE_TOLERANCE = 0.04


@pytest.fixture(scope="module")
def holdout(tmp_path_factory):
    """A model, and a table of ads that were not in its training table."""
    directory = tmp_path_factory.mktemp("holdout")
    table = build_synthetic_cache(directory, TRAINING_AD_COUNT + UNSEEN_AD_COUNT, SMALL_SHAPES)
    table[:TRAINING_AD_COUNT].to_csv(directory / "training.csv", index=False)
    adfit.train(directory / "training.csv", "willingness", directory / "run", directory / "cache")
    return SimpleNamespace(directory=directory, table=table[TRAINING_AD_COUNT:].reset_index(drop=True))


@pytest.mark.parametrize(
    "missing_columns",
    [[], ["video"], ["text", "narration", "grp", "category", "cast_count", "cast_popularity"]],
    ids=["all inputs", "without the clip", "only the clip"],
)
def test_intervals_cover_90_percent_of_unseen_ads(holdout, missing_columns):
    table_path = holdout.directory / "unseen.csv"
    holdout.table.drop(columns=missing_columns).to_csv(table_path, index=False)
    predictions = adfit.predict(holdout.directory / "run", table_path, cache=holdout.directory / "cache").table
    covered_mask = holdout.table.willingness.between(predictions.willingness_low, predictions.willingness_high)
    assert covered_mask.mean() == pytest.approx(0.9, abs=COVERAGE_TOLERANCE)


@pytest.fixture
def errors():
    """Errors of 200 campaigns of 3 ads. `correlated` has an intraclass correlation of 0.5."""
    rng = np.random.default_rng(0)
    campaigns = np.arange(600) // 3
    independent = rng.normal(size=600)
    correlated = independent + rng.normal(size=200)[campaigns]
    return SimpleNamespace(campaigns=campaigns, independent=independent, correlated=correlated)


def test_campaign_correlation_is_zero_for_independent_errors(errors):
    assert _estimate_intraclass_correlation(errors.independent, errors.campaigns) == 0


def test_campaign_correlation_is_zero_with_too_few_campaigns(errors):
    assert _estimate_intraclass_correlation(errors.correlated[:12], errors.campaigns[:12]) == 0


def test_campaign_correlation_is_estimated_from_correlated_errors(errors):
    assert 0.35 < _estimate_intraclass_correlation(errors.correlated, errors.campaigns) < 0.55

"""Intervals of synthetic targets that drift over time."""

import numpy as np
import pandas as pd
import pytest

import adfit
from adfit.training.drift import ResidualHistory, forecast_errors

AD_COUNT = 300
TRAINING_AD_COUNT = 240
DAYS = 5 * np.arange(AD_COUNT)
TIMES = np.linspace(0, 1, AD_COUNT)[:, None]
TARGET_COUNT = 40  # independent simulations


def forecast_coverage(levels, effects):
    """Return the coverage of the later ads and the mean half width, for a least-squares fit to the earlier ones."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(AD_COUNT, 1))
    labels = levels + effects * inputs + rng.normal(size=(AD_COUNT, TARGET_COUNT))
    past = slice(TRAINING_AD_COUNT)
    future = slice(TRAINING_AD_COUNT, None)
    slopes, intercepts = np.polyfit(inputs[past, 0], labels[past], 1)
    predictions = intercepts + slopes * inputs
    residuals = labels - predictions
    history = ResidualHistory(DAYS[past], residuals[past], predictions[past], inputs[past])
    half_widths = forecast_errors(history, DAYS[future]).half_width
    return (np.abs(residuals[future]) <= half_widths).mean(), half_widths.mean()


def generate_random_walks(step_std):
    return np.random.default_rng(1).normal(0, step_std, (AD_COUNT, TARGET_COUNT)).cumsum(axis=0)


@pytest.mark.parametrize(
    ("levels", "effects"),
    [
        pytest.param(8 * TIMES, 1, id="trend"),
        pytest.param(generate_random_walks(0.25), 1, id="random walk"),
        pytest.param(0, 4 * TIMES - 2, id="effect that changes sign"),
    ],
)
def test_forecast_covers_90_percent_under_drift(levels, effects):
    assert forecast_coverage(levels, effects)[0] == pytest.approx(0.9, abs=0.05)


def test_forecast_without_drift_is_the_normal_interval():
    assert forecast_coverage(levels=0, effects=1)[1] == pytest.approx(1.645, rel=0.05)


def test_forecast_is_zero_with_too_few_dates():
    residuals = np.random.default_rng(0).normal(size=(40, 1))
    history = ResidualHistory(np.repeat([0, 9], 20), residuals, residuals, np.empty((40, 0)))
    assert forecast_errors(history, np.array([20])).half_width.tolist() == [0]


@pytest.mark.parametrize(
    "recipe", [adfit.Recipe("linear"), adfit.Recipe("network", epochs=2)], ids=["linear", "network"]
)
def test_cross_validation_by_date_covers_a_trend(recipe):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": DAYS, "date": np.datetime64("2015-01-01") + DAYS, "grp": rng.integers(9, 999, AD_COUNT)}
    )
    table["rate"] = 0.2 + 0.5 * TIMES[:, 0] + rng.normal(0, 0.015, AD_COUNT)
    evaluation = adfit.evaluate(table, "rate", folds=3, selection=adfit.Selection(split="date"), recipe=recipe)
    assert evaluation.targets["rate"].model.coverage == pytest.approx(0.9, abs=0.07)

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from adfit.evaluation.jackknife import GroupJackknife

TRIAL_COUNT = 600


def center_folds(values, folds):
    return values - (np.bincount(folds, values) / np.bincount(folds).clip(1))[folds]


def generate_groups(rng, group_count):
    """Return the group ids of groups with unequal sizes, and two independent variables that vary between groups."""
    group_ids = np.repeat(np.arange(group_count), np.ceil(8 * rng.lognormal(0, 0.8, group_count)).astype(int))
    variables = rng.normal(size=(2, group_count))[:, group_ids] + rng.normal(size=(2, len(group_ids)))
    return group_ids, variables


def test_interval_equals_that_from_deleting_each_group_in_turn():
    group_ids = np.arange(42) // 6
    folds = group_ids % 4
    x, y = np.random.default_rng(0).normal(size=(2, 42)) + group_ids / 3
    frame = pd.DataFrame({"x": x, "y": y, "fold": folds})

    def compute_z(rows):
        return np.arctanh((rows[["x", "y"]] - rows.groupby("fold").transform("mean")).corr().x.y)

    replicates = np.array([compute_z(frame[group_ids != group]) for group in range(7)])
    standard_error = np.sqrt(6 / 7 * np.sum((replicates - compute_z(frame)) ** 2))
    expected = np.tanh(scipy.stats.t.interval(0.95, 6, compute_z(frame), standard_error))
    jackknife = GroupJackknife(group_ids, folds)
    assert jackknife.compute_correlation_interval(center_folds(x, folds), center_folds(y, folds)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("group_count", "fold_count", "true_r"), [(5, 1, 0), (5, 5, 0.8), (10, 1, 0.5), (50, 5, 0.5)])
def test_interval_covers_the_true_correlation(group_count, fold_count, true_r):
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(TRIAL_COUNT):
        group_ids, (x, noise) = generate_groups(rng, group_count)
        folds = group_ids % fold_count
        y = true_r * x + np.sqrt(1 - true_r**2) * noise
        jackknife = GroupJackknife(group_ids, folds)
        low, high = jackknife.compute_correlation_interval(center_folds(x, folds), center_folds(y, folds))
        covered_count += low <= true_r <= high
    assert 0.935 <= covered_count / TRIAL_COUNT <= 0.99


@pytest.mark.parametrize("group_count", [5, 10, 50])
def test_equally_large_errors_are_rarely_significantly_smaller(group_count):
    rng = np.random.default_rng(0)
    rejection_count = 0
    for _ in range(TRIAL_COUNT):
        group_ids, residuals = generate_groups(rng, group_count)
        rejection_count += GroupJackknife(group_ids, np.zeros_like(group_ids)).is_significantly_smaller(*residuals**2)
    assert rejection_count / TRIAL_COUNT <= 0.025


def test_interval_is_unbounded_if_one_group_has_all_the_variance():
    x = np.array([1.0, -1, 0, 0, 0, 0])
    jackknife = GroupJackknife(np.array([0, 0, 1, 2, 3, 4]), np.zeros(6, int))
    assert jackknife.compute_correlation_interval(x, x) == (-1, 1)

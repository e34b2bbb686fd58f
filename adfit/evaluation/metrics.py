"""The accuracy of held-out predictions, and whether they beat the baselines."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy  # scipy.stats loads on first use

from adfeat.errors import format_count
from adfit.evaluation.jackknife import GroupJackknife
from adfit.model.uncertainty import COVERAGE
from adfit.results import RegressionMetrics

MIN_VERDICT_ADS = 30
_MIN_INTERVAL_GROUPS = 5
_RELATIVE_TOLERANCE = 1e-9
_MIN_ACCEPTABLE_COVERAGE = 0.87
_MAX_NOISE_FRACTION = 1.5  # a higher estimate means that the labels are not rates


class GroupedEvaluator:
    """Evaluates predictions of one target, with the groups as the independent units of its intervals and tests.

    Correlations are computed after subtracting each fold's means. Otherwise the folds' different training means alone
    would look like skill for a trend over time, and like negative skill for a split by advertiser.
    """

    def __init__(self, labels: np.ndarray, group_ids: np.ndarray, folds: np.ndarray | None = None) -> None:
        self._labeled_mask = ~np.isnan(labels)
        self._labels = labels[self._labeled_mask]
        self._folds = pd.factorize((np.zeros(len(labels)) if folds is None else folds)[self._labeled_mask])[0]
        self._jackknife = GroupJackknife(group_ids[self._labeled_mask], self._folds)

    def compute_correlation(self, predictions: np.ndarray) -> float | None:
        return _compute_pearson(self._center_folds(predictions[self._labeled_mask]), self._center_folds(self._labels))

    def compute_metrics(self, predictions: np.ndarray, covered_mask: np.ndarray | None = None) -> RegressionMetrics:
        label_count = len(self._labels)
        if not label_count:
            return RegressionMetrics(0)
        mse = float(np.mean((predictions[self._labeled_mask] - self._labels) ** 2))
        coverage = None if covered_mask is None else float(covered_mask[self._labeled_mask].mean())
        r = self.compute_correlation(predictions)
        if r is None:
            return RegressionMetrics(label_count, mse=mse, coverage=coverage)
        x = self._center_folds(predictions[self._labeled_mask])
        y = self._center_folds(self._labels)
        has_interval = self._jackknife.group_count >= _MIN_INTERVAL_GROUPS
        r_low, r_high = self._jackknife.compute_correlation_interval(x, y) if has_interval else (None, None)
        spearman = _compute_pearson(scipy.stats.rankdata(x), scipy.stats.rankdata(y))
        return RegressionMetrics(label_count, r, r_low, r_high, spearman, mse, _compute_pair_accuracy(x, y), coverage)

    def describe_coverage(self, coverage: float | None) -> str:
        """Return a sentence if `coverage` is more than two standard errors below an acceptable one, or else ""."""
        if coverage is None:
            return ""
        standard_error = (COVERAGE * (1 - COVERAGE) / len(self._labels)) ** 0.5
        if coverage >= _MIN_ACCEPTABLE_COVERAGE - 2 * standard_error:
            return ""
        return f" Its {COVERAGE:.0%} intervals are too narrow: they held {coverage:.0%} of the results."

    def describe_gain(self, predictions: np.ndarray, baselines: Mapping[str, np.ndarray]) -> str:
        """Return a sentence that says whether the squared error is significantly below the best baseline's."""
        label_count = len(self._labels)
        group_count = self._jackknife.group_count
        if label_count < MIN_VERDICT_ADS or group_count < _MIN_INTERVAL_GROUPS:
            groups = f", in {format_count(group_count, 'group')}" if label_count >= MIN_VERDICT_ADS else ""
            return f"Too few ads to tell how good the model is ({label_count} held out{groups})."
        errors = {name: (values[self._labeled_mask] - self._labels) ** 2 for name, values in baselines.items()}
        best = min(errors, key=lambda name: errors[name].mean())
        model_errors = (predictions[self._labeled_mask] - self._labels) ** 2
        gains = errors[best] - model_errors
        if gains.mean() <= 0:
            return f"The model does no better than {best}."
        reduction = f"its squared error is {gains.mean() / errors[best].mean():.0%} smaller"
        if not self._jackknife.is_significantly_smaller(model_errors, errors[best]):
            return f"The model is not clearly better than {best}: {reduction}, and with so few ads that may be chance."
        return f"The model beats every baseline. Against the best, {best}, {reduction}."

    def _center_folds(self, values: np.ndarray) -> np.ndarray:
        centered = values - (np.bincount(self._folds, values) / np.bincount(self._folds))[self._folds]
        return np.where(np.abs(centered) > _RELATIVE_TOLERANCE * np.abs(values), centered, 0.0)


def estimate_noise_ceiling(labels: np.ndarray, counts: np.ndarray, upper_bound: float) -> float | None:
    """Return the highest r that sampling noise allows, or None unless `labels` are rates with respondent `counts`."""
    valid_mask = (counts > 1) & ~np.isnan(labels)
    rates = labels[valid_mask]
    if len(rates) <= 2 or np.isnan(upper_bound) or not rates.var():
        return None
    noise_fraction = np.mean(rates * (upper_bound - rates) / (counts[valid_mask] - 1)) / rates.var(ddof=1)
    return None if noise_fraction > _MAX_NOISE_FRACTION else float(np.sqrt(max(0.0, 1 - noise_fraction)))


def _compute_pearson(x: np.ndarray, y: np.ndarray) -> float | None:
    return float(scipy.stats.pearsonr(x, y).statistic) if len(x) > 2 and np.ptp(x) and np.ptp(y) else None


def _compute_pair_accuracy(predictions: np.ndarray, labels: np.ndarray) -> float:
    """Convert Kendall's tau-b to Somers' D, and that to a fraction of the pairs with unequal labels."""
    tau = float(scipy.stats.kendalltau(predictions, labels).statistic)
    return 0.5 + tau * (_count_unequal_pairs(predictions) / _count_unequal_pairs(labels)) ** 0.5 / 2


def _count_unequal_pairs(values: np.ndarray) -> float:
    tie_sizes = np.unique(values, return_counts=True)[1].astype(float)
    return float(len(values) ** 2 - (tie_sizes**2).sum()) / 2

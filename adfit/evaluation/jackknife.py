"""Confidence intervals and tests for grouped ads: the delete-one-group jackknife, with Student's t."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_INTERVAL_QUANTILE = 0.975  # of a two-sided 95% interval
_TEST_QUANTILE = 0.99  # squared errors are skewed, and at 0.975 a model that fails on a few groups passes too often
_MIN_RELATIVE_VARIANCE = 1e-9  # below this fraction of the total, a sum of squares is rounding error
_MAX_CORRELATION = 1 - 1e-12  # keeps Fisher's z finite


class GroupJackknife:
    """Computes intervals and tests in linear time, from how a statistic changes when each group is deleted.

    Args:
        group_ids: Each row's group. The rows of a group are in one fold.
        folds: Each row's fold index, from 0.
    """

    def __init__(self, group_ids: np.ndarray, folds: np.ndarray) -> None:
        self._groups = pd.factorize(group_ids)[0]
        self._group_sizes = np.bincount(self._groups)
        self._remaining_fold_sizes = np.zeros_like(self._group_sizes)  # of each group's fold, without the group
        self._remaining_fold_sizes[self._groups] = np.bincount(folds)[folds] - self._group_sizes[self._groups]

    @property
    def group_count(self) -> int:
        return len(self._group_sizes)

    def compute_correlation_interval(self, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        """Return the 95% interval of Pearson's r, computed on Fisher's z. `x` and `y` have mean 0 in each fold."""
        x_squares = self._sum_remaining_products(x, x)
        y_squares = self._sum_remaining_products(y, y)
        if min(x_squares.min() / (x @ x), y_squares.min() / (y @ y)) < _MIN_RELATIVE_VARIANCE:
            return -1.0, 1.0  # one group has all the variance
        replicates = _compute_fisher_z(self._sum_remaining_products(x, y) / np.sqrt(x_squares * y_squares))
        estimate = _compute_fisher_z(x @ y / np.sqrt((x @ x) * (y @ y)))
        margin = self._compute_margin(replicates - estimate, _INTERVAL_QUANTILE)
        return float(np.tanh(estimate - margin)), float(np.tanh(estimate + margin))

    def is_significantly_smaller(self, errors: np.ndarray, baseline_errors: np.ndarray) -> bool:
        """Test the logarithm of the ratio of two sums of squared errors, which are paired by row."""
        sums = np.array([errors.sum(), baseline_errors.sum()])
        group_sums = np.array([np.bincount(self._groups, errors), np.bincount(self._groups, baseline_errors)])
        min_sum = _MIN_RELATIVE_VARIANCE * sums.max()
        log_sums = np.log(sums.clip(min_sum))
        log_remaining_sums = np.log((sums[:, None] - group_sums).clip(min_sum))
        estimate = log_sums[1] - log_sums[0]
        replicates = log_remaining_sums[1] - log_remaining_sums[0]
        return bool(estimate > self._compute_margin(replicates - estimate, _TEST_QUANTILE))

    def _sum_remaining_products(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return, for each group, the sum of x * y after deleting the group and centering its fold again."""
        sum_products = np.bincount(self._groups, x) * np.bincount(self._groups, y)
        return x @ y - np.bincount(self._groups, x * y) - sum_products / np.maximum(self._remaining_fold_sizes, 1)

    def _compute_margin(self, deviations: np.ndarray, quantile: float) -> float:
        """Return t times the standard error. Unequal group sizes reduce the degrees of freedom (Kish's formula)."""
        standard_error = np.sqrt(deviations @ deviations * (self.group_count - 1) / self.group_count)
        effective_group_count = self._group_sizes.sum() ** 2 / (self._group_sizes @ self._group_sizes)
        degrees_of_freedom = max(effective_group_count - 1, 1)
        return float(stdtrit(degrees_of_freedom, quantile) * standard_error)


def _compute_fisher_z(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlations, -_MAX_CORRELATION, _MAX_CORRELATION))

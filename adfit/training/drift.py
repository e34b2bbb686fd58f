"""Forecasting the errors of future ads from the time series of held-out residuals.

The residuals are grouped into periods. Drift in the labels' level moves the periods' means, drift in an input's effect
moves their slopes on that input, and any other drift raises their variances. Each series is extrapolated by Bayesian
model averaging over Gaussian processes with a trend, random walks of the value and of its slope, and independent
shocks, each of several sizes, including none.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # scipy.optimize loads on first use
from scipy.special import ndtr, softmax

from adfit.model.uncertainty import COVERAGE, NORMAL_HALF_WIDTH, ErrorForecast

_MAX_PERIOD_COUNT = 24
_MIN_PERIOD_COUNT = 3
_MIN_PERIOD_SIZE = 5  # ads
_HORIZON_QUANTILES = np.linspace(0.05, 0.95, 10)  # of the future ads' days
_MAX_INPUT_COMPONENTS = 7
_MIN_EIGENVALUE = 1e-6
_NORMAL_KURTOSIS = 3
_MAX_HALF_WIDTH_STDS = 3
_INTERCEPT_VARIANCE = 100.0  # a diffuse prior

# Each component's standard deviation over the training span, in units of one ad's noise, and its prior probability.
_TREND_PRIOR = {0.0: 0.7, 0.5: 0.1, 2.0: 0.1, 10.0: 0.1}
_RANDOM_WALK_PRIOR = {0.0: 0.65, 0.3: 0.05, 0.6: 0.05, 1.2: 0.05, 2.4: 0.05, 5.0: 0.05, 10.0: 0.05, 20.0: 0.05}
_SHOCK_PRIOR = {0.0: 0.85, 0.3: 0.05, 0.7: 0.05, 1.5: 0.05}
_SLOPE_WALK_PRIOR = {0.0: 0.91, 3.0: 0.03, 10.0: 0.03, 30.0: 0.03}
_PRIORS = (_TREND_PRIOR, _RANDOM_WALK_PRIOR, _SHOCK_PRIOR, _SLOPE_WALK_PRIOR)
_MAX_MODEL_COMPONENTS = 2
_MODELS = [stds for stds in product(*_PRIORS) if np.count_nonzero(stds) <= _MAX_MODEL_COMPONENTS]
_COMPONENT_VARIANCES = np.square(_MODELS)  # (models, components)
_LOG_PRIOR = np.log([[prior[std] for prior, std in zip(_PRIORS, stds)] for stds in _MODELS]).sum(axis=1)


class ResidualHistory(NamedTuple):
    """The training ads. `residuals` and `predictions` are held out and under the link, with NaN for no label."""

    days: np.ndarray
    residuals: np.ndarray  # (ads, targets)
    predictions: np.ndarray  # (ads, targets)
    inputs: np.ndarray  # (ads, encoded metadata and cast)


class _Timeline(NamedTuple):
    """Times run from 0 to 1 over the training ads. `times` lists the periods, and then the future times."""

    periods: np.ndarray  # each ad's index
    sizes: np.ndarray  # of the periods, in ads
    times: np.ndarray
    mean_time: float

    def average_periods(self, values: np.ndarray) -> np.ndarray:
        """Map (ads, series) values to their (periods, series) means."""
        return np.stack([np.bincount(self.periods, column) / self.sizes for column in values.T], axis=1)

    def center_periods(self, values: np.ndarray) -> np.ndarray:
        return values - self.average_periods(values)[self.periods]


def forecast_errors(history: ResidualHistory, future_days: np.ndarray) -> ErrorForecast:
    """Return the size of the errors on `future_days`. It is 0 for a target that has too few periods."""
    horizon_days = np.quantile(future_days, _HORIZON_QUANTILES)
    input_components = _whiten_columns(history.inputs - history.inputs.mean(axis=0))[:, :_MAX_INPUT_COMPONENTS]
    forecasts = np.zeros((history.residuals.shape[1], 2))
    for index, (residuals, predictions) in enumerate(zip(history.residuals.T, history.predictions.T)):
        mask = ~np.isnan(residuals)
        if timeline := _build_timeline(history.days[mask], horizon_days):
            regressors = np.column_stack([input_components, predictions / (predictions[mask].std() or 1)])
            forecasts[index] = _forecast_target(timeline, residuals[mask, None], regressors[mask])
    return ErrorForecast(*forecasts.T)


def _forecast_target(timeline: _Timeline, residuals: np.ndarray, regressors: np.ndarray) -> tuple[float, float]:
    """Return the interval's half width, and the error's standard deviation within a period. `residuals` is a column."""
    bessel_factors = np.sqrt(timeline.sizes / (timeline.sizes - 1))[timeline.periods, None]
    deviations = timeline.center_periods(residuals) * bessel_factors
    std = np.sqrt(np.mean(deviations**2))
    if not std:
        return 0.0, 0.0
    deviations = deviations / std
    future = slice(len(timeline.sizes), None)
    levels, level_variances = _extrapolate_means(timeline, residuals / std, timeline.times - timeline.mean_time)
    variances = np.maximum(
        _forecast_variances(timeline, deviations), _forecast_effect_variances(timeline, deviations, regressors)
    )[future].clip(1)
    shape_factor = (np.quantile(np.abs(deviations), COVERAGE) / NORMAL_HALF_WIDTH) ** 2  # 1 for normal errors
    half_width = _solve_half_width(levels[future, 0], np.sqrt(shape_factor * variances + level_variances[future, 0]))
    return std * half_width, std * np.sqrt(variances.mean())


def _forecast_variances(timeline: _Timeline, deviations: np.ndarray) -> np.ndarray:
    """Extrapolate the variance of standardized `deviations`. A linear change in an effect makes it quadratic."""
    noise_std = np.sqrt(max(np.mean(deviations**4), _NORMAL_KURTOSIS) - 1)
    trend = (timeline.times - timeline.mean_time) ** 2
    return noise_std * _extrapolate_means(timeline, deviations**2 / noise_std, trend)[0][:, 0]


def _forecast_effect_variances(timeline: _Timeline, deviations: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the variance of standardized `deviations` at each time, from the drift in their slopes on `regressors`."""
    products = deviations * _whiten_columns(timeline.center_periods(regressors))
    if not products.any():
        return np.ones_like(timeline.times)
    noise_std = np.sqrt(np.mean(products**2))
    slopes, slope_variances = _extrapolate_means(timeline, products / noise_std, timeline.times - timeline.mean_time)
    effect_variances = noise_std**2 * (slopes**2 + slope_variances).sum(axis=1)
    return 1 + effect_variances - np.average(effect_variances[: len(timeline.sizes)], weights=timeline.sizes)


def _whiten_columns(values: np.ndarray) -> np.ndarray:
    """Return the unit-variance principal components of centered `values`, the largest first."""
    eigenvalues, eigenvectors = np.linalg.eigh(values.T @ values / len(values))
    mask = eigenvalues > _MIN_EIGENVALUE
    return (values @ eigenvectors[:, mask] / np.sqrt(eigenvalues[mask]))[:, ::-1]


def _build_timeline(days: np.ndarray, horizon_days: np.ndarray) -> _Timeline | None:
    """Return None if `days` form too few periods."""
    periods = _assign_periods(days)
    sizes = np.bincount(periods)
    if len(sizes) < _MIN_PERIOD_COUNT:
        return None
    times = (np.concatenate([np.bincount(periods, days) / sizes, horizon_days]) - days.min()) / np.ptp(days)
    return _Timeline(periods, sizes, times, (days.mean() - days.min()) / np.ptp(days))


def _assign_periods(days: np.ndarray) -> np.ndarray:
    """Return a period index for each ad. Periods are consecutive and of similar size, and never divide a day."""
    min_size = max(_MIN_PERIOD_SIZE, len(days) // _MAX_PERIOD_COUNT)
    day_indices, _ = pd.factorize(-days, sort=True)
    periods_by_day = []
    period = 0
    size = 0
    for ad_count in np.bincount(day_indices).tolist():
        periods_by_day.append(period)
        size += ad_count
        if size >= min_size:
            period += 1
            size = 0
    return np.array(periods_by_day, int).clip(max=max(period - 1, 0))[day_indices]  # merges an incomplete period


def _extrapolate_means(timeline: _Timeline, values: np.ndarray, trend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (times, series) posterior mean and variance of the expectation of (ads, series) `values`.

    The noise in `values` has unit variance. `trend` is the trend's regressor at each time. The series share their
    models' weights.
    """
    count = len(timeline.sizes)
    earlier_times = np.minimum.outer(timeline.times, timeline.times)  # the kernel of a random walk
    later_times = np.maximum.outer(timeline.times, timeline.times)
    integrated_walk = earlier_times**2 * (3 * later_times - earlier_times) / 6
    components = np.stack([np.outer(trend, trend), earlier_times, np.eye(len(trend)), integrated_walk])
    kernels = _INTERCEPT_VARIANCE + np.tensordot(_COMPONENT_VARIANCES, components, 1)
    covariances = kernels[:, :count, :count] + np.diag(1 / timeline.sizes)
    precisions = np.linalg.inv(covariances)
    observations = timeline.average_periods(values)
    solutions = precisions @ observations
    deviances = (solutions * observations).sum(axis=(1, 2)) + values.shape[1] * np.linalg.slogdet(covariances)[1]
    weights = softmax(_LOG_PRIOR - deviances / 2)

    cross_covariances = kernels[:, :, :count]
    means = cross_covariances @ solutions
    variances = kernels.diagonal(axis1=1, axis2=2) - (cross_covariances @ precisions * cross_covariances).sum(axis=2)
    mean = np.tensordot(weights, means, 1)
    return mean, np.tensordot(weights, variances[..., None] + (means - mean) ** 2, 1)


def _solve_half_width(means: np.ndarray, stds: np.ndarray) -> float:
    """Return the half width of the interval about 0 that has COVERAGE of an equal mixture of normal errors."""

    def compute_excess_coverage(half_width: float) -> float:
        return np.mean(ndtr((half_width - means) / stds) - ndtr((-half_width - means) / stds)) - COVERAGE

    limit = np.max(np.abs(means) + _MAX_HALF_WIDTH_STDS * stds)
    return limit * scipy.optimize.brentq(lambda fraction: compute_excess_coverage(fraction * limit), 0, 1)

"""Prediction intervals, calibrated on held-out residuals."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri, stdtrit

from adfit.data.features import AdFeatures
from adfit.model.predictor import Predictor

COVERAGE = 0.9
NORMAL_HALF_WIDTH = 1.6449  # of that interval, in standard deviations
_MIN_CONFORMAL_RESIDUALS = 40
_MIN_RELATIVE_RMSE = 1e-6
_COVARIANCE_SAMPLE_SIZE = 96  # ads
_MIN_CAMPAIGNS = 10
_CORRELATION_CONFIDENCE = 0.95
_MAX_CORRELATION = 0.8


class ScoreIntervals(NamedTuple):
    """Each array has the shape (ads, targets). All but `centers` have the labels' units."""

    scores: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centers: np.ndarray  # of the intervals, under the link


class ErrorForecast(NamedTuple):
    """The errors of future ads under the link, with one value for each target."""

    half_width: np.ndarray
    within_period_std: np.ndarray  # without the error in the level, which ads of one period share


@dataclass(frozen=True)
class IntervalCalibration:
    """The first axis of each array is the target. Errors are under the link."""

    half_width: np.ndarray
    rmse: np.ndarray
    campaign_correlation: np.ndarray  # between the errors of two ads of one campaign
    missing_input_covariance: np.ndarray  # (targets, inputs, inputs): of the change when an input is removed
    drift_half_width: np.ndarray  # of a future error that all ads share; adds to `half_width` in quadrature

    @classmethod
    def from_residuals(
        cls, predictor: Predictor, ads: AdFeatures, residuals: np.ndarray, campaigns: np.ndarray
    ) -> "IntervalCalibration":
        """`residuals` (ads, targets) are NaN where an ad was not held out or has no label."""
        error_scales = [
            _estimate_error_scale(column[~np.isnan(column)], target_std)
            for column, target_std in zip(residuals.T, predictor.target_std)
        ]
        half_width, rmse = np.array(error_scales).T
        cut_mask = (campaigns != "") & ~_get_repeated_clip_mask(ads)  # a second airing of a clip is not another cut
        correlation = [
            _estimate_intraclass_correlation(column[cut_mask], campaigns[cut_mask]) for column in residuals.T
        ]
        covariance = _estimate_missing_input_covariance(predictor, ads)
        return cls(half_width, rmse, np.array(correlation), covariance, np.zeros_like(rmse))

    def add_drift(self, forecast: ErrorForecast) -> "IntervalCalibration":
        """Return a calibration whose errors are at least as large as those of `forecast`."""
        growth = np.maximum(1, forecast.within_period_std / self.rmse)
        half_width = growth * self.half_width
        drift_half_width = np.sqrt((forecast.half_width**2 - half_width**2).clip(0))
        return replace(self, half_width=half_width, rmse=growth * self.rmse, drift_half_width=drift_half_width)

    def compute_inflation(self, missing_mask: np.ndarray) -> np.ndarray:
        """Map an (ads, inputs) mask to the (ads, targets) factor by which the missing inputs increase the error."""
        patterns, pattern_indices = np.unique(missing_mask, axis=0, return_inverse=True)
        patterns = patterns.astype(float)
        added_variance = np.einsum("ai,tij,aj->at", patterns, self.missing_input_covariance, patterns, optimize=True)
        return np.sqrt(1 + added_variance.clip(0) / self.rmse**2)[pattern_indices]

    def predict_intervals(self, predictor: Predictor, ads: AdFeatures) -> ScoreIntervals:
        """Each interval is symmetric under the link. It extends to the score, which a long tail can put outside it."""
        predictions = predictor.compute_predictions(ads)
        scores = predictor.convert_to_scores(predictions)
        centers = predictor.convert_to_centers(predictions)
        inflation = self.compute_inflation(predictor.get_missing_mask(ads))
        half_width = np.hypot(self.half_width * inflation, self.drift_half_width)
        low = predictor.convert_to_labels(centers - half_width)
        high = predictor.convert_to_labels(centers + half_width)
        return ScoreIntervals(scores, np.minimum(low, scores), np.maximum(high, scores), centers)


def _estimate_error_scale(residuals: np.ndarray, target_std: float) -> tuple[float, float]:
    """Return (half width, RMSE): the conformal quantile or, with too few residuals for it, Student's interval."""
    residual_count = len(residuals)
    if residual_count < 2:
        return NORMAL_HALF_WIDTH * target_std, target_std
    rmse = max(float(np.sqrt(np.mean(residuals**2))), _MIN_RELATIVE_RMSE * target_std)
    if residual_count < _MIN_CONFORMAL_RESIDUALS:
        half_width = rmse * float(stdtrit(residual_count, (1 + COVERAGE) / 2))
        return half_width, half_width / NORMAL_HALF_WIDTH
    rank = math.ceil((residual_count + 1) * COVERAGE)
    return float(np.sort(np.abs(residuals))[rank - 1]), rmse


def _get_repeated_clip_mask(ads: AdFeatures) -> np.ndarray:
    if "frames" not in ads.streams:
        return np.zeros(len(ads), bool)
    clip_indices = ads.streams["frames"].row_indices.cpu().numpy()
    return (clip_indices >= 0) & pd.Series(clip_indices).duplicated().to_numpy()


def _estimate_intraclass_correlation(residuals: np.ndarray, campaigns: np.ndarray) -> float:
    """Return the lower confidence bound from a one-way ANOVA, so that errors count as independent by default."""
    frame = pd.DataFrame({"residual": residuals, "campaign": campaigns}).dropna()
    frame = frame[frame.duplicated("campaign", keep=False)]
    groups = frame.groupby("campaign")["residual"]
    if groups.ngroups < _MIN_CAMPAIGNS:
        return 0.0
    between_df = groups.ngroups - 1
    within_df = len(frame) - groups.ngroups
    group_means = groups.transform("mean")
    between_variance = ((group_means - frame["residual"].mean()) ** 2).sum() / between_df
    within_variance = ((frame["residual"] - group_means) ** 2).sum() / within_df
    if not within_variance:  # a campaign's cuts share one survey result, which says nothing about their errors
        return 0.0
    f_ratio = between_variance / within_variance / fdtri(between_df, within_df, _CORRELATION_CONFIDENCE)
    group_size = (len(frame) - (groups.size() ** 2).sum() / len(frame)) / between_df
    return float(np.clip((f_ratio - 1) / (f_ratio + group_size - 1), 0, _MAX_CORRELATION))


def _estimate_missing_input_covariance(predictor: Predictor, ads: AdFeatures) -> np.ndarray:
    sample = ads.take(np.unique(np.linspace(0, len(ads) - 1, _COVARIANCE_SAMPLE_SIZE).astype(int)))
    predictions = predictor.compute_predictions(sample)
    changes = np.stack(
        [predictions - predictor.compute_predictions(sample.drop_inputs([name])) for name in predictor.input_names]
    )
    return np.einsum("iat,jat->tij", changes, changes) / len(sample)

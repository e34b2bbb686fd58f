"""The mean of a label whose error is normal under the link. Unlike the median, it minimizes the squared error."""

from dataclasses import dataclass

import numpy as np
import scipy  # scipy.optimize loads on first use
from numpy.polynomial.hermite_e import hermegauss

from adfit.data.scale import IDENTITY_LINK, TargetScale

_NODES, _NODE_WEIGHTS = hermegauss(7)
_HISTOGRAM_BIN_COUNT = 200
_SHIFT_TOLERANCE = 1e-6  # in standard deviations of the labels under the link


@dataclass(frozen=True)
class PredictiveMean:
    """Both attributes are under the link, and 0 for the identity link."""

    error_std: float = 0.0
    shift: float = 0.0  # added to each prediction; corrects for errors that are not normal

    @classmethod
    def from_residuals(cls, scale: TargetScale, labels: np.ndarray, residuals: np.ndarray) -> "PredictiveMean":
        """Select `shift` so that the mean score is the mean of `labels`. Both arrays may contain NaN.

        Some recipes hold out few ads, so the predictions' distribution is taken to be that of the labels, shrunk to
        the variance that the held-out `residuals` leave.
        """
        if scale.link == IDENTITY_LINK:
            return cls()
        labels = labels[~np.isnan(labels)]
        residuals = residuals[~np.isnan(residuals)]
        values = scale.apply_link(labels)
        error_variance = min(np.mean(residuals**2), values.var()) if len(residuals) else values.var()
        predictions = values.mean() + np.sqrt(1 - error_variance / values.var()) * (values - values.mean())
        centers, frequencies = _bin_values(predictions)
        unshifted = cls(float(np.sqrt(error_variance)))

        def compute_bias(shift: float) -> float:
            return unshifted.compute_scores(scale, centers + shift) @ frequencies - labels.mean()

        limit = np.ptp(values) + _NODES.max() * unshifted.error_std
        if not compute_bias(-limit) < 0 < compute_bias(limit):  # the mean label is within `softness` of a bound
            return unshifted
        shift = scipy.optimize.brentq(compute_bias, -limit, limit, xtol=_SHIFT_TOLERANCE * values.std())
        return cls(unshifted.error_std, shift)

    def compute_scores(self, scale: TargetScale, predictions: np.ndarray) -> np.ndarray:
        """Map `predictions` under the link to the labels' units, by Gauss-Hermite quadrature over the error."""
        if scale.link == IDENTITY_LINK:
            return scale.soft_clip(predictions)
        outcomes = scale.invert_link(predictions[:, None] + self.shift + self.error_std * _NODES)
        return scale.soft_clip(np.average(outcomes, axis=1, weights=_NODE_WEIGHTS))


def _bin_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the relative frequency of each non-empty bin."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), _HISTOGRAM_BIN_COUNT))
    counts = np.bincount(bins)
    return np.bincount(bins, values)[counts > 0] / counts[counts > 0], counts[counts > 0] / len(values)

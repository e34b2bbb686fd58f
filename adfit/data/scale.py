"""A target's scale: the bounds of its labels, and the monotone link under which a model regresses them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

IDENTITY_LINK = "identity"
LOG_LINK = "log"
LOGIT_LINK = "logit"

_OFFSET_GRID_SIZE = 16
_MAX_RELATIVE_OFFSET = 10  # of the labels' mean distance from a bound; the link is then almost linear
# A rate near a bound comes from few respondents, and a smaller offset would amplify its sampling error.
_MIN_OFFSET_FACTORS = {LOG_LINK: 1, LOGIT_LINK: 4}
_LOG_LIKELIHOOD_TOLERANCE = 1.92  # a likelihood-ratio test at 95%
_RELATIVE_SOFTNESS = 0.05  # of the smaller of the offset and the labels' standard deviation
_MIN_RELATIVE_STD = 1e-9  # below this, the labels are constant except for rounding
_MAX_EXPONENT = 200.0  # squares of the result stay finite


@dataclass(frozen=True)
class TargetScale:
    """The log link is log(label - low + offset), and the logit link subtracts log(high - label + offset) from that."""

    name: str  # a value of --scale
    link: str
    low: float = -math.inf
    high: float = math.inf
    offset: float = 0.0  # in the labels' units; keeps the link of a label at a bound finite
    softness: float = 0.0  # in the labels' units; see `soft_clip`

    @property
    def rate_maximum(self) -> float:
        """The label of a 100% rate, or NaN if the labels are not rates."""
        return self.high if self.name in (RATE.name, PERCENT.name) else math.nan

    def apply_link(self, labels: np.ndarray) -> np.ndarray:
        if self.link == IDENTITY_LINK:
            return labels
        logarithms = np.log(labels - self.low + self.offset)
        return logarithms if self.link == LOG_LINK else logarithms - np.log(self.high - labels + self.offset)

    def invert_link(self, values: np.ndarray) -> np.ndarray:
        """Return values in the labels' units. They may lie outside the bounds."""
        if self.link == IDENTITY_LINK:
            return values
        if self.link == LOG_LINK:
            return self.low - self.offset + np.exp(np.minimum(values, _MAX_EXPONENT))
        return self.low - self.offset + (self.high - self.low + 2 * self.offset) * expit(values)

    def compute_link_slope(self, labels: np.ndarray) -> np.ndarray:
        if self.link == IDENTITY_LINK:
            return np.ones_like(labels)
        return 1 / (labels - self.low + self.offset) + 1 / (self.high - labels + self.offset)

    def convert_to_labels(self, values: np.ndarray) -> np.ndarray:
        """Return the labels that `values` under the link stand for. Unlike a score, a label can equal a bound."""
        return self.invert_link(values).clip(self.low, self.high)

    def soft_clip(self, scores: np.ndarray) -> np.ndarray:
        """Map `scores` into the bounds by a hyperbola, which is strictly increasing unless `softness` is 0.

        A score at a bound moves inward by `softness`, and one at distance d from it by about softness² / d.
        """
        clipped = scores.clip(self.low, self.high)
        if not self.softness:
            return clipped
        return clipped + self._compute_margin(scores - self.low) - self._compute_margin(scores - self.high)

    def fit_parameters(self, labels: np.ndarray) -> "TargetScale":
        """Return this scale with the `offset` and `softness` for `labels`, which have no NaN."""
        if self.link == IDENTITY_LINK or labels.std() <= _MIN_RELATIVE_STD * np.abs(labels).max():
            return replace(self, link=IDENTITY_LINK, softness=_RELATIVE_SOFTNESS * float(labels.std()))
        offset = self._select_offset(labels)
        return replace(self, offset=offset, softness=_RELATIVE_SOFTNESS * min(offset, float(labels.std())))

    def remove_link(self) -> "TargetScale":
        """Return the scale with the same bounds and the identity link."""
        return NON_NEGATIVE if self.link == LOG_LINK else replace(self, link=IDENTITY_LINK)

    def _compute_margin(self, distances: np.ndarray) -> np.ndarray:
        return 2 * self.softness**2 / (np.sqrt(distances**2 + 4 * self.softness**2) + np.abs(distances))

    def _select_offset(self, labels: np.ndarray) -> float:
        """Return the largest offset, which bends the labels least, whose likelihood is not significantly lower."""
        distances = np.minimum(labels - self.low, self.high - labels)
        interior_distances = distances[distances > 0]
        if not len(interior_distances):
            return _MAX_RELATIVE_OFFSET * (self.high - self.low)
        # Labels at a bound raise the likelihood without limit as the offset falls, so their fraction sets its minimum.
        minimum = _MIN_OFFSET_FACTORS[self.link] * np.quantile(interior_distances, np.mean(distances == 0))
        maximum = max(minimum, _MAX_RELATIVE_OFFSET * interior_distances.mean())
        offsets = np.geomspace(minimum, maximum, _OFFSET_GRID_SIZE)
        likelihoods = np.array([replace(self, offset=offset)._compute_log_likelihood(labels) for offset in offsets])
        return float(offsets[likelihoods >= likelihoods.max() - _LOG_LIKELIHOOD_TOLERANCE][-1])

    def _compute_log_likelihood(self, labels: np.ndarray) -> float:
        """Return the profile log-likelihood, up to a constant, of `labels` that are normal under the link."""
        variance = self.apply_link(labels).var()
        return float(np.log(self.compute_link_slope(labels)).sum() - len(labels) * np.log(variance) / 2)


RATE = TargetScale("rate", LOGIT_LINK, 0.0, 1.0)
PERCENT = TargetScale("percent", LOGIT_LINK, 0.0, 100.0)
LOG = TargetScale("log", LOG_LINK, 0.0)
NON_NEGATIVE = TargetScale("non-negative", IDENTITY_LINK, 0.0)
LINEAR = TargetScale("linear", IDENTITY_LINK)


def create_range_scale(low: float, high: float) -> TargetScale:
    return TargetScale(f"{low:g}..{high:g}", LOGIT_LINK, float(low), float(high))

"""Selecting a target's scale: from --scale, or else from its labels."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from adfeat.errors import TableError
from adfit.data.scale import LINEAR, LOG, NON_NEGATIVE, PERCENT, RATE, TargetScale, create_range_scale
from adfit.options import ScaleOption, parse_name_list

_AUTOMATIC_SCALE = "auto"
_NAMED_SCALES = {scale.name: scale for scale in (RATE, PERCENT, LOG, NON_NEGATIVE, LINEAR)}
_RANGE_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?) *(?:\.\.|-|–|to) *(\+?-?\d+(?:\.\d+)?)")
_PERCENT_HEADER_PATTERN = re.compile("[%％]|percent(?!ile)|pct", re.IGNORECASE)

_RATING_SCALES = [create_range_scale(*bounds) for bounds in ((1, 5), (1, 7), (1, 9), (1, 10), (0, 10))]
_MAX_RATING = 10
_MIN_LOG_SKEWNESS = 0.75
_MIN_CEILING_FRACTION = 0.03  # of the labels; this many at the upper bound show that it is a ceiling
_MIN_CEILING_COUNT = 2
_MIN_PERCENT_SPAN = 0.9  # of the scale's width
_MAX_RATING_MARGIN = 0.2  # between each bound and the nearest label, as a fraction of the scale's width
_MIN_EXPECTED_EXCEEDANCES = 2.0


def parse_scale_option(option: ScaleOption) -> list[tuple[str, TargetScale | None]]:
    """Return (target pattern, scale) pairs in the order given. The scale is None for "auto"."""
    if isinstance(option, Mapping):
        return [(pattern, _parse_scale(name)) for pattern, name in option.items()]
    arguments: Sequence[str] = [option] if isinstance(option, str) else option
    entries = [entry.rpartition("=") for argument in arguments for entry in parse_name_list(argument)]
    return [(pattern.strip() or "*", _parse_scale(name)) for pattern, _, name in entries]


def _parse_scale(text: str) -> TargetScale | None:
    name = str(text).strip().lower()
    if name == _AUTOMATIC_SCALE:
        return None
    if name in _NAMED_SCALES:
        return _NAMED_SCALES[name]
    match = _RANGE_PATTERN.fullmatch(name)
    if match and float(match[1]) < float(match[2]):
        return create_range_scale(float(match[1]), float(match[2]))
    names = ", ".join([*_NAMED_SCALES, _AUTOMATIC_SCALE])
    raise TableError(f'--scale: "{text}" is not a scale. Use {names}, or an ascending range such as 1..7.')


def infer_scale(header: str, labels: np.ndarray, has_counts: bool) -> TargetScale:
    """Return the scale that `labels`, which have no NaN, show. `has_counts` is whether respondent counts are known."""
    if labels.min() < 0:
        return LINEAR
    if labels.max() <= RATE.high:  # cells with a % sign are parsed as fractions
        return RATE
    if _is_percentage(header, labels, has_counts):
        return PERCENT
    rating_scale = next((scale for scale in _RATING_SCALES if _is_within_bounds(labels, scale)), None)
    if rating_scale and _is_rating(labels, rating_scale):
        return rating_scale
    return LOG if is_right_skewed(labels) else NON_NEGATIVE


def _is_percentage(header: str, labels: np.ndarray, has_counts: bool) -> bool:
    if not _is_within_bounds(labels, PERCENT):
        return False
    if _PERCENT_HEADER_PATTERN.search(header) or _has_ceiling(labels, PERCENT):
        return True
    if has_counts:
        return labels.max() > _MAX_RATING
    return np.ptp(labels) >= _MIN_PERCENT_SPAN * PERCENT.high and not is_right_skewed(labels)


def _is_rating(labels: np.ndarray, scale: TargetScale) -> bool:
    if _has_ceiling(labels, scale):
        return True
    may_be_counts = (labels == labels.round()).all()
    if may_be_counts or not labels.std() or is_right_skewed(labels):
        return False
    margin = _MAX_RATING_MARGIN * (scale.high - scale.low)
    spans_scale = labels.min() <= scale.low + margin and labels.max() >= scale.high - margin
    return _is_truncated(labels, scale) or (spans_scale and scale.low > 0)  # any non-negative quantity can start near 0


def _is_truncated(labels: np.ndarray, scale: TargetScale) -> bool:
    """Return whether a normal distribution would have put several labels above the bound, which none exceeds."""
    return len(labels) * ndtr((labels.mean() - scale.high) / labels.std()) >= _MIN_EXPECTED_EXCEEDANCES


def _is_within_bounds(labels: np.ndarray, scale: TargetScale) -> bool:
    return scale.low <= labels.min() and labels.max() <= scale.high


def _has_ceiling(labels: np.ndarray, scale: TargetScale) -> bool:
    return np.sum(labels == scale.high) >= max(_MIN_CEILING_COUNT, _MIN_CEILING_FRACTION * len(labels))


def is_right_skewed(labels: np.ndarray) -> bool:
    return np.mean((labels - labels.mean()) ** 3) > _MIN_LOG_SKEWNESS * labels.std() ** 3

"""The training targets: survey results and their respondent counts."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from adfeat.errors import TableError, format_suggestion
from adfeat.table.ads import AdsTable
from adfit.data.column_patterns import is_pattern, matches_pattern
from adfit.data.scale import PERCENT, RATE, TargetScale
from adfit.data.scale_selection import infer_scale, parse_scale_option
from adfit.options import ScaleOption
from adfit.surveys.columns import get_count_column, get_scale_column, read_scale_names

_RESERVED_RESULT_COLUMNS = ("id", "split", "fold")
_RESULT_COLUMN_SUFFIX = re.compile("_(low|high|actual|(category_)?percentile)$")

_MAX_PLAUSIBLE_NOISE_FRACTION = 1.5
_FALLBACK_NOISE_FRACTION = 0.5

_GAP_LOWER_QUANTILE = 0.05
_GAP_UPPER_QUANTILE = 0.95
_MIN_GAP_RATIO = 4
_MIN_MEDIAN_RATIO = 30
_MAX_MEDIAN_RATIO = 330


@dataclass(frozen=True)
class Labels:
    names: list[str]
    values: np.ndarray  # (ads, targets); NaN for a missing label
    counts: np.ndarray  # (ads, targets) respondent counts; NaN if unknown
    requested_scales: Mapping[str, TargetScale] = field(default_factory=dict)  # by name, from --scale or `T_scale`

    def take(self, rows: np.ndarray) -> "Labels":
        return replace(self, values=self.values[rows], counts=self.counts[rows])

    def find_sparse_targets(self, min_label_count: int) -> dict[str, int]:
        """Return the label count of each target that has fewer than `min_label_count`."""
        label_counts = (~np.isnan(self.values)).sum(axis=0).tolist()
        return {name: count for name, count in zip(self.names, label_counts) if count < min_label_count}

    def fit_scales(self, use_links: bool = True) -> list[TargetScale]:
        """Return each target's requested or inferred scale. Without `use_links`, all have the identity link."""
        scales = []
        for name, values, counts in zip(self.names, self.values.T, self.counts.T):
            labeled_mask = ~np.isnan(values)
            labels = values[labeled_mask]
            scale = self.requested_scales.get(name) or infer_scale(name, labels, (counts[labeled_mask] > 0).any())
            scales.append((scale if use_links else scale.remove_link()).fit_parameters(labels))
        return scales

    def apply_links(self, scales: Sequence[TargetScale]) -> np.ndarray:
        return np.stack([scale.apply_link(values) for scale, values in zip(scales, self.values.T)], axis=1)

    def estimate_sampling_noise(self, scales: Sequence[TargetScale]) -> np.ndarray:
        """Return each label's sampling variance as a fraction of its target's, under the link; 0 without counts."""
        noise_fractions = np.zeros_like(self.values)
        for target_index, scale in enumerate(scales):
            values = self.values[:, target_index]
            counts = self.counts[:, target_index]
            if (counts > 0).any() and np.nanmax(values) > np.nanmin(values):
                noise_fractions[:, target_index] = _estimate_noise_fractions(values, counts, scale)
        return noise_fractions


def _estimate_noise_fractions(values: np.ndarray, counts: np.ndarray, scale: TargetScale) -> np.ndarray:
    """Use the delta method at the mean label, so that a label's weight does not depend on its own sampling error."""
    counts = np.where(counts > 0, counts, np.median(counts[counts > 0]))
    mean = np.nanmean(values)
    respondent_variance = mean * (scale.rate_maximum - mean) * scale.compute_link_slope(mean) ** 2
    binomial_fractions = respondent_variance / np.nanvar(scale.apply_link(values)) / counts
    if 0 < binomial_fractions.mean() < _MAX_PLAUSIBLE_NOISE_FRACTION:
        return binomial_fractions
    # The binomial model does not apply: the target is not a rate (`rate_maximum` is NaN), or the estimated noise
    # exceeds the total variance. Assume a fixed mean fraction, inversely proportional to each count.
    return _FALLBACK_NOISE_FRACTION / counts / np.mean(1 / counts)


def find_targets(table: AdsTable, patterns: Sequence[str]) -> list[str]:
    """Return the target headers. A pattern with * selects all matching columns except counts and scales."""
    headers_by_name: dict[str, str] = {}
    for pattern in patterns:
        if not is_pattern(pattern, table):
            headers_by_name.setdefault(table.require_column(pattern, "target"), pattern)
        else:
            for name in _expand_wildcard(table, pattern):
                headers_by_name.setdefault(name, table.get_header(name))
    if not headers_by_name:
        raise TableError("specify at least one column with --target.")
    _check_result_column_conflicts(headers_by_name)
    return list(headers_by_name.values())


def _expand_wildcard(table: AdsTable, pattern: str) -> list[str]:
    auxiliary_names = set(map(get_count_column, table.column_names))
    auxiliary_names.update(get_scale_column(name) for name in table.column_names if read_scale_names(table, name))
    names = [name for name in table.column_names if matches_pattern(name, pattern) and name not in auxiliary_names]
    if not names:
        suggestion = format_suggestion(pattern, table.column_names)
        raise TableError(f'{table.name} has no target that matches "{pattern}". {suggestion}')
    return names


def _check_result_column_conflicts(target_names: Collection[str]) -> None:
    for name in target_names:
        stem = _RESULT_COLUMN_SUFFIX.sub("", name)
        if name in _RESERVED_RESULT_COLUMNS or (stem != name and stem in target_names):
            raise TableError(f'the target "{name}" has the name of a column of the results. Rename it with --column.')


def read_labels(table: AdsTable, targets: Sequence[str], scale_option: ScaleOption | None = None) -> Labels:
    requested_scales = _match_scales(targets, scale_option or ())
    for target, scale in requested_scales.items():
        if scale == PERCENT and table.get_percent_mask(target).any():  # these cells are parsed as fractions
            requested_scales[target] = RATE
    values = np.stack([table.parse_numbers(target) for target in targets], axis=1)
    counts = np.stack([table.parse_numbers(get_count_column(target)) for target in targets], axis=1)
    for target, target_values in zip(targets, values.T):
        if not table.get_percent_mask(target).any():
            _validate_single_scale(table, target, target_values)
        if target in requested_scales:
            _validate_bounds(table, target, target_values, requested_scales[target])
        elif recorded_scale := _read_recorded_scale(table, target, target_values):
            requested_scales[target] = recorded_scale
    return Labels(list(targets), values, counts, requested_scales)


def _read_recorded_scale(table: AdsTable, target: str, values: np.ndarray) -> TargetScale | None:
    """Return the scale that `adfit survey --mean` recorded, or None if there is none or `values` exceed it.

    Surveys of one question may have recorded different ranges, of which the widest applies.
    """
    scales = [scale for _, scale in parse_scale_option(read_scale_names(table, target)) if scale]
    if not scales:
        return None
    low = min(scale.low for scale in scales)
    high = max(scale.high for scale in scales)
    if (values < low).any() or (values > high).any():
        return None
    return next((scale for scale in scales if (scale.low, scale.high) == (low, high)), None)


def _match_scales(targets: Sequence[str], scale_option: ScaleOption) -> dict[str, TargetScale]:
    scales: dict[str, TargetScale | None] = {}
    for pattern, scale in parse_scale_option(scale_option):
        matching_targets = [target for target in targets if matches_pattern(target, pattern)]
        if not matching_targets:
            raise TableError(f'--scale: no target matches "{pattern}". {format_suggestion(pattern, targets)}')
        scales |= dict.fromkeys(matching_targets, scale)
    return {target: scale for target, scale in scales.items() if scale}


def _validate_bounds(table: AdsTable, target: str, values: np.ndarray, scale: TargetScale) -> None:
    remedy = f"of --scale {scale.name}. Correct the cell, or change --scale"
    table.add_cell_errors(target, values < scale.low, f"is below {scale.low:g}, the minimum {remedy}")
    table.add_cell_errors(target, values > scale.high, f"is above {scale.high:g}, the maximum {remedy}")


def _validate_single_scale(table: AdsTable, target: str, values: np.ndarray) -> None:
    """Record an error for the less frequent scale if `values` mixes fractions and percentages.

    Such a column has a gap around 1, and the medians on either side differ by a factor of about 100.
    """
    fraction_mask = (values > 0) & (values < 1)
    percentage_mask = (values > 1) & (values <= PERCENT.high)
    if not fraction_mask.any() or not percentage_mask.any():
        return
    if np.nanmin(values) < 0 or np.nanmax(values) > PERCENT.high:
        return
    fractions = values[fraction_mask]
    percentages = values[percentage_mask]
    gap_start = np.quantile(fractions, _GAP_UPPER_QUANTILE)
    gap_end = np.quantile(percentages, _GAP_LOWER_QUANTILE)
    median_ratio = np.median(percentages) / np.median(fractions)
    if gap_end <= _MIN_GAP_RATIO * gap_start or not _MIN_MEDIAN_RATIO < median_ratio < _MAX_MEDIAN_RATIO:
        return
    is_mostly_percentages = len(fractions) < len(percentages)
    minority_mask = fraction_mask if is_mostly_percentages else percentage_mask
    majority_median = np.median(percentages if is_mostly_percentages else fractions)
    table.add_cell_errors(
        target,
        minority_mask,
        f"is on another scale than the rest, such as {majority_median:.3g}. Use one scale, or add % signs",
    )

"""Choosing which targets are fitted together, and which share kernel weights. The number of groups is bounded."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from adfit.training.kernel_cache import KernelCache, KernelGroup
from adfit.training.kernel_weights import split_sample

_COMPONENT_GROUP_STARTS = (0, 1, 2, 3, 4, 8, 24)
# The unit of cost is one group of components that is labeled on all the ads.
_FIXED_COST = 0.3  # the part that does not depend on the number of labels
_MAX_COST_RATIO = 1.7  # of separate fits to all the patterns, over that of a table with no missing labels
_MAX_SPARSE_COST = 2.5  # of the separate fits beside a joint one
_MAX_SPARSE_FRACTION = 0.25  # of the ads, that a sparse target is labeled on
_MIN_Z_SCORE = 4.0  # above the largest of a few hundred by chance
_MAX_CORRELATION = 0.95
_MIN_VARIANCE = 1e-12
_UNALIGNED = -1
_MIXED = -2


def group_targets_by_mask(labels: np.ndarray) -> list[list[int]]:
    """Return groups of target indices that are labeled on the same ads."""
    groups: dict[bytes, list[int]] = {}
    for target_index, column in enumerate(labels.T):
        groups.setdefault(np.isnan(column).tobytes(), []).append(target_index)
    return list(groups.values())


def group_components(rank: int) -> list[slice]:
    """Return the groups of principal components that share kernel weights."""
    starts = [start for start in _COMPONENT_GROUP_STARTS if start < rank]
    return [slice(start, stop) for start, stop in pairwise([*starts, rank])]


def plan_target_groups(labels: np.ndarray) -> list[list[int]]:
    """Return the groups of target indices to fit jointly.

    A few patterns of missing labels are fitted separately. Many form one group, apart from a few sparse patterns that
    are unrelated to the other targets: those gain nothing from the group, and need their own kernel weights.
    """
    groups = group_targets_by_mask(labels)
    labeled_fractions = 1 - np.isnan(labels[:, [targets[0] for targets in groups]]).mean(0)
    component_group_counts = np.array([len(group_components(len(targets))) for targets in groups])
    costs = component_group_counts * (_FIXED_COST + (1 - _FIXED_COST) * labeled_fractions)
    if costs.sum() <= _MAX_COST_RATIO * len(group_components(labels.shape[1])):
        return groups
    pair_z_scores = _compute_correlation_z_scores(labels)
    z_scores = np.array([np.delete(pair_z_scores[targets], targets, axis=1).max() for targets in groups])
    candidates = np.flatnonzero((labeled_fractions <= _MAX_SPARSE_FRACTION) & (z_scores < _MIN_Z_SCORE))
    candidates = candidates[np.lexsort((-labeled_fractions[candidates], component_group_counts[candidates]))]
    separate_groups = [groups[index] for index in candidates[np.cumsum(costs[candidates]) <= _MAX_SPARSE_COST]]
    joint_targets = set(range(labels.shape[1])).difference(*separate_groups)
    return [*separate_groups, sorted(joint_targets)]


def _compute_correlation_z_scores(labels: np.ndarray) -> np.ndarray:
    """Return the absolute Fisher z-score of each pair of standardized targets, on the ads that have both."""
    labeled_mask = 1.0 - np.isnan(labels)
    values = np.nan_to_num(labels)
    sums_of_squares = (values**2).T @ labeled_mask
    correlations = values.T @ values / np.sqrt(sums_of_squares * sums_of_squares.T + _MIN_VARIANCE)
    degrees_of_freedom = (labeled_mask.T @ labeled_mask - 3).clip(0)
    return np.arctanh(np.abs(correlations).clip(max=_MAX_CORRELATION)) * np.sqrt(degrees_of_freedom)


def group_by_alignment(
    cache: KernelCache, kernel_groups: Sequence[KernelGroup], labels: Tensor, labeled_mask: Tensor, max_group_count: int
) -> list[list[int]]:
    """Group the targets by the kernel group that explains each best, so that unrelated ones share no kernel weights.

    `labels` are (ads in `row_order`, targets), standardized, with 0 outside `labeled_mask`.
    """
    z_scores = _compute_alignment(cache, kernel_groups, labels.float(), labeled_mask.float())
    keys = np.where(z_scores.max(0) > _MIN_Z_SCORE, z_scores.argmax(0), _UNALIGNED)
    # A sparse target's alignment may be insignificant only because it has few labels.
    keys[(keys == _UNALIGNED) & (labeled_mask.float().mean(0) <= _MAX_SPARSE_FRACTION).cpu().numpy()] = _MIXED
    aligned_keys, target_counts = np.unique(keys[keys >= 0], return_counts=True)
    for key in aligned_keys[np.argsort(target_counts, kind="stable")]:
        if len(np.unique(keys)) > max_group_count:
            keys[keys == key] = _MIXED
    return [np.flatnonzero(keys == key).tolist() for key in np.unique(keys)]


def _compute_alignment(
    cache: KernelCache, kernel_groups: Sequence[KernelGroup], labels: Tensor, labeled_mask: Tensor
) -> np.ndarray:
    """Return (kernel groups, targets) z-scores of y'Ky without its diagonal, which are near 0 for random labels."""
    statistics = labels.new_zeros(len(kernel_groups), labels.shape[1])
    variances = torch.full_like(statistics, _MIN_VARIANCE)
    for indices in split_sample(len(labels)):
        for group, statistic, variance in zip(kernel_groups, statistics, variances):
            kernel = (
                torch.stack(cache.compute_gram_matrices([group], cache.row_order[indices])).sum(0).fill_diagonal_(0)
            )
            statistic += (kernel @ labels[indices] * labels[indices]).sum(0)
            variance += 2 * (kernel.square() @ labeled_mask[indices] * labeled_mask[indices]).sum(0)
    return (statistics / variances.sqrt()).cpu().numpy()

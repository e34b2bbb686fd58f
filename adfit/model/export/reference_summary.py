"""Replacing the reference set's ads with smoothed quantiles and synthetic embeddings."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri
from scipy.stats.mstats import hdquantiles
from torch import Tensor

from adfit.model.export.synthetic_points import MIN_GROUP_SIZE, compute_shared_axes, sample_normal_points
from adfit.model.novelty import NoveltyDetector, estimate_distance_threshold
from adfit.model.reference_set import ReferenceSet

_MIN_CATEGORY_SIZE = 30  # labels
_QUANTILE_COUNT = 100
_LABELS_PER_KNOT = 10
_KNOT_COUNT_RANGE = (2, 20)


def summarize_reference_set(reference_set: ReferenceSet, streams: Collection[str]) -> ReferenceSet:
    labels = reference_set.labels.numpy()
    categories = np.array(reference_set.categories, object)
    quantiles = {"": _compute_quantiles(labels, MIN_GROUP_SIZE)}
    for category, ad_count in sorted(Counter(reference_set.categories).items()):
        if category and ad_count >= _MIN_CATEGORY_SIZE:
            quantiles[category] = _compute_quantiles(labels[categories == category], _MIN_CATEGORY_SIZE)
    return ReferenceSet(
        ids=[],
        categories=[category for category in quantiles for _ in range(_QUANTILE_COUNT)],
        labels=torch.from_numpy(np.vstack(list(quantiles.values()))),
        novelty_detectors={stream: _summarize_detector(reference_set.novelty_detectors[stream]) for stream in streams},
    )


def get_distinct_embeddings(detector: NoveltyDetector) -> Tensor:
    return detector.embeddings[~detector.embeddings[:, 0].isnan()].unique(dim=0).float()


def _compute_quantiles(labels: np.ndarray, min_label_count: int) -> np.ndarray:
    """Return (quantiles, targets) values, or NaN for a target with too few labels.

    They are interpolated over normal scores from a few Harrell-Davis quantiles, each a weighted mean of many labels.
    """
    quantiles = np.full((_QUANTILE_COUNT, labels.shape[1]), np.nan)
    for target_index, column in enumerate(labels.T):
        values = column[~np.isnan(column)]
        if len(values) >= min_label_count:
            probabilities = _get_midpoints(int(np.clip(len(values) // _LABELS_PER_KNOT, *_KNOT_COUNT_RANGE)))
            spline = make_interp_spline(ndtri(probabilities), hdquantiles(values, probabilities).data, k=1)
            quantiles[:, target_index] = spline(ndtri(_get_midpoints(_QUANTILE_COUNT)))
    return quantiles


def _get_midpoints(interval_count: int) -> np.ndarray:
    return (np.arange(interval_count) + 0.5) / interval_count


def _summarize_detector(detector: NoveltyDetector) -> NoveltyDetector:
    """Keep the shared axes. The embeddings become random points along them, with the mean residual norm."""
    embeddings = get_distinct_embeddings(detector)
    axes = compute_shared_axes(embeddings[:, :-1])
    coordinates = embeddings[:, :-1] @ axes
    residual_norms = (embeddings.square().sum(1) - coordinates.square().sum(1)).clamp(min=0).sqrt()
    synthetic = torch.nn.functional.pad(sample_normal_points(coordinates), (0, 1), value=float(residual_norms.mean()))
    threshold = estimate_distance_threshold(torch.cat([coordinates, residual_norms[:, None]], dim=1), synthetic)
    return replace(
        detector, components=detector.components @ axes, embeddings=synthetic.half(), distance_threshold=threshold
    )

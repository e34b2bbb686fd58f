"""Clustering the re-encoded copies of a clip by one stream's features.

Every threshold is a ratio of distances or a cosine, so that none depends on the encoder's scale.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from adfit.data.components import connect_pairs
from adfit.data.neighbors import find_nearest_neighbors

_POINT_WIDTH = 256  # of the random projection of the pooled features
_MOTION_SHAPE = (15, 64)  # motion is compared on at most this many evenly spaced time steps and channels
_BATCH_SIZE = 512  # clips, or pairs of clips
_NEIGHBOR_COUNT = 16  # a clip's local scale is the distance to the last of these
_GLOBAL_SCALE_RANK = 4  # the global scale is the distance at this step of a farthest-point traversal
_MAX_SEARCH_COUNT = 4
_MIN_CLIP_COUNT = 2
_MIN_SCALE = 1e-3  # the rounding error of a distance between unit vectors of float16 features

# The distance between two copies, as a fraction of the local or the global scale.
_MAX_STATIC_LOCAL_RATIO = 0.55
_MAX_MOVING_LOCAL_RATIO = 0.35
_MAX_GLOBAL_RATIO = 0.3
_MAX_CLUSTER_RADIUS_RATIO = 0.4  # root mean square distance from a cluster's mean, over the global scale
_MIN_TEMPORAL_COSINE = 0.5
_MAX_STATIC_VARIATION = 0.12  # the norm of the variation over time, as a fraction of the features' norm


def cluster_near_duplicates(pooled: Tensor, sequences: Tensor, clips: np.ndarray) -> np.ndarray:
    """Return a cluster id for each of `clips`, which copies share.

    Args:
        pooled: The features pooled over time, of shape (all clips, width).
        sequences: The features, of shape (all clips, time steps, channels).
        clips: The distinct indices of the clips to cluster. No other clip influences the result.
    """
    if len(clips) < _MIN_CLIP_COUNT:
        return np.arange(len(clips))
    points = normalize(_project_features(pooled, clips))
    global_scale = _estimate_global_scale(points)
    pairs = np.empty((2, 0), int)
    scores = np.empty(0)
    rows = np.arange(len(clips))
    for _ in range(_MAX_SEARCH_COUNT):
        new_pairs, new_scores = _find_copy_pairs(points[rows], sequences, clips[rows], global_scale)
        pairs = np.hstack([pairs, rows[new_pairs]])
        scores = np.concatenate([scores, new_scores])
        # Numerous copies fill one another's neighbor lists, so the search is repeated with one clip of each cluster.
        cluster_ids = connect_pairs(pairs, len(clips))
        if np.bincount(cluster_ids[rows]).max() <= _get_neighbor_count(len(rows)) // 2 + 1:
            break
        rows = np.unique(cluster_ids, return_index=True)[1]
        if len(rows) < _MIN_CLIP_COUNT:
            break
    return _split_chains(points, pairs, scores, _MAX_CLUSTER_RADIUS_RATIO * global_scale)


def get_static_mask(sequences: Tensor, clips: np.ndarray) -> np.ndarray:
    """Return which of `clips` barely change over time, as a still image or a black screen does."""
    return _summarize_motion(sequences, clips)[1].numpy()


def _get_neighbor_count(clip_count: int) -> int:
    return min(_NEIGHBOR_COUNT, clip_count // 2)


def _project_features(pooled: Tensor, clips: np.ndarray) -> Tensor:
    """Return `pooled[clips]` in float32, reduced to at most _POINT_WIDTH columns by a random projection."""
    if pooled.shape[1] <= _POINT_WIDTH:
        return pooled[clips].float()
    projection = torch.randn(pooled.shape[1], _POINT_WIDTH, generator=torch.Generator().manual_seed(0))
    return torch.cat([pooled[batch].float() @ projection for batch in torch.from_numpy(clips).split(_BATCH_SIZE)])


def _estimate_global_scale(points: Tensor) -> float:
    """Return the distance between unrelated clips. Unlike a median, it does not depend on the number of copies."""
    distances = (points - points[0]).norm(dim=1)
    for _ in range(_GLOBAL_SCALE_RANK - 1):
        distances = distances.minimum((points - points[distances.argmax()]).norm(dim=1))
    return max(float(distances.max()), _MIN_SCALE)


def _find_copy_pairs(
    points: Tensor, sequences: Tensor, clips: np.ndarray, global_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, pairs) indices of copies, and each pair's score: its distance as a fraction of its limit.

    Two clips are copies if they are much closer than their other neighbors are. They are also copies if they are close
    on the global scale and change alike over time, which different ads from one template do not.
    """
    distances, neighbors = find_nearest_neighbors(points, _get_neighbor_count(len(points)))
    local_scales = distances[:, -1].clamp(min=_MIN_SCALE)
    local_ratios = distances / (local_scales[:, None] * local_scales[neighbors]).sqrt()
    global_scores = distances / (_MAX_GLOBAL_RATIO * global_scale)
    candidate_mask = (local_ratios <= _MAX_STATIC_LOCAL_RATIO) | (global_scores <= 1)
    pairs = torch.stack([candidate_mask.nonzero()[:, 0], neighbors[candidate_mask]]).numpy()
    static_mask, cosines = _compare_motion(sequences, clips[pairs])
    local_limits = torch.where(static_mask, _MAX_STATIC_LOCAL_RATIO, _MAX_MOVING_LOCAL_RATIO)
    global_scores = global_scores[candidate_mask].where(static_mask | (cosines >= _MIN_TEMPORAL_COSINE), torch.inf)
    scores = global_scores.minimum(local_ratios[candidate_mask] / local_limits).numpy()
    return pairs[:, scores <= 1], scores[scores <= 1]


def _compare_motion(sequences: Tensor, clip_pairs: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return whether both clips of each pair are static, and the median cosine of their variations over time."""
    clips, inverse = np.unique(clip_pairs.ravel(), return_inverse=True)
    pairs = torch.from_numpy(inverse.reshape(clip_pairs.shape))
    directions, static_mask = _summarize_motion(sequences, clips)
    cosines = [
        torch.linalg.vecdot(directions[left], directions[right]).median(dim=1).values
        for left, right in pairs.split(_BATCH_SIZE, dim=1)
    ]
    return static_mask[pairs].all(dim=0), torch.cat(cosines)


def _summarize_motion(sequences: Tensor, clips: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the direction of each time step from its clip's median, and which clips are static."""
    time_stride, channel_stride = (math.ceil(size / limit) for size, limit in zip(sequences.shape[1:], _MOTION_SHAPE))
    steps = sequences[:, ::time_stride, ::channel_stride][clips].float()
    variations = steps - steps.median(dim=1, keepdim=True).values
    static_mask = variations.flatten(1).norm(dim=1) <= _MAX_STATIC_VARIATION * steps.flatten(1).norm(dim=1)
    return normalize(variations, dim=2), static_mask


def _split_chains(points: Tensor, pairs: np.ndarray, scores: np.ndarray, max_radius: float) -> np.ndarray:
    """Return the connected components, after removing the highest-scoring pairs of any that exceeds `max_radius`."""
    while True:
        cluster_ids = connect_pairs(pairs, len(points))
        in_chain_mask = (_compute_cluster_radii(points, cluster_ids) > max_radius)[cluster_ids[pairs[0]]]
        if not in_chain_mask.any():
            return cluster_ids
        kept_mask = ~in_chain_mask | (scores < scores[in_chain_mask].max() / 2)
        pairs = pairs[:, kept_mask]
        scores = scores[kept_mask]


def _compute_cluster_radii(points: Tensor, cluster_ids: np.ndarray) -> np.ndarray:
    """Return each cluster's root mean square distance from its mean."""
    indices = torch.from_numpy(cluster_ids)
    sizes = indices.bincount()
    means = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, indices, points) / sizes[:, None]
    return (indices.bincount((points - means[indices]).norm(dim=1).square()) / sizes).sqrt().numpy()

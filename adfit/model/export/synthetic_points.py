"""Principal axes that no single ad determines, and random points along them."""

import torch
from torch import Tensor

MIN_GROUP_SIZE = 10  # ads behind a category or a stream that is kept
_ADS_PER_AXIS = 10
_MIN_EIGENVALUE = 2.0
_POINT_COUNT = 256


def compute_shared_axes(points: Tensor) -> Tensor:
    """Return (width, axes) orthonormal principal axes of centered `points`. There may be none.

    The points are scaled to unit norm first, so each adds at most 1 to an eigenvalue. An axis along one outlier, which
    would be that ad's feature vector, then falls below `_MIN_EIGENVALUE`.
    """
    directions = torch.nn.functional.normalize(points, dim=1)
    _, singular_values, axes = torch.linalg.svd(directions, full_matrices=False)
    axis_count = min(len(points) // _ADS_PER_AXIS, int((singular_values.square() >= _MIN_EIGENVALUE).sum()))
    return axes[:axis_count].T


def sample_normal_points(coordinates: Tensor) -> Tensor:
    """Return random points with the variance of each column of the centered (ads, axes) `coordinates`."""
    noise = torch.randn(_POINT_COUNT, coordinates.shape[1], generator=torch.Generator().manual_seed(0))
    return noise * coordinates.square().mean(0).sqrt()

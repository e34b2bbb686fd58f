"""Approximate nearest neighbors in O(n log n) time, from a forest of random projection trees."""

from collections.abc import Iterator

import torch
from torch import Tensor

_MAX_LEAF_SIZE = 512  # points; up to this many, the search is exact
_TREE_COUNT = 6


def find_nearest_neighbors(points: Tensor, neighbor_count: int) -> tuple[Tensor, Tensor]:
    """Return the distances and indices of each point's nearest other points, nearest first.

    Both have the shape (points, neighbor_count). `neighbor_count` must be below the size of a leaf.
    """
    generator = torch.Generator().manual_seed(0)
    tree_count = _TREE_COUNT if len(points) > _MAX_LEAF_SIZE else 1
    distances = torch.empty(len(points), tree_count, neighbor_count)
    indices = torch.empty_like(distances, dtype=torch.long)
    for tree in range(tree_count):
        for rows in _split_into_leaves(points, torch.arange(len(points)), generator):
            leaf = points[rows] - points[rows[0]]  # centering reduces the rounding error of small distances
            nearest = torch.cdist(leaf, leaf).fill_diagonal_(torch.inf).topk(neighbor_count, largest=False)
            distances[rows, tree] = nearest.values
            indices[rows, tree] = rows[nearest.indices]
    return _select_nearest_distinct(distances.flatten(1), indices.flatten(1), neighbor_count)


def _split_into_leaves(points: Tensor, rows: Tensor, generator: torch.Generator) -> Iterator[Tensor]:
    """Bisect `rows` recursively, at the median along the line between two random points."""
    if len(rows) <= _MAX_LEAF_SIZE:
        yield rows
        return
    start, end = points[rows[torch.randint(len(rows), (2,), generator=generator)]]
    for half in rows[(points[rows] @ (end - start)).argsort(stable=True)].chunk(2):
        yield from _split_into_leaves(points, half, generator)


def _select_nearest_distinct(distances: Tensor, indices: Tensor, neighbor_count: int) -> tuple[Tensor, Tensor]:
    """Merge the trees' candidates, which may repeat an index."""
    indices, order = indices.sort()
    distances = distances.gather(1, order)
    distances[:, 1:].masked_fill_(indices.diff() == 0, torch.inf)
    nearest = distances.topk(neighbor_count, largest=False)
    return nearest.values, indices.gather(1, nearest.indices)

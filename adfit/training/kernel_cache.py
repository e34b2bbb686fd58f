"""The kernel matrices that the Gaussian process is fitted on, shared among fits to the same ads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adfeat.modalities import get_modality
from adfit.data.columns import ColumnEncoder
from adfit.data.features import Inputs, StreamFeatures
from adfit.model.gaussian_process import KERNEL_BATCH_SIZE, KernelTerm
from adfit.model.kernels import KernelSpace

MAX_INDUCING_POINTS = 1536
# The frames' leading components get kernels of their own: an image's broad type matters more than its detail.
LEADING_COMPONENT_COUNT = 16
_MAX_SEPARATE_COLUMNS = 24  # more columns than this share one linear kernel
_MAX_CACHE_BYTES = 2 << 30  # kernels beyond it are computed again for each fit
_MIN_MEAN_SQUARE = 1e-6


@dataclass(frozen=True)
class KernelGroup:
    """One space's kernels: a linear one for each block of dimensions, then the RBF. Each column is a block."""

    name: str
    features: StreamFeatures
    space: KernelSpace
    block_scales: Tensor  # (blocks, width): the inverse of the block's mean square within it, and zero elsewhere

    @property
    def kernel_count(self) -> int:
        return len(self.block_scales) + 1

    def compute_kernels(self, rows: np.ndarray, is_gram: bool) -> list[Tensor]:
        """Return the kernels among `rows` if `is_gram`, and otherwise between them and the inducing points."""
        features = self.features.take(rows)
        space = self.space.with_inducing_points(features) if is_gram else self.space
        points = space.transform_features(features)
        linear, rbf = space.compute_kernels(points, features.presence_mask)
        if len(self.block_scales) == 1:
            return [linear, rbf]
        return [*((points * scales) @ space.inducing_points.float().T for scales in self.block_scales), rbf]

    def build_term(self, dual_coefficients: Tensor) -> KernelTerm:
        """Convert (kernels, inducing points, targets) coefficients. The linear kernels reduce to primal weights."""
        block_weights = self.space.inducing_points.float().T @ dual_coefficients[:-1]
        linear_weights = (self.block_scales[..., None] * block_weights).sum(0)
        return KernelTerm(self.space, linear_weights, dual_coefficients[-1].clone())


def allocate_coefficients(groups: Sequence[KernelGroup], target_count: int) -> Tensor:
    """Return (kernels, inducing points, targets) zeros on the groups' device."""
    inducing_points = groups[0].space.inducing_points
    kernel_count = sum(group.kernel_count for group in groups)
    return torch.zeros(kernel_count, len(inducing_points), target_count, device=inducing_points.device)


class KernelCache:
    """The kernels of one set of ads. They depend neither on the targets nor on the modalities that a fit drops."""

    def __init__(self, ad_count: int, seed: int, is_shared: bool) -> None:
        """Kernel matrices are retained only if `is_shared`."""
        self.row_order = np.random.default_rng(seed).permutation(ad_count)  # the inducing points come first
        self._groups: dict[str, list[KernelGroup]] = {}
        self._kernels: dict[tuple[str, bytes, bool], list[Tensor]] = {}
        self._remaining_bytes = _MAX_CACHE_BYTES if is_shared else 0

    def get_groups(self, inputs: Inputs, columns: Sequence[ColumnEncoder]) -> list[KernelGroup]:
        for stream in inputs.keys() - self._groups.keys():
            column_widths = [len(column.mean) for column in columns if column.modality == stream]
            inducing_rows = self.row_order[:MAX_INDUCING_POINTS]
            self._groups[stream] = _create_groups(stream, inputs[stream], column_widths, inducing_rows)
        return [group for stream in inputs for group in self._groups[stream]]

    def compute_gram_matrices(self, groups: Sequence[KernelGroup], rows: np.ndarray) -> list[Tensor]:
        return [kernel for group in groups for kernel in self._get_kernels(group, rows, is_gram=True)]

    def combine_kernels(self, groups: Sequence[KernelGroup], weights: Tensor) -> Tensor:
        """Map (sums, kernels) `weights` to the weighted sums: (sums, ads in `row_order`, inducing points)."""
        combined = weights.new_zeros(len(weights), len(self.row_order), len(groups[0].space.inducing_points))
        weights_by_kernel = weights.T.tolist()
        for start in range(0, len(self.row_order), KERNEL_BATCH_SIZE):
            batch = slice(start, start + KERNEL_BATCH_SIZE)
            rows = self.row_order[batch]
            kernels = (kernel for group in groups for kernel in self._get_kernels(group, rows, is_gram=False))
            for kernel, kernel_weights in zip(kernels, weights_by_kernel):
                for output, weight in zip(combined, kernel_weights):
                    output[batch].add_(kernel, alpha=weight)
        return combined

    def _get_kernels(self, group: KernelGroup, rows: np.ndarray, is_gram: bool) -> list[Tensor]:
        key = (group.name, rows.tobytes(), is_gram)
        if key in self._kernels:
            return self._kernels[key]
        kernels = group.compute_kernels(rows, is_gram)
        size_bytes = sum(kernel.nbytes for kernel in kernels)
        if size_bytes <= self._remaining_bytes:
            self._kernels[key] = kernels
            self._remaining_bytes -= size_bytes
        return kernels


def _create_groups(
    stream: str, features: StreamFeatures, column_widths: list[int], inducing_rows: np.ndarray
) -> list[KernelGroup]:
    spaces = {stream: KernelSpace.from_features(stream, features)}
    if get_modality(stream) == "frames":
        spaces[f"leading_{stream}"] = KernelSpace.from_features(stream, features, LEADING_COMPONENT_COUNT)
    groups = []
    for name, space in spaces.items():
        space = space.with_inducing_points(features.take(inducing_rows))
        block_scales = torch.ones_like(space.inducing_points[:1], dtype=torch.float32)
        if 1 < len(column_widths) <= _MAX_SEPARATE_COLUMNS:
            block_scales = torch.block_diag(*block_scales.split(column_widths, dim=1))
            mean_squares = block_scales @ space.transform_features(features).square().mean(0)
            block_scales /= mean_squares.clamp(min=_MIN_MEAN_SQUARE)[:, None]
        groups.append(KernelGroup(name, features, space, block_scales))
    return groups

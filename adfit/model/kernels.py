"""One stream as the Gaussian process sees it: points that a linear and an RBF kernel compare."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adfeat.encoders.backends.onednn import matmul_transposed
from adfit.data.features import StreamFeatures

_MAX_SAMPLE_SIZE = 1024  # ads from which a space's mean, scale and components are estimated
_MIN_RELATIVE_EIGENVALUE = 1e-6
_MIN_EIGENVALUE = 1e-12
_MIN_RELATIVE_SCALE = 1e-5  # of the mean's norm; features that vary less are constant
_MAX_COORDINATE = 1e3  # keeps an outlier within float16


@dataclass(frozen=True)
class KernelSpace:
    """Both kernels are centered, so an ad that lacks the stream gets the average ad's contribution to the score."""

    stream: str
    mean: Tensor
    components: Tensor | None  # the leading principal components, if the space is reduced to them
    scale: float  # makes the mean squared norm 1
    inducing_points: Tensor  # (points, width) float16: training ads, or synthetic points in an export
    centering_weights: Tensor  # (points,): sums to 1, with 0 for an ad that lacks the stream
    rbf_means: Tensor  # (points,): each point's mean RBF kernel with the others

    @classmethod
    def from_features(cls, stream: str, features: StreamFeatures, component_count: int | None = None) -> "KernelSpace":
        """Return a space without inducing points."""
        rows = features.row_indices[features.presence_mask]
        stride = -(-len(rows) // _MAX_SAMPLE_SIZE)
        sample = features.pooled[rows[::stride]].float()
        mean = sample.mean(0)
        centered = sample - mean
        components = None
        if component_count:
            components = _compute_components(centered, component_count)
            centered = centered @ components
        scale = float(centered.square().sum(1).mean().sqrt())
        if scale <= _MIN_RELATIVE_SCALE * float(mean.norm()):
            scale = 1.0
        empty = mean[:0]
        return cls(stream, mean, components, scale, empty, empty, empty)

    def with_inducing_points(self, features: StreamFeatures) -> "KernelSpace":
        return self.with_points(self.transform_features(features), features.presence_mask)

    def with_points(self, points: Tensor, presence_mask: Tensor) -> "KernelSpace":
        """Return the space with `points`, which are in its coordinates, as its inducing points."""
        inducing_points = points.half()
        weights = presence_mask / presence_mask.sum().clamp(min=1)
        points = inducing_points.float()
        rbf_means = _compute_rbf(matmul_transposed(points, points), points, points) @ weights
        return replace(self, inducing_points=inducing_points, centering_weights=weights, rbf_means=rbf_means)

    def transform_features(self, features: StreamFeatures) -> Tensor:
        """Return (ads, width) points, zero for a missing ad. They are rounded to float16 to keep kernels symmetric."""
        points = features.pooled[features.row_indices.clamp(min=0)].float().sub_(self.mean)
        if self.components is not None:
            points = points @ self.components
        points.mul_(features.presence_mask[:, None] / self.scale)
        return points.clamp_(-_MAX_COORDINATE, _MAX_COORDINATE).half().float()

    def compute_kernels(self, points: Tensor, presence_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the linear and the RBF kernel between `points` and the inducing points."""
        inducing_points = self.inducing_points.float()
        linear = matmul_transposed(points, inducing_points)
        rbf = _compute_rbf(linear, points, inducing_points).sub_(self.rbf_means)
        rbf.sub_((rbf @ self.centering_weights)[:, None])
        return linear, rbf.mul_(presence_mask[:, None]).mul_(self.centering_weights > 0)


def _compute_components(centered: Tensor, component_count: int) -> Tensor:
    """Return (width, component_count) principal axes, from the Gram matrix, which is smaller than the covariance."""
    eigenvalues, eigenvectors = torch.linalg.eigh((centered @ centered.T).double())
    min_eigenvalue = _MIN_RELATIVE_EIGENVALUE * float(eigenvalues[-1]) + _MIN_EIGENVALUE
    return centered.T @ (eigenvectors / eigenvalues.clamp(min=min_eigenvalue).sqrt())[:, -component_count:].float()


def _compute_rbf(dot_products: Tensor, points: Tensor, others: Tensor) -> Tensor:
    """Return 2 exp(-distance² / 2). The factor makes it, once centered, about as large as the linear kernel."""
    return (dot_products - points.square().sum(1, keepdim=True) / 2).sub_(others.square().sum(1) / 2).exp_().mul_(2)

"""The closed-form head: the posterior mean of a Gaussian process whose kernel is a sum over streams."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adfit.data.features import Inputs, StreamFeatures
from adfit.model.kernels import KernelSpace

KERNEL_BATCH_SIZE = 512  # ads


@dataclass(frozen=True)
class KernelTerm:
    space: KernelSpace
    linear_weights: Tensor  # (width, targets)
    rbf_coefficients: Tensor  # (inducing points, targets)

    def predict_scores(self, features: StreamFeatures) -> Tensor:
        return self.score_points(self.space.transform_features(features), features.presence_mask)

    def score_points(self, points: Tensor, presence_mask: Tensor) -> Tensor:
        _, rbf = self.space.compute_kernels(points, presence_mask)
        return points @ self.linear_weights + rbf @ self.rbf_coefficients


@dataclass(frozen=True)
class GaussianProcessHead:
    terms: dict[str, KernelTerm]

    def predict_scores(self, inputs: Inputs) -> Tensor:
        """Return standardized (ads, targets) scores."""
        row_indices = next(iter(inputs.values())).row_indices
        target_count = next(iter(self.terms.values())).linear_weights.shape[1]
        scores = torch.zeros(len(row_indices), target_count, device=row_indices.device)
        for term in self.terms.values():
            if term.space.stream not in inputs:
                continue
            for start in range(0, len(scores), KERNEL_BATCH_SIZE):
                batch = slice(start, start + KERNEL_BATCH_SIZE)
                scores[batch] += term.predict_scores(inputs[term.space.stream].take(batch))
        return scores

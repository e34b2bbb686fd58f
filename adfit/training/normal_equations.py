"""The normal equations of an inducing-point Gaussian process, kept by fold."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adfeat.encoders.backends.onednn import matmul_transposed

_RELATIVE_JITTER = 1e-3  # above float32's rounding error
_ABSOLUTE_JITTER = 1e-6
_MIN_RELATIVE_RIDGE = 1e-6  # of the trace; the prior's ridge is 1, unless that is below the rounding error
_BATCH_SIZE = 4096  # ads


def compute_whitening(prior: Tensor) -> Tensor:
    """Return the inverse Cholesky factor of `prior`, the kernel among the inducing points."""
    jittered_prior = prior.double()
    jittered_prior.diagonal().add_(_RELATIVE_JITTER * float(prior.diagonal().mean()) + _ABSOLUTE_JITTER)
    prior_factor = torch.linalg.cholesky(jittered_prior).float()
    return torch.linalg.solve_triangular(prior_factor, torch.eye(len(prior), device=prior.device), upper=False)


class FoldedNormalEquations:
    """Solves for any subset of the folds after one pass over the ads.

    In a basis that whitens the prior, float32 is precise enough.
    """

    def __init__(
        self, kernel: Tensor, prior: Tensor, labels: Tensor, noise_variance: Tensor, fold_rows: Sequence[np.ndarray]
    ) -> None:
        """`kernel` is (ads, inducing points), and `prior` is the kernel among the inducing points."""
        point_count = len(prior)
        self._identity = torch.eye(point_count, device=prior.device)
        self._whitening = compute_whitening(prior)

        row_scales = noise_variance.rsqrt().float()[:, None]
        scaled_labels = labels.float() * row_scales
        self._grams = prior.new_zeros(len(fold_rows), point_count, point_count)
        self._moments = prior.new_zeros(len(fold_rows), point_count, labels.shape[1])
        for gram, moment, rows in zip(self._grams, self._moments, fold_rows):
            for start in range(0, len(rows), _BATCH_SIZE):
                batch = rows[start : start + _BATCH_SIZE]
                features = matmul_transposed(self._whitening, kernel[batch].mul_(row_scales[batch]))
                gram += matmul_transposed(features, features)
                moment += features @ scaled_labels[batch]
        self._ridge = max(1.0, _MIN_RELATIVE_RIDGE * float(self._grams.diagonal(dim1=1, dim2=2).sum()))

    def solve_folds(self, fold_mask: np.ndarray) -> Tensor:
        """Return the (inducing points, components) dual coefficients from the folds in `fold_mask`."""
        fold_weights = torch.from_numpy(fold_mask).to(self._grams)
        gram = torch.tensordot(fold_weights, self._grams, 1).add_(self._identity, alpha=self._ridge)
        moment = torch.tensordot(fold_weights, self._moments, 1)
        return self._whitening.T @ torch.cholesky_solve(moment, torch.linalg.cholesky(gram))

"""Solving many Gaussian process regressions that share their kernels but weight the ads differently."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from adfeat.encoders.backends.onednn import matmul_transposed
from adfit.training.normal_equations import compute_whitening

_RELATIVE_TOLERANCE = 1e-5  # of the squared residual norm, preconditioned
_MAX_ITERATION_COUNT = 100


class FeatureBasis:
    """Features whose inner products are a kernel. They are orthogonal, so a diagonal preconditioner is effective."""

    def __init__(self, kernel: Tensor, row_weights: Tensor) -> None:
        """`kernel` is (ads, inducing points), with the inducing points first. `row_weights` define orthogonality."""
        whitening = compute_whitening(kernel[: kernel.shape[1]])
        weighted = matmul_transposed(whitening, kernel).mul_(row_weights.sqrt())
        _, axes = torch.linalg.eigh(matmul_transposed(weighted, weighted))
        self.projection = matmul_transposed(axes.T, whitening.T)  # (features, inducing points)
        self.features = matmul_transposed(kernel, self.projection)  # (ads, features)


def solve_posterior_mean(
    bases: Sequence[FeatureBasis], output_counts: Sequence[int], precision: Tensor, information: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each system's (outputs, inducing points) dual coefficients and (outputs, ads) predictions.

    Args:
        bases: The kernel of each group of outputs.
        output_counts: The size of each group.
        precision: (ads, outputs, outputs) of the likelihood, which the systems share.
        information: (systems, outputs, ads): the precision times the labels.
        mask: (systems, 1, ads): a further factor on both, such as 0 for an ad that a system does not learn from.
    """

    def multiply_groups(values: Tensor, matrices: Sequence[Tensor]) -> Tensor:
        groups = values.split(list(output_counts), dim=1)
        products = [(group.flatten(0, 1) @ matrix) for group, matrix in zip(groups, matrices)]
        return torch.cat([product.view(len(values), -1, product.shape[1]) for product in products], dim=1)

    def apply_matrix(weights: Tensor) -> Tensor:
        predictions = multiply_groups(weights, transposed_features).mul_(mask)
        return multiply_groups(torch.einsum("aij,sja->sia", precision, predictions), features).add_(weights)

    features = [basis.features for basis in bases]
    transposed_features = [matrix.T for matrix in features]
    precision_diagonal = precision.diagonal(dim1=1, dim2=2).T
    diagonal = 1 + multiply_groups(mask * precision_diagonal, [matrix.square() for matrix in features])
    weights = _run_conjugate_gradient(apply_matrix, multiply_groups(mask * information, features), diagonal)
    coefficients = multiply_groups(weights, [basis.projection for basis in bases])
    return coefficients, multiply_groups(weights, transposed_features)


def _run_conjugate_gradient(apply_matrix: Callable[[Tensor], Tensor], right_side: Tensor, diagonal: Tensor) -> Tensor:
    """Solve the systems on the first axis. Each starts from zero and stops by itself, so none affects another."""
    solution = torch.zeros_like(right_side)
    residual = right_side.clone()
    direction = residual / diagonal
    residual_norm = _compute_inner_products(residual, direction)
    tolerance = _RELATIVE_TOLERANCE * residual_norm
    for _ in range(_MAX_ITERATION_COUNT):
        active_mask = residual_norm > tolerance
        if not active_mask.any():
            break
        product = apply_matrix(direction)
        step_size = torch.where(active_mask, residual_norm / _compute_inner_products(direction, product), 0)
        solution.addcmul_(step_size, direction)
        residual.addcmul_(step_size, product, value=-1)
        preconditioned = residual / diagonal
        previous_norm = residual_norm
        residual_norm = _compute_inner_products(residual, preconditioned)
        direction = preconditioned.addcmul_(torch.where(active_mask, residual_norm / previous_norm, 0), direction)
    return solution


def _compute_inner_products(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum((1, 2), keepdim=True)

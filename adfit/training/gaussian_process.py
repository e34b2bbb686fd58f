"""Fitting the Gaussian process.

Targets that are labeled on the same ads are rotated into principal components, so that what they share is learned from
all of them. Each group of components has its own kernel weights. Every ad is compared with a bounded number of inducing
points, so the time is linear in the number of ads. In a small table all ads are inducing points, and the fit is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adfit.model.gaussian_process import GaussianProcessHead
from adfit.training.factor_regression import fit_factor_regression
from adfit.training.kernel_cache import KernelCache, KernelGroup, allocate_coefficients
from adfit.training.kernel_weights import estimate_hyperparameters, normalize_sampling_noise
from adfit.training.normal_equations import FoldedNormalEquations
from adfit.training.target_groups import group_components, group_targets_by_mask

_MIN_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class GaussianProcessFit:
    out_of_fold_predictions: np.ndarray  # (ads, targets), standardized; NaN for a missing label
    head: GaussianProcessHead


def fit_gaussian_process(
    cache: KernelCache,
    kernel_groups: Sequence[KernelGroup],
    target_groups: list[list[int]],
    labels: np.ndarray,
    sampling_noise: np.ndarray,
    folds: np.ndarray,
) -> GaussianProcessFit:
    """Fit each of `target_groups` jointly.

    `labels` are standardized, with NaN for none. `sampling_noise` is each label's variance, and `folds` is each ad's
    fold index.
    """
    coefficients = allocate_coefficients(kernel_groups, labels.shape[1])
    predictions = np.full(labels.shape, np.nan)
    for targets in target_groups:
        has_one_mask = len(group_targets_by_mask(labels[:, targets])) == 1
        fit_targets = _fit_principal_components if has_one_mask else fit_factor_regression
        coefficients[..., targets], predictions[:, targets] = fit_targets(
            cache, kernel_groups, labels[:, targets], sampling_noise[:, targets], folds
        )
    pairs = zip(kernel_groups, coefficients.split([group.kernel_count for group in kernel_groups]))
    head = GaussianProcessHead({group.name: group.build_term(values) for group, values in pairs})
    return GaussianProcessFit(predictions, head)


def _fit_principal_components(
    cache: KernelCache,
    kernel_groups: Sequence[KernelGroup],
    labels: np.ndarray,
    sampling_noise: np.ndarray,
    folds: np.ndarray,
) -> tuple[Tensor, np.ndarray]:
    """Return (kernels, inducing points, targets) coefficients, and the out-of-fold predictions."""
    coefficients = allocate_coefficients(kernel_groups, labels.shape[1])
    device = coefficients.device
    predictions = np.where(np.isnan(labels), np.nan, 0.0)

    labeled_mask = ~np.isnan(labels[cache.row_order, 0])
    rows = cache.row_order[labeled_mask]
    components, loadings = _rotate_labels(torch.from_numpy(labels[rows]).to(device))
    if not len(loadings):  # constant labels
        return coefficients, predictions
    component_groups = group_components(len(loadings))
    relative_noise = normalize_sampling_noise(torch.from_numpy(sampling_noise[rows].mean(1)).to(device))

    parameters = estimate_hyperparameters(cache, kernel_groups, rows, components, component_groups, relative_noise)
    kernels = cache.combine_kernels(kernel_groups, parameters.kernel_weights)
    fold_rows = [np.flatnonzero(folds[rows] == fold) for fold in range(folds.max() + 1)]
    for index, (group, kernel) in enumerate(zip(component_groups, kernels)):
        noise_variance = parameters.compute_noise_variance(index, relative_noise)
        prior = kernel[: kernel.shape[1]]  # the inducing points are the first rows
        labeled_kernel = kernel if labeled_mask.all() else kernel[labeled_mask]
        equations = FoldedNormalEquations(labeled_kernel, prior, components[:, group], noise_variance, fold_rows)
        group_predictions = _predict_out_of_fold(equations, labeled_kernel, fold_rows, components[:, group])
        predictions[rows] += (group_predictions @ loadings[group]).cpu().numpy()
        solution = equations.solve_folds(np.ones(len(fold_rows), bool))
        coefficients += parameters.kernel_weights[index, :, None, None] * (solution.double() @ loadings[group]).float()
    return coefficients, predictions


def _rotate_labels(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return unit-variance principal components and their loadings, such that labels = components @ loadings."""
    eigenvalues, eigenvectors = (values.flip(-1) for values in torch.linalg.eigh(labels.T @ labels / len(labels)))
    rank = int((eigenvalues > _MIN_EIGENVALUE).sum())
    axes = eigenvectors[:, :rank]
    scales = eigenvalues[:rank].sqrt()
    return labels @ axes / scales, (axes * scales).T


def _predict_out_of_fold(
    equations: FoldedNormalEquations, kernel: Tensor, fold_rows: list[np.ndarray], labels: Tensor
) -> Tensor:
    predictions = torch.zeros_like(labels)
    for fold, rows in enumerate(fold_rows):
        if 0 < len(rows) < len(labels):
            predictions[rows] = (kernel @ equations.solve_folds(np.arange(len(fold_rows)) != fold))[rows].double()
    return predictions

"""Fitting targets that are labeled on different ads, in a time that does not depend on the number of patterns.

A target is a weighted sum of shared factors plus a unique part, and each of those is a Gaussian process. Missing labels
are marginalized, never imputed. The folds share only the kernel weights and the map from an ad's labels to its factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adfit.training.conjugate_gradient import FeatureBasis, solve_posterior_mean
from adfit.training.factor_model import FactorModel, fit_factor_model
from adfit.training.kernel_cache import KernelCache, KernelGroup, allocate_coefficients
from adfit.training.kernel_weights import Hyperparameters, estimate_from_partial_labels, normalize_sampling_noise
from adfit.training.target_groups import group_by_alignment, group_components

_MAX_GROUP_COUNT = 9  # of the factors and the unique parts together; each has its own kernel weights
_MIN_UNIQUE_SCALE = 1e-6


class _Solution(NamedTuple):
    coefficients: Tensor  # (kernels, inducing points, targets), from all the folds
    predictions: Tensor  # (ads, targets), out of fold


@dataclass(frozen=True)
class _Problem:
    """The ads are in the cache's `row_order`."""

    cache: KernelCache
    kernel_groups: Sequence[KernelGroup]
    model: FactorModel
    sampling_noise: Tensor  # (ads, targets); 0 for a missing label
    train_masks: Tensor  # (folds + 1, ads): the ads outside each fold, then all the ads

    def estimate_hyperparameters(self, values: Tensor, reliability: Tensor, noise: Tensor) -> Hyperparameters:
        return estimate_from_partial_labels(self.cache, self.kernel_groups, values, reliability, noise)

    def build_basis(self, parameters: Hyperparameters, row_weights: Tensor) -> FeatureBasis:
        kernel = self.cache.combine_kernels(self.kernel_groups, parameters.kernel_weights)[0]
        return FeatureBasis(kernel, row_weights.float())

    def select_out_of_fold(self, predictions: Tensor) -> Tensor:
        """Map (train masks, ads, targets) to (ads, targets)."""
        return (predictions * ~self.train_masks[..., None]).sum(0)


def fit_factor_regression(
    cache: KernelCache,
    kernel_groups: Sequence[KernelGroup],
    labels: np.ndarray,
    sampling_noise: np.ndarray,
    folds: np.ndarray,
) -> tuple[Tensor, np.ndarray]:
    """Return (kernels, inducing points, targets) coefficients, and out-of-fold predictions with NaN for no label."""
    coefficients = allocate_coefficients(kernel_groups, labels.shape[1])
    device = coefficients.device
    rows = cache.row_order
    noise = torch.from_numpy(np.where(np.isnan(labels), 0, sampling_noise)[rows]).to(device)
    model = fit_factor_model(torch.from_numpy(labels[rows]).to(device), noise)
    train_masks = torch.from_numpy(folds[rows] != np.append(np.unique(folds), -1)[:, None]).to(device)
    problem = _Problem(cache, kernel_groups, model, noise, train_masks)

    solution = _Solution(coefficients, torch.zeros_like(model.labels))
    factor_groups = group_components(len(model.loading_variance))
    residuals = model.labels.expand(len(train_masks), -1, -1)
    if factor_groups:
        residuals = residuals - _add_factors(solution, problem, factor_groups)
    _add_unique_parts(solution, problem, residuals, _MAX_GROUP_COUNT - len(factor_groups))
    predictions = solution.predictions.cpu().numpy()[np.argsort(rows)]
    return coefficients, np.where(np.isnan(labels), np.nan, predictions)


def _add_factors(solution: _Solution, problem: _Problem, groups: list[slice]) -> Tensor:
    """Add the factors' terms to `solution`, and return the (train masks, ads, targets) labels that they explain."""
    model = problem.model
    reliability = 1 - model.factors.covariance.diagonal(dim1=1, dim2=2)
    label_counts = (model.precisions > 0).sum(1).clamp(min=1)
    relative_noise = normalize_sampling_noise(problem.sampling_noise.sum(1) / label_counts)
    noise_variance = torch.empty_like(reliability)
    group_parameters = []
    for group in groups:
        parameters = problem.estimate_hyperparameters(
            model.factors.mean[:, group], reliability[:, group], relative_noise
        )
        noise_variance[:, group] = parameters.compute_noise_variance(0, relative_noise)[:, None]
        group_parameters.append(parameters)

    # Marginalizing each ad's factor noise gives the likelihood of the noiseless factors.
    covariance = model.likelihood.compute_posterior(noise_variance).covariance
    prior_share = covariance / noise_variance[:, :, None]
    precision = prior_share @ model.likelihood.precision
    information = torch.einsum("aij,aj->ia", prior_share, model.likelihood.information)
    row_weights = precision.diagonal(dim1=1, dim2=2).clamp(min=0)
    bases = [
        problem.build_basis(parameters, row_weights[:, group].mean(1))
        for parameters, group in zip(group_parameters, groups)
    ]
    factor_counts = [group.stop - group.start for group in groups]
    duals, predictions = solve_posterior_mean(
        bases, factor_counts, precision.float(), information.float(), problem.train_masks[:, None].float()
    )

    predictions = predictions.double().mT
    loadings = torch.stack([model.estimate_loadings(train_mask).T for train_mask in problem.train_masks])
    for parameters, group in zip(group_parameters, groups):
        target_duals = duals[-1, group].T @ loadings[-1, group].float()
        solution.coefficients.add_(parameters.kernel_weights[0, :, None, None] * target_duals)
    solution.predictions.add_(problem.select_out_of_fold(predictions @ loadings))
    factor_information = model.likelihood.information + predictions / noise_variance
    return torch.einsum("aij,saj->sai", covariance, factor_information) @ loadings


def _add_unique_parts(solution: _Solution, problem: _Problem, residuals: Tensor, max_group_count: int) -> None:
    """Add a regression of each target's (train masks, ads, targets) `residuals` to `solution`."""
    labeled_mask = problem.model.precisions > 0
    label_counts = labeled_mask.sum(0)
    unique_parts = residuals[-1] * labeled_mask
    unique_parts /= (unique_parts.square().sum(0) / label_counts).sqrt().clamp(min=_MIN_UNIQUE_SCALE)
    relative_noise = normalize_sampling_noise(problem.sampling_noise, labeled_mask)
    for targets in group_by_alignment(
        problem.cache, problem.kernel_groups, unique_parts, labeled_mask, max_group_count
    ):
        group_mask = labeled_mask[:, targets]
        row_noise = relative_noise[:, targets].sum(1) / group_mask.sum(1).clamp(min=1)
        parameters = problem.estimate_hyperparameters(unique_parts[:, targets], group_mask.double(), row_noise)
        precisions = (group_mask / parameters.compute_noise_variance(0, relative_noise[:, targets])).float()
        basis = problem.build_basis(parameters, precisions.mean(1))
        unit_precision = precisions.new_ones(len(precisions), 1, 1)
        for train_mask, fold_residuals in zip(problem.train_masks, residuals):
            fold_labels = fold_residuals.T[targets, None].float()
            weights = (precisions.T * train_mask)[:, None].contiguous()
            duals, predictions = solve_posterior_mean([basis], [1], unit_precision, fold_labels, weights)
            solution.predictions[:, targets] += (predictions[:, 0] * ~train_mask).T
        solution.coefficients[..., targets] += parameters.kernel_weights[0, :, None, None] * duals[:, 0].T

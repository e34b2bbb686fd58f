"""Estimating the kernel weights and the noise by maximum a posteriori, under a log-normal prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from adfit.training.kernel_cache import KernelCache, KernelGroup

# The marginal likelihood is approximated by that of a few independent blocks of ads.
_BLOCK_SIZE = 600
_MAX_BLOCK_COUNT = 3
# The prior's medians, as fractions of the labels' variance
_PRIOR_SIGNAL_VARIANCE = 0.4
_PRIOR_NOISE_VARIANCE = 0.3  # of each of the two noise terms, where the respondent counts are known
_LOG_WEIGHT_BOUNDS = (-9.0, 3.0)
_LOG_NOISE_BOUNDS = (-6.0, 1.0)
_OPTIMIZER_OPTIONS = {"maxfun": 30, "ftol": 1e-4}
_INFEASIBLE_LOSS = 1e9
_MIN_MEAN_NOISE = 1e-12
_MIN_RELATIVE_RELIABILITY = 0.05  # of the highest; an ad with less is not sampled


class Hyperparameters(NamedTuple):
    """The first axis is the group of label components."""

    kernel_weights: Tensor  # (component groups, kernels)
    noise_variance: Tensor  # that every label has
    sampling_noise_scale: Tensor  # the factor on each label's relative sampling noise

    def compute_noise_variance(self, group_index: int, relative_noise: Tensor) -> Tensor:
        return self.noise_variance[group_index] + self.sampling_noise_scale[group_index] * relative_noise


class _Block(NamedTuple):
    kernels: Tensor  # (kernels + 2, ads²); the last two are the noise terms
    components: Tensor  # (ads, components)
    known_noise: Tensor  # (ads,)


def normalize_sampling_noise(sampling_noise: Tensor, labeled_mask: Tensor | None = None) -> Tensor:
    """Divide by the mean over the labeled ads, which are on the first axis. Zeros stay zeros."""
    label_counts = len(sampling_noise) if labeled_mask is None else labeled_mask.sum(0)
    return sampling_noise / (sampling_noise.sum(0) / label_counts).clamp(min=_MIN_MEAN_NOISE)


def split_sample(row_count: int) -> list[np.ndarray]:
    """Return the row indices of each block."""
    sample_indices = np.arange(min(row_count, _BLOCK_SIZE * _MAX_BLOCK_COUNT))
    return np.array_split(sample_indices, math.ceil(len(sample_indices) / _BLOCK_SIZE))


def estimate_from_partial_labels(
    cache: KernelCache, groups: Sequence[KernelGroup], components: Tensor, reliability: Tensor, sampling_noise: Tensor
) -> Hyperparameters:
    """Estimate one set of weights for unit-variance components that are known only in part.

    `components` are (ads in `row_order`, components) posterior means, and `reliability` is the fraction of the variance
    that each explains: 1 for a label, and 0 for a missing one. Dividing by an ad's mean reliability p removes the bias
    and adds noise of variance (1 - p) / p. A component is known for a fraction p² of the pairs of ads, so the
    likelihood counts as 1 / p² components, if there are that many.
    """
    row_reliability = reliability.mean(1)
    row_mask = row_reliability >= _MIN_RELATIVE_RELIABILITY * row_reliability.max()
    row_reliability = row_reliability[row_mask]
    return estimate_hyperparameters(
        cache,
        groups,
        cache.row_order[row_mask.cpu().numpy()],
        components[row_mask] / row_reliability[:, None],
        [slice(0, components.shape[1])],
        sampling_noise[row_mask],
        known_noise=1 / row_reliability - 1,
        likelihood_weight=min(components.shape[1], float(row_reliability.mean()) ** -2),
    )


def estimate_hyperparameters(
    cache: KernelCache,
    groups: Sequence[KernelGroup],
    rows: np.ndarray,
    components: Tensor,
    component_groups: list[slice],
    sampling_noise: Tensor,
    known_noise: Tensor | None = None,
    likelihood_weight: float = 1.0,
) -> Hyperparameters:
    """The tensors have an entry for each of `rows`. `known_noise` is a variance that is added without a weight."""
    known_noise = torch.zeros_like(sampling_noise) if known_noise is None else known_noise
    blocks = []
    for indices in split_sample(len(rows)):
        kernels = cache.compute_gram_matrices(groups, rows[indices])
        kernels += [torch.eye(len(indices), device=components.device), sampling_noise[indices].float().diag()]
        blocks.append(
            _Block(torch.stack(kernels).flatten(1), components[indices].float(), known_noise[indices].float())
        )

    kernel_count = sum(group.kernel_count for group in groups)
    prior_noise = [_PRIOR_NOISE_VARIANCE] * 2 if sampling_noise.any() else [1 - _PRIOR_SIGNAL_VARIANCE, 1.0]
    log_prior = np.log([_PRIOR_SIGNAL_VARIANCE / kernel_count] * kernel_count + prior_noise)
    bounds = [_LOG_WEIGHT_BOUNDS] * kernel_count + [_LOG_NOISE_BOUNDS] * 2
    minimize = scipy.optimize.minimize  # loads it, and the OpenBLAS whose threads are limited below
    log_weights = []
    with ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1):  # its idle threads would spin
        for group in component_groups:
            arguments = (log_prior, blocks, group, likelihood_weight)
            result = minimize(
                _compute_loss, log_prior, arguments, "L-BFGS-B", jac=True, bounds=bounds, options=_OPTIMIZER_OPTIONS
            )
            log_weights.append(result.x)
    weights = torch.from_numpy(np.exp(log_weights)).to(components.device)
    return Hyperparameters(weights[:, :-2].float(), weights[:, -2], weights[:, -1])


def _compute_loss(
    log_weights: np.ndarray,
    log_prior: np.ndarray,
    blocks: list[_Block],
    component_group: slice,
    likelihood_weight: float,
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior, with the likelihood averaged over the group's components, and its gradient."""
    weights = torch.from_numpy(log_weights).to(blocks[0].kernels.device, torch.float32).exp()
    gradient = log_weights - log_prior
    loss = (gradient**2).sum() / 2
    for kernels, components, known_noise in blocks:
        labels = components[:, component_group] / (component_group.stop - component_group.start) ** 0.5
        covariance = (weights @ kernels).view(len(labels), -1)
        covariance.diagonal().add_(known_noise)
        factor, error_code = torch.linalg.cholesky_ex(covariance)
        if error_code:  # the noise is below float32's rounding error
            return _INFEASIBLE_LOSS, np.zeros_like(log_weights)
        inverse = torch.cholesky_inverse(factor)
        solution = inverse @ labels
        loss += likelihood_weight * float((labels * solution).sum() / 2 + factor.diagonal().log().sum())
        covariance_gradient = inverse.addmm_(solution, solution.T, alpha=-1)
        gradient += likelihood_weight * (kernels @ covariance_gradient.T.flatten() * weights / 2).cpu().numpy()
    return loss, gradient

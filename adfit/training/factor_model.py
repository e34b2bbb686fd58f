"""Variational Bayesian factor analysis of standardized labels with missing values.

The loadings start from a varimax rotation and have a sparse prior, so that a factor follows one set of related targets.
Principal axes would mix targets that depend on different inputs or that are labeled on different ads.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_FACTOR_COUNT = 32
_ITERATION_COUNT = 10
_VARIMAX_ITERATION_COUNT = 30
_LOADING_ITERATION_COUNT = 3
_MIN_LOADING_VARIANCE = 1e-4
_COVARIANCE_PRIOR_COUNT = 10  # ads; the initial covariance of two targets with this many in common is halved
_MIN_FACTOR_VARIANCE = 0.05  # summed over all the targets but one; a weaker factor is removed
_INITIAL_UNIQUE_VARIANCE = 0.3
_MIN_UNIQUE_VARIANCE = 0.005
_UNIQUE_VARIANCE_PRIOR_COUNT = 1  # labels that the factors do not explain
_MAX_SAMPLING_FRACTION = 0.9  # of the unique variance
_MIN_MEAN_NOISE = 1e-12


class Gaussians(NamedTuple):
    """A distribution over the factors for each ad, or over the loadings for each target."""

    mean: Tensor  # (items, factors)
    covariance: Tensor  # (items, factors, factors)

    @property
    def second_moment(self) -> Tensor:
        return self.covariance + self.mean[:, :, None] * self.mean[:, None]

    @property
    def mean_square(self) -> Tensor:
        return self.covariance.diagonal(dim1=1, dim2=2) + self.mean.square()


class Likelihood(NamedTuple):
    """A Gaussian likelihood for each item, in canonical form. It is zero for an item without labels."""

    precision: Tensor  # (items, factors, factors)
    information: Tensor  # (items, factors)

    @classmethod
    def from_regression(cls, regressors: Gaussians, labels: Tensor, precisions: Tensor) -> "Likelihood":
        """`labels` and their `precisions` are (items, regressors)."""
        return cls(torch.tensordot(precisions, regressors.second_moment, 1), (precisions * labels) @ regressors.mean)

    def compute_posterior(self, prior_variance: Tensor) -> Gaussians:
        """The prior has mean zero and the diagonal covariance `prior_variance`."""
        covariance = torch.linalg.inv(self.precision + torch.diag_embed(1 / prior_variance))
        return Gaussians((covariance @ self.information[..., None])[..., 0], covariance)


@dataclass(frozen=True)
class FactorModel:
    """labels = factors @ loadings.T + unique parts. The factors have unit variance, and the strongest is first."""

    labels: Tensor  # (ads, targets); 0 for a missing label
    precisions: Tensor  # (ads, targets): of the unique part; 0 for a missing label
    loading_variance: Tensor  # (factors,): over the targets
    likelihood: Likelihood  # of each ad's factors, from that ad's labels alone
    factors: Gaussians

    def estimate_loadings(self, row_mask: Tensor) -> Tensor:
        """Return the (targets, factors) regression coefficients of the labels in `row_mask` on the factors."""
        likelihood = Likelihood.from_regression(self.factors, self.labels.T, self.precisions.T * row_mask)
        loadings = likelihood.compute_posterior(self.loading_variance)
        for _ in range(_LOADING_ITERATION_COUNT):
            loadings = _update_loadings(likelihood, loadings)
        return loadings.mean


def fit_factor_model(labels: Tensor, sampling_noise: Tensor) -> FactorModel:
    """Fit by expectation maximization. Both arguments are (ads, targets), and `labels` has NaN for none."""
    labeled_mask = ~labels.isnan()
    labels = labels.nan_to_num()
    label_counts = labeled_mask.sum(0)
    mean_noise = ((sampling_noise * labeled_mask).sum(0) / label_counts).clamp(min=_MIN_MEAN_NOISE)
    loadings = _initialize_loadings(labels, labeled_mask)
    unique_variance = (1 - loadings.mean.square().sum(1)).clamp(min=_INITIAL_UNIQUE_VARIANCE)
    for _ in range(_ITERATION_COUNT):
        sampling_variance = mean_noise.minimum(_MAX_SAMPLING_FRACTION * unique_variance)
        precisions = labeled_mask / (unique_variance + sampling_variance * (sampling_noise / mean_noise - 1))
        loading_variance = loadings.mean_square.mean(0)
        factor_likelihood = Likelihood.from_regression(loadings, labels, precisions)
        factors = factor_likelihood.compute_posterior(torch.ones_like(loading_variance))
        model = FactorModel(labels, precisions, loading_variance, factor_likelihood, factors)

        loading_likelihood = Likelihood.from_regression(factors, labels.T, precisions.T)
        loadings = _update_loadings(loading_likelihood, loadings)
        error_sum = unique_variance * _sum_weighted_errors(model, loading_likelihood, loadings)
        unique_variance = (error_sum + _UNIQUE_VARIANCE_PRIOR_COUNT) / (label_counts + _UNIQUE_VARIANCE_PRIOR_COUNT)
        unique_variance = unique_variance.clamp(min=_MIN_UNIQUE_VARIANCE)
        loadings = _prune_factors(loadings)
    return model


def _initialize_loadings(labels: Tensor, labeled_mask: Tensor) -> Gaussians:
    """Factorize the pairwise covariances. Targets with no ads in common start uncorrelated."""
    pair_counts = labeled_mask.double().T @ labeled_mask.double()
    covariance = labels.T @ labels / (pair_counts + _COVARIANCE_PRIOR_COUNT)
    eigenvalues, eigenvectors = (values.flip(-1) for values in torch.linalg.eigh(covariance))
    factor_count = min(_MAX_FACTOR_COUNT, len(covariance) // 2)
    mean = (eigenvectors * eigenvalues.clamp(min=_MIN_FACTOR_VARIANCE).sqrt())[:, :factor_count]
    return Gaussians(_rotate_varimax(mean), mean.new_zeros(len(mean), factor_count, factor_count))


def _rotate_varimax(loadings: Tensor) -> Tensor:
    rotated = loadings
    for _ in range(_VARIMAX_ITERATION_COUNT):
        left, _, right = torch.linalg.svd(loadings.T @ (rotated**3 - rotated * rotated.square().mean(0)))
        rotated = loadings @ left @ right
    return rotated


def _update_loadings(likelihood: Likelihood, loadings: Gaussians) -> Gaussians:
    """Take one step of automatic relevance determination, in which each loading has its own prior variance."""
    return likelihood.compute_posterior(loadings.mean_square + _MIN_LOADING_VARIANCE)


def _sum_weighted_errors(model: FactorModel, likelihood: Likelihood, loadings: Gaussians) -> Tensor:
    """Return each target's expected sum of squared errors, weighted by `model.precisions`."""
    label_term = (model.precisions * model.labels.square()).sum(0)
    cross_term = (loadings.mean * likelihood.information).sum(1)
    return label_term - 2 * cross_term + (likelihood.precision * loadings.second_moment).sum((1, 2))


def _prune_factors(loadings: Gaussians) -> Gaussians:
    """Keep the factors that several targets share, in descending order of variance."""
    squares = loadings.mean.square()
    shared_variance = squares.sum(0) - squares.amax(0)
    order = shared_variance.argsort(descending=True)
    kept = order[shared_variance[order] > _MIN_FACTOR_VARIANCE]
    return Gaussians(loadings.mean[:, kept], loadings.covariance[:, kept][:, :, kept])

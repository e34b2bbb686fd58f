"""Approximating the Gaussian process without its inducing points, which are training ads.

Each term becomes linear weights plus an RBF kernel on synthetic points. The linear weights must lose detail too: they
are a sum of the training ads' features, so with more dimensions than ads, whoever has the clips can solve them for the
labels. Each target therefore keeps far fewer degrees of freedom than it has labels.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from adfit.model.export.columns import ColumnReduction
from adfit.model.export.synthetic_points import compute_shared_axes, sample_normal_points
from adfit.model.gaussian_process import GaussianProcessHead, KernelTerm
from adfit.model.kernels import KernelSpace

_LABELS_PER_COEFFICIENT = 5
_ADS_PER_BASIS_VECTOR = 2  # limits a term whose input few ads have
_MAX_AD_SHARE = 0.5  # of a basis vector's squared norm; with more, its coefficient is mostly that ad's label
_MIN_EIGENVALUE = 1e-3
_RIDGE_PENALTY = 1e-2


@dataclass(frozen=True)
class _TermSample:
    """One term's original scores on the inducing ads, with those ads as points of its new space."""

    space: KernelSpace
    points: Tensor  # (ads, width)
    presence_mask: Tensor
    ad_count: int  # of those that have the input
    scores: Tensor  # (ads, targets)
    linear_scores: Tensor  # the part of `scores` that is linear in `points`


@dataclass(frozen=True)
class _Expansion:
    """One term's scores on the inducing ads, in the kernel principal components of its new space."""

    space: KernelSpace
    basis: Tensor  # (ads, components), orthonormal
    weights: Tensor  # (width + synthetic points, components): the weights whose scores are each basis vector
    coefficients: Tensor  # (components, targets)

    def build_term(self, coefficients: Tensor) -> KernelTerm:
        point_count, width = self.space.inducing_points.shape
        return KernelTerm(self.space, *(self.weights @ coefficients).float().split([width, point_count]))


def distill_head(
    head: GaussianProcessHead,
    streams: Collection[str],
    reductions: Mapping[str, ColumnReduction],
    label_counts: Tensor,
    training_ad_count: int,
) -> tuple[GaussianProcessHead, np.ndarray]:
    """Return the new head, and for each target the RMS change of the standardized score on the inducing ads.

    Only the terms of `streams` and of the modalities in `reductions` are kept.
    """
    expansions = {}
    for name, term in head.terms.items():
        if reduction := reductions.get(term.space.stream):
            expansions[name] = _expand_term(_sample_column_term(term, reduction), training_ad_count)
        elif term.space.stream in streams:
            expansions[name] = _expand_term(_sample_stream_term(term), training_ad_count)
    selected = _select_coefficients([expansion.coefficients for expansion in expansions.values()], label_counts)
    terms = {}
    differences = torch.stack([_score_inducing_points(term) for term in head.terms.values()]).sum(0)
    for (name, expansion), coefficients in zip(expansions.items(), selected):
        terms[name] = expansion.build_term(coefficients)
        differences = differences - expansion.basis @ coefficients
    return GaussianProcessHead(terms), differences.square().mean(0).sqrt().numpy()


def _score_inducing_points(term: KernelTerm) -> Tensor:
    return term.score_points(term.space.inducing_points.float(), term.space.centering_weights > 0)


def _select_coefficients(coefficients: list[Tensor], label_counts: Tensor) -> tuple[Tensor, ...]:
    """Zero all but each target's largest coefficients. The terms share the limit, as they share the labels."""
    stacked = torch.cat(coefficients)
    ranks = stacked.abs().argsort(dim=0, descending=True).argsort(dim=0)
    return (stacked * (ranks < label_counts // _LABELS_PER_COEFFICIENT)).split(list(map(len, coefficients)))


def _sample_stream_term(term: KernelTerm) -> _TermSample:
    """Ads with the same features, such as two airings of a clip, count as one toward the shared axes."""
    points = term.space.inducing_points.float()
    presence_mask = term.space.centering_weights > 0
    distinct_points = points[presence_mask].unique(dim=0)
    axes = compute_shared_axes(distinct_points)
    space = _replace_inducing_points(term.space, distinct_points, axes)
    if space.components is not None:  # in a small table, a principal component can be one ad
        space = replace(space, components=space.components @ axes @ axes.T)
        points = points @ axes @ axes.T
    linear_scores = points @ term.linear_weights
    return _TermSample(space, points, presence_mask, len(distinct_points), _score_inducing_points(term), linear_scores)


def _sample_column_term(term: KernelTerm, reduction: ColumnReduction) -> _TermSample:
    points = reduction.rows / term.space.scale
    presence_mask = points.any(1)
    present_points = points[presence_mask]
    space = replace(term.space, mean=torch.zeros(points.shape[1]))
    space = _replace_inducing_points(space, present_points, compute_shared_axes(present_points))
    original_points = points @ reduction.expansion
    scores = term.score_points(original_points, presence_mask)
    return _TermSample(space, points, presence_mask, len(present_points), scores, original_points @ term.linear_weights)


def _replace_inducing_points(space: KernelSpace, points: Tensor, axes: Tensor) -> KernelSpace:
    synthetic_points = sample_normal_points(points @ axes) @ axes.T
    return space.with_points(synthetic_points, torch.ones(len(synthetic_points), dtype=torch.bool))


def _expand_term(sample: _TermSample, training_ad_count: int) -> _Expansion:
    """Project the linear part of the scores exactly, and fit the RBF part by ridge regression."""
    whitening = _compute_whitening(sample.space)
    _, rbf_kernel = sample.space.compute_kernels(sample.points, sample.presence_mask)
    features = torch.cat([sample.points, rbf_kernel @ whitening], dim=1).double()
    term_ad_count = sample.ad_count * training_ad_count // len(features)
    eigenvalues, basis = _compute_basis(features, term_ad_count // _ADS_PER_BASIS_VECTOR)
    shrinkage = eigenvalues / (eigenvalues + _RIDGE_PENALTY)
    rbf_scores = (sample.scores - sample.linear_scores).double()
    coefficients = basis.T @ sample.linear_scores.double() + shrinkage[:, None] * (basis.T @ rbf_scores)
    linear, rbf = (features.T @ basis / eigenvalues).split([sample.points.shape[1], whitening.shape[1]])
    return _Expansion(sample.space, basis, torch.cat([linear, whitening.double() @ rbf]), coefficients)


def _compute_whitening(space: KernelSpace) -> Tensor:
    """Return the matrix that maps RBF kernels with the inducing points to Nyström features."""
    _, kernel = space.compute_kernels(space.inducing_points.float(), space.centering_weights > 0)
    eigenvalues, eigenvectors = torch.linalg.eigh(kernel.double())
    kept_mask = eigenvalues > _MIN_EIGENVALUE
    return (eigenvectors[:, kept_mask] / eigenvalues[kept_mask].sqrt()).float()


def _compute_basis(features: Tensor, max_count: int) -> tuple[Tensor, Tensor]:
    """Return the leading eigenvalues and eigenvectors of the Gram matrix, without those that one ad dominates."""
    eigenvectors, singular_values, _ = torch.linalg.svd(features, full_matrices=False)
    eigenvalues = singular_values.square()
    kept_mask = (eigenvalues > _MIN_EIGENVALUE) & (eigenvectors.square().amax(0) <= _MAX_AD_SHARE)
    kept_mask[max_count:] = False
    return eigenvalues[kept_mask], eigenvectors[:, kept_mask]

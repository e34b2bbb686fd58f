from types import SimpleNamespace

import numpy as np
import pytest
import torch

from adfit.data.features import StreamFeatures, take_inputs
from adfit.training import gaussian_process, kernel_cache
from adfit.training.kernel_cache import KernelCache, KernelGroup
from adfit.training.kernel_weights import Hyperparameters

LINEAR_WEIGHT = 0.7
RBF_WEIGHT = 0.4
NOISE_VARIANCE = 0.2


def generate_regression_data(ad_count):
    """Return inputs, and standardized labels with a linear and a nonlinear term."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(ad_count, 3))
    labels = points[:, 0] + np.cos(2 * points[:, 1]) + 0.1 * rng.normal(size=ad_count)
    features = StreamFeatures.from_values("text", "none", torch.from_numpy(points).float(), torch.arange(ad_count))
    return {"text": features}, ((labels - labels.mean()) / labels.std())[:, None]


def fit_single_target(inputs, labels, fold_count, cache=None):
    """Row i is in fold i % `fold_count`."""
    cache = cache or KernelCache(len(labels), seed=0, is_shared=False)
    return gaussian_process.fit_gaussian_process(
        cache,
        kernel_groups=cache.get_groups(inputs, columns=[]),
        target_groups=[[0]],
        labels=labels,
        sampling_noise=np.zeros_like(labels),
        folds=np.arange(len(labels)) % fold_count,
    )


def set_hyperparameters(monkeypatch, linear_weight, rbf_weight, noise_variance):
    hyperparameters = Hyperparameters(
        kernel_weights=torch.tensor([[linear_weight, rbf_weight]], dtype=torch.float32),
        noise_variance=torch.tensor([noise_variance], dtype=torch.float64),
        sampling_noise_scale=torch.zeros(1, dtype=torch.float64),
    )
    monkeypatch.setattr(gaussian_process, "estimate_hyperparameters", lambda *_: hyperparameters)


def compute_exact_posterior_mean(inputs, labels, train_mask):
    """Return K[:, train] (K[train, train] + σ²I)⁻¹ y[train], for the sum of a centered linear and RBF kernel."""
    points = inputs["text"].values.numpy()
    points = points - points.mean(0)
    points /= np.sqrt((points**2).sum(1).mean())
    squared_distances = ((points[:, None] - points) ** 2).sum(2)
    centering_matrix = np.eye(len(points)) - 1 / len(points)
    rbf_kernel = centering_matrix @ (2 * np.exp(-squared_distances / 2)) @ centering_matrix
    kernel = LINEAR_WEIGHT * points @ points.T + RBF_WEIGHT * rbf_kernel
    covariance = kernel[np.ix_(train_mask, train_mask)] + NOISE_VARIANCE * np.eye(train_mask.sum())
    return kernel[:, train_mask] @ np.linalg.solve(covariance, labels[train_mask])


@pytest.fixture
def example(monkeypatch):
    """A fit to 60 ads in 3 folds, with fixed hyperparameters."""
    set_hyperparameters(monkeypatch, LINEAR_WEIGHT, RBF_WEIGHT, NOISE_VARIANCE)
    inputs, labels = generate_regression_data(60)
    fit = fit_single_target(inputs, labels, fold_count=3)
    return SimpleNamespace(inputs=inputs, labels=labels, folds=np.arange(60) % 3, fit=fit)


def test_head_computes_the_exact_posterior_mean(example):
    expected = compute_exact_posterior_mean(example.inputs, example.labels, np.ones(60, bool))
    np.testing.assert_allclose(example.fit.head.predict_scores(example.inputs), expected, atol=0.03)


def test_out_of_fold_predictions_use_only_the_other_folds(example):
    fold_mask = example.folds == 1
    expected = compute_exact_posterior_mean(example.inputs, example.labels, ~fold_mask)
    np.testing.assert_allclose(example.fit.out_of_fold_predictions[fold_mask], expected[fold_mask], atol=0.03)


def test_target_without_labels_in_one_fold_is_fitted_to_the_other_folds(monkeypatch):
    set_hyperparameters(monkeypatch, LINEAR_WEIGHT, RBF_WEIGHT, NOISE_VARIANCE)
    inputs, labels = generate_regression_data(300)
    labeled_mask = np.arange(300) % 3 != 1
    fit = fit_single_target(inputs, np.where(labeled_mask[:, None], labels, np.nan), fold_count=3)
    expected = compute_exact_posterior_mean(inputs, labels, labeled_mask)
    np.testing.assert_allclose(fit.head.predict_scores(inputs), expected, atol=0.05)


def test_nonlinear_effect_is_learned_with_a_bounded_number_of_inducing_points(monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_INDUCING_POINTS", 100)
    inputs, labels = generate_regression_data(1200)
    head = fit_single_target(take_inputs(inputs, slice(1000)), labels[:1000], fold_count=2).head
    assert len(head.terms["text"].space.inducing_points) == 100
    scores = head.predict_scores(take_inputs(inputs, slice(1000, None)))
    assert np.corrcoef(scores[:, 0], labels[1000:, 0])[0, 1] > 0.93  # a linear model reaches 0.81


def test_constant_target_gives_zero_scores():
    inputs, labels = generate_regression_data(30)
    head = fit_single_target(inputs, np.zeros_like(labels), fold_count=2).head
    assert head.predict_scores(inputs).abs().max().item() == pytest.approx(0)


def test_shared_cache_gives_the_same_fit_without_recomputing_kernels(monkeypatch):
    inputs, labels = generate_regression_data(80)
    expected = fit_single_target(inputs, labels, fold_count=2).out_of_fold_predictions
    cache = KernelCache(80, seed=0, is_shared=True)
    other_inputs = inputs | {"narration": inputs["text"].take(torch.arange(80).flip(0))}
    fit_single_target(other_inputs, -labels, fold_count=2, cache=cache)
    monkeypatch.delattr(KernelGroup, "compute_kernels")
    actual = fit_single_target(inputs, labels, fold_count=2, cache=cache).out_of_fold_predictions
    np.testing.assert_array_equal(actual, expected)


def test_fit_is_numerically_stable_with_many_duplicate_ads_and_little_noise(monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_INDUCING_POINTS", 300)
    set_hyperparameters(monkeypatch, linear_weight=20, rbf_weight=20, noise_variance=0.0025)
    inputs, labels = generate_regression_data(40)
    rows = np.arange(50_000) % 40
    fit = fit_single_target(take_inputs(inputs, rows), labels[rows], fold_count=3)
    assert np.abs(fit.out_of_fold_predictions - labels[rows]).mean() < 0.1

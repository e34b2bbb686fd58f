"""Fitting targets with many patterns of missing labels."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from adfit.data.features import StreamFeatures, take_inputs
from adfit.training.gaussian_process import fit_gaussian_process
from adfit.training.kernel_cache import KernelCache
from adfit.training.target_groups import group_targets_by_mask, plan_target_groups

TRAIN_ROW_COUNT = 160
ROW_COUNT = 1000
TARGET_COUNT = 16
FOLDS = np.arange(TRAIN_ROW_COUNT) % 4
QUESTIONS = np.arange(TARGET_COUNT) // 4  # each question has 4 audiences


def generate_survey(signal_std=1.0):
    """Return inputs and labels. The questions depend on the text, and the last target on the narration alone."""
    rng = np.random.default_rng(0)
    text, narration = rng.normal(size=(2, ROW_COUNT, 4))
    labels = (signal_std * text + 0.4 * rng.normal(size=text.shape))[:, QUESTIONS]
    labels[:, -1] = signal_std * narration[:, 0]
    labels += 0.4 * rng.normal(size=labels.shape)
    inputs = {
        stream: StreamFeatures.from_values(stream, "none", torch.from_numpy(points).float(), torch.arange(ROW_COUNT))
        for stream, points in {"text": text, "narration": narration}.items()
    }
    return inputs, labels / labels.std(0)


def generate_missing_mask(pattern):
    rng = np.random.default_rng(1)
    rows = np.arange(TRAIN_ROW_COUNT)[:, None]
    masks = {
        "scattered": rng.random((TRAIN_ROW_COUNT, TARGET_COUNT)) < 0.3,
        "small audience": (rows >= 30) & (np.arange(TARGET_COUNT) % 4 == 1),
        "waves": (rows // 40 - QUESTIONS) % 4 < 2,
        "disjoint": rows // 80 != QUESTIONS % 2,
        "sparse target": (rows >= 25) & (np.arange(TARGET_COUNT) == TARGET_COUNT - 1),
    }
    return masks[pattern] | (rng.random((TRAIN_ROW_COUNT, TARGET_COUNT)) < 0.03)


def fit_and_score(inputs, labels, missing_mask, group_targets=plan_target_groups, sampling_noise=None):
    """Return the out-of-fold predictions of the training rows, and each target's MSE on the other rows."""
    train_labels = np.where(missing_mask, np.nan, labels[:TRAIN_ROW_COUNT])
    sampling_noise = np.zeros_like(train_labels) if sampling_noise is None else sampling_noise
    cache = KernelCache(TRAIN_ROW_COUNT, seed=0, is_shared=True)
    kernel_groups = cache.get_groups(take_inputs(inputs, slice(TRAIN_ROW_COUNT)), columns=[])
    fit = fit_gaussian_process(cache, kernel_groups, group_targets(train_labels), train_labels, sampling_noise, FOLDS)
    errors = (fit.head.predict_scores(inputs).numpy() - labels)[TRAIN_ROW_COUNT:]
    return SimpleNamespace(out_of_fold=fit.out_of_fold_predictions, mse=(errors**2).mean(0))


@pytest.mark.parametrize("pattern", ["scattered", "small audience", "waves", "disjoint", "sparse target"])
def test_joint_fit_is_as_accurate_as_a_fit_to_each_pattern(pattern):
    inputs, labels = generate_survey()
    missing_mask = generate_missing_mask(pattern)
    expected = fit_and_score(inputs, labels, missing_mask, group_targets_by_mask)
    actual = fit_and_score(inputs, labels, missing_mask)
    assert actual.mse.mean() < 1.02 * expected.mse.mean()
    assert actual.mse[-1] < 1.1 * expected.mse[-1]
    np.testing.assert_array_equal(np.isnan(actual.out_of_fold), missing_mask)


def test_out_of_fold_predictions_do_not_correlate_with_labels_that_only_other_targets_explain():
    inputs, labels = generate_survey(signal_std=0)
    missing_mask = generate_missing_mask("scattered") | generate_missing_mask("small audience")
    predictions = fit_and_score(inputs, labels, missing_mask).out_of_fold[~missing_mask]
    assert np.corrcoef(predictions, labels[:TRAIN_ROW_COUNT][~missing_mask])[0, 1] < 0.08


def test_labels_of_a_fold_do_not_reach_its_predictions_through_the_loadings():
    inputs, labels = generate_survey()
    missing_mask = generate_missing_mask("scattered")
    missing_mask[:, 1] = FOLDS != 0
    result = fit_and_score(inputs, labels, missing_mask, lambda _: [list(range(TARGET_COUNT))])
    assert result.mse[1] < 0.4
    np.testing.assert_array_equal(result.out_of_fold[FOLDS == 0, 1], 0)


def test_weighting_each_label_by_its_sampling_noise_reduces_the_error():
    inputs, labels = generate_survey()
    rng = np.random.default_rng(2)
    missing_mask = generate_missing_mask("waves")
    sampling_noise = np.where(rng.random(missing_mask.shape) < 0.3, 2.5, 0.01)
    labels[:TRAIN_ROW_COUNT] += np.sqrt(sampling_noise) * rng.normal(size=missing_mask.shape)
    weighted = fit_and_score(inputs, labels, missing_mask, sampling_noise=sampling_noise)
    unweighted = fit_and_score(inputs, labels, missing_mask)
    assert weighted.mse.mean() < 0.97 * unweighted.mse.mean()


def test_constant_targets_with_missing_labels_give_zero_scores():
    inputs, labels = generate_survey()
    assert fit_and_score(inputs, np.zeros_like(labels), generate_missing_mask("scattered")).mse.max() == 0

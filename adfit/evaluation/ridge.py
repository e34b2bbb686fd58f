"""Ridge regression with an intercept, of many targets that are labeled on different ads."""

import numpy as np

from adfit.training.target_groups import group_targets_by_mask

_PENALTIES = np.logspace(-3, 4, 15)
_MIN_SELECTION_ROWS = 1000  # of each pattern of missing labels, whose leave-one-out errors select the penalty


def predict_ridge(inputs: np.ndarray, labels: np.ndarray, test_inputs: np.ndarray) -> np.ndarray:
    """Return (test ads, targets) predictions. `labels` has NaN for none.

    Each target's penalty is selected by leave-one-out cross-validation. The patterns of missing labels share one Gram
    matrix, from which the unlabeled ads are subtracted.
    """
    gram = inputs.T @ inputs
    target_groups = group_targets_by_mask(labels)
    selection_row_count = max(_MIN_SELECTION_ROWS, len(inputs) // len(target_groups))
    label_means = np.nanmean(labels, axis=0)
    moments = inputs.T @ np.nan_to_num(labels - label_means)
    row_order = np.random.default_rng(0).permutation(len(inputs))
    predictions = np.empty((len(test_inputs), labels.shape[1]))
    for targets in target_groups:
        labeled_mask = ~np.isnan(labels[:, targets[0]])
        label_count = labeled_mask.sum()
        input_mean = labeled_mask @ inputs / label_count
        scatter = _compute_masked_gram(inputs, labeled_mask, gram) - label_count * np.outer(input_mean, input_mean)
        eigenvalues, axes = np.linalg.eigh(scatter)
        inverses = 1 / (eigenvalues.clip(0) + _PENALTIES[:, None])  # (penalties, axes)
        weights = inverses[..., None] * (axes.T @ moments[:, targets])  # (penalties, axes, targets)

        rows = row_order[labeled_mask[row_order]][:selection_row_count]
        features = (inputs[rows] - input_mean) @ axes
        leverages = 1 / label_count + inverses @ (features**2).T
        residuals = labels[np.ix_(rows, targets)] - label_means[targets] - features @ weights
        errors = ((residuals / (1 - leverages[..., None])) ** 2).sum(axis=1)
        best_weights = weights[errors.argmin(axis=0), :, np.arange(len(targets))].T
        predictions[:, targets] = label_means[targets] + (test_inputs - input_mean) @ (axes @ best_weights)
    return predictions


def _compute_masked_gram(inputs: np.ndarray, row_mask: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of `inputs[row_mask]`, from at most half of the rows. `gram` is that of all of them."""
    if 2 * row_mask.sum() < len(row_mask):
        included = inputs[row_mask]
        return included.T @ included
    excluded = inputs[~row_mask]
    return gram - excluded.T @ excluded

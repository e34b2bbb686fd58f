"""Combining the network with the Gaussian process, from their residuals on the validation rows."""

import numpy as np

_MIN_VALIDATION_ROWS = 10
_WEIGHT_PRIOR_COUNT = 30
_BLEND_RATIO_PRIOR_COUNT = 50
_MIN_SUM_OF_SQUARES = 1e-12


def blend_residuals(
    gp_residuals: np.ndarray, network_residuals: np.ndarray, valid_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's weight for each target, and `gp_residuals` scaled by the blend's gain on validation.

    `gp_residuals` are out-of-fold, for all rows. `network_residuals` are for `valid_rows`.
    """
    valid_residuals = gp_residuals[valid_rows]
    weights = np.array([_estimate_blend_weight(*pair) for pair in zip(valid_residuals.T, network_residuals.T)])
    blended_residuals = (1 - weights) * valid_residuals + weights * network_residuals
    return weights, gp_residuals * _estimate_error_ratio(blended_residuals, valid_residuals)


def _estimate_blend_weight(gp_residuals: np.ndarray, network_residuals: np.ndarray) -> float:
    """Return the network's least-squares weight minus one standard error, clipped to [0, 1] and shrunk toward 0.

    The estimate is conservative because the same rows selected the network's epoch, which biases its residuals.
    """
    is_labeled = ~np.isnan(gp_residuals + network_residuals)
    errors = gp_residuals[is_labeled]
    gains = errors - network_residuals[is_labeled]
    gain_norm_squared = gains @ gains
    if len(errors) < _MIN_VALIDATION_ROWS or not gain_norm_squared:
        return 0.0
    weight = errors @ gains / gain_norm_squared
    standard_error = np.sqrt(np.sum((gains * (errors - weight * gains)) ** 2)) / gain_norm_squared
    return float(np.clip(weight - standard_error, 0, 1) * len(errors) / (len(errors) + _WEIGHT_PRIOR_COUNT))


def _estimate_error_ratio(residuals: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return each target's ratio of RMSEs. Its logarithm is shrunk toward 0 if there are few `residuals`."""
    residual_count = (~np.isnan(residuals)).sum(axis=0)
    mse_ratio = _compute_mse(residuals) / _compute_mse(reference)
    return mse_ratio ** (0.5 * residual_count / (residual_count + _BLEND_RATIO_PRIOR_COUNT))


def _compute_mse(residuals: np.ndarray) -> np.ndarray:
    sum_of_squares = np.nansum(residuals**2, axis=0) + _MIN_SUM_OF_SQUARES
    return sum_of_squares / np.maximum((~np.isnan(residuals)).sum(axis=0), 1)

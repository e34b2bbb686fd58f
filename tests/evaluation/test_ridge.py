import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from adfit.evaluation.ridge import predict_ridge


@pytest.mark.parametrize("missing_fraction", [0, 0.05, 0.9])
def test_predictions_equal_those_of_a_separate_ridge_for_each_target(missing_fraction):
    rng = np.random.default_rng(0)
    inputs, test_inputs = rng.normal(1, 1, size=(2, 100, 12))
    labels = 5 + inputs @ rng.normal(size=(12, 4)) * [0, 0.1, 1, 3] + rng.normal(size=(100, 4))
    labels[rng.random(labels.shape) < missing_fraction] = np.nan
    for column, predictions in zip(labels.T, predict_ridge(inputs, labels, test_inputs).T):
        labeled_mask = ~np.isnan(column)
        ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs[labeled_mask], column[labeled_mask])
        np.testing.assert_allclose(predictions, ridge.predict(test_inputs), atol=1e-6)

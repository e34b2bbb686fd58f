import numpy as np
import pytest
from scipy.special import expit

from adfit.data.scale import LOG, NON_NEGATIVE, PERCENT, RATE, create_range_scale

NORMAL_VALUES = np.random.default_rng(0).normal(size=400)
SCALES_AND_LABELS = [
    pytest.param(RATE, expit(3 * NORMAL_VALUES).round(1), id="rate with 0 and 1"),
    pytest.param(RATE, (NORMAL_VALUES > 0) * 1.0, id="binary"),
    pytest.param(PERCENT, 100 * expit(2 + NORMAL_VALUES), id="percent"),
    pytest.param(create_range_scale(1, 7), (4 + 2 * NORMAL_VALUES).clip(1, 7), id="rating"),
    pytest.param(LOG, np.exp(2 * NORMAL_VALUES).round(), id="counts with zeros"),
    pytest.param(NON_NEGATIVE, 3 + NORMAL_VALUES.clip(-3), id="non-negative"),
]


@pytest.mark.parametrize(("scale", "labels"), SCALES_AND_LABELS)
def test_inverse_link_restores_the_labels(scale, labels):
    scale = scale.fit_parameters(labels)
    np.testing.assert_allclose(scale.convert_to_labels(scale.apply_link(labels)), labels, atol=1e-9)


@pytest.mark.parametrize(("scale", "labels"), SCALES_AND_LABELS)
def test_link_slope_matches_a_finite_difference(scale, labels):
    scale = scale.fit_parameters(labels)
    expected = (scale.apply_link(labels + 1e-6) - scale.apply_link(labels - 1e-6)) / 2e-6
    np.testing.assert_allclose(scale.compute_link_slope(labels), expected, rtol=1e-4)


@pytest.mark.parametrize(("scale", "labels"), SCALES_AND_LABELS)
def test_soft_clip_is_strictly_increasing_and_within_the_bounds(scale, labels):
    scores = scale.fit_parameters(labels).soft_clip(labels.mean() + labels.std() * np.linspace(-20, 20, 401))
    assert (np.diff(scores) > 0).all()
    assert scale.low < scores[0] and scores[-1] < scale.high


def test_labels_that_differ_only_by_rounding_get_the_identity_link():
    assert RATE.fit_parameters(np.array([0.1 + 0.2, 0.3] * 10)).link == "identity"


def test_log_link_makes_log_normal_labels_normal():
    labels = np.exp(5 + 2 * NORMAL_VALUES)
    assert np.corrcoef(LOG.fit_parameters(labels).apply_link(labels), NORMAL_VALUES)[0, 1] > 0.995


def test_logit_link_leaves_normal_labels_linear():
    labels = 0.3 + 0.07 * NORMAL_VALUES
    assert np.corrcoef(RATE.fit_parameters(labels).apply_link(labels), labels)[0, 1] > 0.9995

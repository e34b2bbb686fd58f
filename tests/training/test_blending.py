import numpy as np
import pytest

from adfit.training.blending import blend_residuals


@pytest.mark.parametrize(("gp_std", "network_std"), [(1, 3), (3, 1)])
def test_network_weight_is_the_inverse_variance_weight(gp_std, network_std):
    rng = np.random.default_rng(0)
    gp_residuals = rng.normal(0, gp_std, (2000, 1))
    network_residuals = rng.normal(0, network_std, (2000, 1))
    weights, _ = blend_residuals(gp_residuals, network_residuals, valid_rows=np.arange(2000))
    assert weights.item() == pytest.approx(gp_std**2 / (gp_std**2 + network_std**2), abs=0.04)

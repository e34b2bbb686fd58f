import numpy as np
import scipy
import torch

from adfit.training.conjugate_gradient import FeatureBasis, solve_posterior_mean


def test_coupled_outputs_with_masked_ads_get_the_exact_posterior_mean():
    rng = np.random.default_rng(0)
    ad_count = 30
    kernels = np.stack([points @ points.T / 40 for points in rng.normal(size=(2, ad_count, 40))])
    noise_covariance = np.array([[0.5, 0.3], [0.3, 0.4]])
    labels = rng.normal(size=(2, ad_count))
    row_mask = np.arange(ad_count) % 3 > 0

    cell_mask = np.tile(row_mask, 2)
    prior = scipy.linalg.block_diag(*kernels)
    covariance = (prior + np.kron(noise_covariance, np.eye(ad_count)))[np.ix_(cell_mask, cell_mask)]
    expected = (prior[:, cell_mask] @ np.linalg.solve(covariance, labels.ravel()[cell_mask])).reshape(2, -1)

    precision = torch.from_numpy(np.linalg.inv(noise_covariance)).float()
    duals, predictions = solve_posterior_mean(
        bases=[FeatureBasis(kernel, torch.ones(ad_count)) for kernel in torch.from_numpy(kernels).float()],
        output_counts=[1, 1],
        precision=precision.expand(ad_count, 2, 2),
        information=precision @ torch.from_numpy(labels).float(),
        mask=torch.from_numpy(row_mask).float()[None, None],
    )
    np.testing.assert_allclose(predictions[0], expected, atol=0.02)
    np.testing.assert_allclose(np.einsum("oij,oj->oi", kernels, duals[0].numpy()), expected, atol=0.02)

import pytest
import torch

from adfit.data.features import StreamFeatures
from adfit.model.network import Network, NetworkConfig


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network(NetworkConfig({"frames": [15, 4], "text": [3]}, target_count=2)).train()


@pytest.fixture
def output(network):
    """The output for three ads: one with only frames, one with only text, and one with neither."""
    inputs = {
        "frames": StreamFeatures.from_values("frames", "mean", torch.randn(1, 15, 4), torch.tensor([0, -1, -1])),
        "text": StreamFeatures.from_values("text", "none", torch.randn(1, 3), torch.tensor([-1, 0, -1])),
    }
    return network(network.gather_values(inputs), network.get_presence_mask(inputs))


def test_beta_is_zero_for_an_absent_modality(output):
    assert output.beta.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_alpha_is_nan_for_an_ad_without_frames(output):
    assert output.alpha[0].sum().item() == pytest.approx(1)
    assert output.alpha[1:].isnan().all()


def test_scores_and_gradients_are_finite_with_absent_modalities(network, output):
    output.scores.sum().backward()
    assert output.scores.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())

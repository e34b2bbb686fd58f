import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import nn

from adfeat.encoders.catalog.soundnet import SPEC
from adfeat.encoders.networks.soundnet import HOP_LENGTH, load_soundnet
from tests.encoders.helpers import assert_features_close, load_encoder
from tests.simulated_gpu import CPU_FP32, SimulatedGpu

SAMPLE_RATE = 44_100  # Hz
STEP_COUNT = 161
# Input channels, output channels, kernel size, padding and pool size, from Aytar, Vondrick and Torralba (2016).
PUBLISHED_LAYERS = [(1, 32, 64, 32, 8), (32, 64, 32, 16, 8), (64, 128, 16, 8, 8), (128, 256, 8, 4, 1)]


@pytest.fixture(scope="module")
def network():
    return load_soundnet(SPEC.bundled_weights).requires_grad_(False)


def build_reference_network(network):
    """Return the trunk and the tail as one sequence of torch's 1-D layers, with the weights of `network`."""
    layers = []
    for layer_shape, block in zip(PUBLISHED_LAYERS, [*network.trunk, network.tail], strict=True):
        input_channels, output_channels, kernel_size, padding, pool_size = layer_shape
        convolution = nn.Conv1d(input_channels, output_channels, kernel_size, stride=2, padding=padding, bias=False)
        convolution.load_state_dict({"weight": block.conv.weight[:, :, 0]})
        batch_norm = nn.BatchNorm1d(output_channels)
        batch_norm.load_state_dict(block.norm.state_dict())
        layers += [convolution, batch_norm, nn.ReLU(), nn.MaxPool1d(pool_size)]
    return nn.Sequential(*layers).eval().requires_grad_(False)


def test_tail_of_the_stored_features_equals_the_complete_network(network):
    sample_count = 15 * SAMPLE_RATE
    envelope = np.sin(np.arange(sample_count) / 9000)
    waveform = (np.random.default_rng(0).normal(0, 0.1, sample_count) * envelope).astype(np.float32)
    expected = build_reference_network(network)(torch.from_numpy(waveform)[None, None]).mean(2)
    (features,) = load_encoder("audio", "soundnet")([waveform])
    assert features.shape == (128, STEP_COUNT)
    assert_features_close(network.tail(torch.from_numpy(features)[None].float()), expected, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("runtime", [CPU_FP32, SimulatedGpu()], ids=["cpu", "gpu"])
def test_batch_of_mixed_lengths_equals_one_waveform_at_a_time(network, runtime):
    rng = np.random.default_rng(0)
    boundary_lengths = [1, 2 * HOP_LENGTH - 1, 2 * HOP_LENGTH, 2 * HOP_LENGTH + 1, 3 * HOP_LENGTH - 130]
    lengths = [*boundary_lengths, SAMPLE_RATE, 30 * SAMPLE_RATE]
    waveforms = [rng.normal(0, 0.2, length).astype(np.float32) for length in lengths]
    for waveform, actual in zip(waveforms, load_encoder("audio", "soundnet", runtime)(waveforms), strict=True):
        padded_waveform = torch.from_numpy(np.pad(waveform, (0, max(0, HOP_LENGTH - len(waveform)))))
        trunk_output = network.forward_trunk(padded_waveform[None])[0]
        assert_features_close(actual, F.adaptive_avg_pool1d(trunk_output, STEP_COUNT))


def test_bundled_weights_name_their_training_set_and_its_author():
    with safe_open(SPEC.bundled_weights, "numpy") as weights_file:
        metadata = weights_file.metadata()
    assert metadata["sample_rate"] == "44100"
    assert "Piczak" in metadata["credit"]
    assert SPEC.read_dataset_name(SPEC.bundled_weights).startswith("ESC-10")

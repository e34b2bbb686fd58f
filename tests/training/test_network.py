"""SoundNet's trunk stays frozen, and its tail is fine-tuned."""

from importlib.resources import files

import pytest
import safetensors.torch
import torch

import adfit
from adfit.model.checkpoint import load_model
from adfit.training.schedule import Schedule
from tests.training.helpers import train_on_table

TAIL_PARAMETER_NAMES = ["conv.weight", "norm.weight", "norm.bias"]


@pytest.fixture
def cached_weights(synthetic_dataset):
    """The content of the SoundNet file in the cache."""
    (path,) = synthetic_dataset.cache_directory.glob("audio/*/soundnet.safetensors")
    return path.read_bytes()


@pytest.fixture
def pretrained_tail(cached_weights):
    tensors = safetensors.torch.load(cached_weights)
    return {name: tensors[f"tail.{name}"] for name in TAIL_PARAMETER_NAMES}


def read_saved_tail(model_directory):
    tensors = safetensors.torch.load_file(model_directory / "model.safetensors")
    return {name: tensors[f"predictor.networks.0.weights.branches.of_audio.0.{name}"] for name in TAIL_PARAMETER_NAMES}


def test_embedded_soundnet_is_byte_identical_to_the_cached_and_bundled_files(synthetic_model, cached_weights):
    embedded_weights = safetensors.torch.load_file(synthetic_model / "model.safetensors")["origin.soundnet"]
    bundled_weights = files("adfeat.encoders").joinpath("weights/soundnet5-esc10.safetensors").read_bytes()
    assert {embedded_weights.numpy().tobytes(), cached_weights, bundled_weights} == {bundled_weights}


def test_tail_is_initialized_from_the_pretrained_tail(synthetic_dataset, pretrained_tail, monkeypatch, tmp_path):
    monkeypatch.setattr(Schedule, "get_learning_rate", lambda *_: 0.0)
    train_on_table(synthetic_dataset, synthetic_dataset.table[:40], "willingness", adfit.Recipe("network", epochs=1))
    torch.testing.assert_close(read_saved_tail(tmp_path / "run"), pretrained_tail, rtol=0, atol=0)


@pytest.mark.parametrize("name", TAIL_PARAMETER_NAMES)
def test_tail_is_updated_by_gradients(synthetic_model, pretrained_tail, name):
    trained = read_saved_tail(synthetic_model)[name].flatten()
    pretrained = pretrained_tail[name].flatten()
    assert torch.cosine_similarity(trained, pretrained, dim=0) > 0.5
    assert (trained.abs() > pretrained.abs()).float().mean() > 0.01  # weight decay alone only reduces magnitudes


def test_only_the_tail_projections_attention_and_head_are_parameters(synthetic_model):
    (network,) = load_model(synthetic_model).predictor.networks
    expected_weight_shapes = {
        "branches.audio.tail.conv": (256, 128, 1, 8),
        "branches.audio.tail.norm": (256,),
        "branches.metadata.hidden_layer": (256, 5),
        "branches.cast.hidden_layer": (256, 2),
        "alphas.frames.hidden_layer": (64, 15 * 256),
        "alphas.frames.output_layer": (15, 64),
        "beta.hidden_layer": (64, 6 * 256),
        "beta.output_layer": (6, 64),
        "head": (3, 256),
    }
    projection_widths = {"frames": 24, "audio": 256, "metadata": 256, "cast": 256, "text": 64, "narration": 64}
    for stream, input_width in projection_widths.items():
        expected_weight_shapes[f"branches.{stream}.projection.linear"] = (256, input_width)
        expected_weight_shapes[f"branches.{stream}.projection.norm"] = (256,)
    weight_shapes = {
        name.removesuffix(".weight"): tuple(parameter.shape)
        for name, parameter in network.named_parameters()
        if name.removesuffix(".bias") not in expected_weight_shapes
    }
    assert weight_shapes == expected_weight_shapes

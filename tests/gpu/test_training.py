"""Training on CUDA, compared with the CPU. These tests download nothing. Run them with `pytest -m gpu`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import adfit
from adfeat.encoders.autodetect import choose_runtime
from adfit.model import layers
from adfit.model.network import Network, NetworkConfig
from adfit.training.step import TrainingBatch, TrainingStep

pytestmark = pytest.mark.gpu

GPU_DEVICE = "cuda"
FEATURE_SHAPES = {"frames": [15, 8], "text": [8]}


def train_model(synthetic_dataset, output_directory, recipe):
    """Return the correlation on the test rows."""
    evaluation = adfit.train(
        synthetic_dataset.table_path, "willingness", output_directory, synthetic_dataset.cache_directory, recipe=recipe
    )
    return evaluation.targets["willingness"].model.r


def generate_batch(batch_size, device):
    """The values come from the CPU's generator, so that they are the same on each device."""
    values = {stream: torch.randn(batch_size, *shape).to(device) for stream, shape in FEATURE_SHAPES.items()}
    presence_mask = (torch.rand(batch_size, len(FEATURE_SHAPES)) > 0.2).to(device)
    labels = values["text"][:, :1].clone()
    return TrainingBatch(values, presence_mask, labels, sample_weights=torch.ones_like(labels))


def run_training_steps(device, batch_sizes, use_sgd):
    """Take a step for each batch size, with a varying learning rate, and return the scores of a fixed batch."""
    torch.manual_seed(0)
    network = Network(NetworkConfig(FEATURE_SHAPES, target_count=1)).to(device)
    step = TrainingStep(network, use_sgd, choose_runtime(device, "fp32"))
    test_batch = generate_batch(32, device)
    base_learning_rate = 0.01 if use_sgd else 2e-4
    for step_index, batch_size in enumerate(batch_sizes):
        step.update_parameters(generate_batch(batch_size, device), base_learning_rate * (1 + step_index % 3))
    return network(test_batch.values, test_batch.presence_mask).scores.detach().cpu()


@pytest.mark.parametrize("recipe_name", ["default", "network", "linear", "paper"])
def test_gpu_model_is_as_accurate_and_gives_the_same_scores_on_the_cpu(synthetic_dataset, recipe_name):
    cpu_correlation = train_model(synthetic_dataset, "cpu", adfit.Recipe(recipe_name, epochs=12, device="cpu"))
    gpu_correlation = train_model(synthetic_dataset, "gpu", adfit.Recipe(recipe_name, epochs=12, device=GPU_DEVICE))
    assert gpu_correlation > cpu_correlation - 0.1
    cpu_predictions = adfit.predict("gpu", synthetic_dataset.table_path, cache=synthetic_dataset.cache_directory).table
    np.testing.assert_allclose(cpu_predictions.willingness, pd.read_csv("gpu/predictions.csv").willingness, atol=2e-3)


@pytest.mark.parametrize("use_sgd", [False, True])
def test_gpu_steps_match_cpu_steps_with_varying_batch_size_and_learning_rate(use_sgd, monkeypatch):
    monkeypatch.setattr(layers, "DROPOUT", 0.0)  # the devices' generators would give different masks
    batch_sizes = [17, 17, 16, 16, 17, 16, 17, 16]
    expected = run_training_steps("cpu", batch_sizes, use_sgd)
    last_step_change = (run_training_steps("cpu", batch_sizes[:-1], use_sgd) - expected).norm()
    assert (run_training_steps(GPU_DEVICE, batch_sizes, use_sgd) - expected).norm() < 0.1 * last_step_change


def test_gpu_training_is_deterministic(synthetic_dataset):
    for output_directory in ("first", "second"):
        train_model(synthetic_dataset, output_directory, adfit.Recipe("network", epochs=3, device=GPU_DEVICE))
    assert Path("first/predictions.csv").read_bytes() == Path("second/predictions.csv").read_bytes()

"""Evaluates a SoundNet trunk by linear probe: a logistic regression on its pooled output."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adfeat.encoders.networks.soundnet import HOP_LENGTH, SoundNet
from adfeat.pretraining.audio_dataset import AudioDataset
from adfeat.pretraining.features import pool_statistics
from adfeat.pretraining.result import ProbeResult

_RANDOM_TRUNK_COUNT = 5  # the accuracy of a single random trunk varies by several percentage points
_MAX_SOLVER_ITERATIONS = 1000
_MIN_WAVEFORM_SAMPLES = 2 * HOP_LENGTH  # a standard deviation requires two time steps


def evaluate_trunk(network: SoundNet, dataset: AudioDataset, holdout_mask: np.ndarray) -> ProbeResult:
    """Compare the trunk of `network` with random trunks, which are initialized from torch's global generator."""
    device = next(network.parameters()).device
    random_accuracies = [
        run_linear_probe(SoundNet().to(device), dataset, holdout_mask) for _ in range(_RANDOM_TRUNK_COUNT)
    ]
    return ProbeResult(
        trained=run_linear_probe(network, dataset, holdout_mask),
        random=float(np.mean(random_accuracies)),
        sounds=int(holdout_mask.sum()),
    )


def run_linear_probe(network: SoundNet, dataset: AudioDataset, holdout_mask: np.ndarray) -> float:
    """Fit an L2-regularized classifier on the files outside `holdout_mask`, and return its accuracy on those inside."""
    features = _extract_pooled_features(network, dataset.waveforms)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=_MAX_SOLVER_ITERATIONS))
    classifier.fit(features[~holdout_mask], dataset.class_indices[~holdout_mask])
    return float(classifier.score(features[holdout_mask], dataset.class_indices[holdout_mask]))


@torch.no_grad()
def _extract_pooled_features(network: SoundNet, waveforms: list[np.ndarray]) -> np.ndarray:
    """Return one row of pooled trunk statistics per waveform. Puts `network` in evaluation mode."""
    device = next(network.parameters()).device
    network.eval()
    rows = []
    for waveform in waveforms:
        padded_waveform = np.pad(waveform, (0, max(0, _MIN_WAVEFORM_SAMPLES - len(waveform))))
        batch = torch.from_numpy(padded_waveform).to(device, torch.float32)[None]
        rows.append(pool_statistics(network.forward_trunk(batch)).cpu())
    return torch.cat(rows).numpy()

"""Trains SoundNet-5 on labeled audio."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from adfeat.encoders.device import Runtime
from adfeat.encoders.networks.soundnet import TAIL_CHANNELS, TRUNK_CHANNELS, FusedConvPool, SoundNet
from adfeat.pretraining.audio_dataset import AudioDataset
from adfeat.pretraining.augmentation import apply_mixup, sample_crop
from adfeat.pretraining.features import (
    MEL_BAND_COUNT,
    POOLED_STATISTIC_COUNT,
    build_bandpass_filters,
    compute_log_mel_spectrogram,
    pool_statistics,
)
from adfeat.progress import Progress
from adfeat.system import configure_allocator

_BATCH_SIZE = 32
_MAX_LEARNING_RATE = 3e-3
_WARMUP_FRACTION = 0.1
_WEIGHT_DECAY = 0.02
_DROPOUT_PROBABILITY = 0.3
_MIN_FIRST_NORM_SCALE = 0.01


class _PretrainingModel(nn.Module):
    """SoundNet with three heads: a classifier on the tail, and a classifier and a spectrogram regressor on the trunk.

    Trained on a few hundred labels alone, a trunk keeps only what separates their classes. The spectrogram target
    makes it keep pitch and timbre too, which distinguish the music and speech of ads.

    The first convolution is a fixed filter bank: training would barely change it, and would take two thirds of a step.
    """

    def __init__(self, network: SoundNet, class_count: int, runtime: Runtime) -> None:
        super().__init__()
        pooled_size = POOLED_STATISTIC_COUNT * TRUNK_CHANNELS
        self.network = network
        self.classifier = nn.Sequential(nn.Dropout(_DROPOUT_PROBABILITY), nn.Linear(TAIL_CHANNELS, class_count))
        self.spectrogram_regressor = nn.Linear(TRUNK_CHANNELS, MEL_BAND_COUNT)
        self.auxiliary_classifier = nn.Sequential(
            nn.BatchNorm1d(pooled_size), nn.Dropout(_DROPOUT_PROBABILITY), nn.Linear(pooled_size, class_count)
        )
        self._runtime = runtime
        self._first_norm = network.get_submodule("trunk.0.norm")
        self._first_conv_pool = FusedConvPool(_freeze_first_convolution(network).to(runtime.dtype))

    def compute_loss(self, waveforms: Tensor, class_targets: Tensor) -> Tensor:
        """Return the sum of the heads' losses, for `waveforms` (batch, samples) and probabilities (batch, classes)."""
        pooled = torch.stack([self._first_conv_pool(waveform) for waveform in waveforms])
        pooled = pooled[:, None].permute(0, 3, 1, 2)  # (batch, channels, 1, time)
        with self._runtime.autocast():
            # Batch norm is applied after max pooling here, where it has an eighth of the input.
            first_layer_output = self._first_norm(pooled.float()).relu().squeeze(2)
            trunk_output = self.network.trunk[1:](first_layer_output)
            logits = self.classifier(self.network.tail(trunk_output))
            predicted_spectrogram = self.spectrogram_regressor(trunk_output.transpose(1, 2))
        auxiliary_logits = self.auxiliary_classifier(pool_statistics(trunk_output.float()))
        classification_loss = F.cross_entropy(logits.float(), class_targets)
        auxiliary_loss = F.cross_entropy(auxiliary_logits, class_targets)
        spectrogram_loss = F.mse_loss(predicted_spectrogram.float(), compute_log_mel_spectrogram(waveforms))
        return classification_loss + auxiliary_loss + spectrogram_loss

    def clamp_first_norm_scale(self) -> None:
        """Keep the first batch norm's scale positive, which is the condition for it to commute with max pooling."""
        self._first_norm.get_parameter("weight").data.clamp_(min=_MIN_FIRST_NORM_SCALE)


def _freeze_first_convolution(network: SoundNet) -> Tensor:
    """Set the first convolution's weight to band-pass filters, exclude it from training, and return it."""
    weight = network.get_parameter("trunk.0.conv.weight").requires_grad_(False)
    filters = build_bandpass_filters(filter_count=len(weight), kernel_size=weight.shape[-1])
    return weight.copy_(filters.view_as(weight))


def train_soundnet(
    dataset: AudioDataset, training_mask: np.ndarray, step_count: int, seed: int, runtime: Runtime, progress: Progress
) -> SoundNet:
    """Return a new network, trained on the files under `training_mask`. Seeds torch's global generator."""
    configure_allocator()
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = SoundNet().to(runtime.device)
    model = _PretrainingModel(network, dataset.class_count, runtime).to(runtime.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _MAX_LEARNING_RATE, total_steps=step_count + 1, pct_start=_WARMUP_FRACTION
    )
    training_indices = np.flatnonzero(training_mask)
    progress.start("steps", step_count)
    for _ in range(step_count):
        waveforms, class_targets = _sample_batch(dataset, training_indices, rng, runtime)
        loss = model.compute_loss(waveforms, class_targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        model.clamp_first_norm_scale()
        progress.advance()
    return network


def _sample_batch(
    dataset: AudioDataset, training_indices: np.ndarray, rng: np.random.Generator, runtime: Runtime
) -> tuple[Tensor, Tensor]:
    """Return augmented waveforms (batch, samples) and class probabilities (batch, classes) on the device."""
    batch_indices = rng.choice(training_indices, _BATCH_SIZE)
    crops = [sample_crop(dataset.waveforms[index], rng)[None] for index in batch_indices]
    class_targets = F.one_hot(torch.from_numpy(dataset.class_indices[batch_indices]), dataset.class_count)
    return apply_mixup(runtime.upload_concatenated(crops), class_targets.to(runtime.device, torch.float32))

"""Data augmentation for pretraining: random crops and mixup."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from adfeat.encoders.networks.soundnet import HOP_LENGTH

_CROP_SAMPLES = 16 * HOP_LENGTH  # 1.5 s
_INTERPOLATION_MARGIN_SAMPLES = 2
_LOG_SPEED_RANGE = (-0.2, 0.2)
_LOG10_GAIN_RANGE = (-0.5, 0.3)
_CROP_CANDIDATE_COUNT = 3
_SILENCE_THRESHOLD = 0.004  # amplitude, as a fraction of full scale
_SILENCE_CHECK_STRIDE = 64  # samples
_MIXUP_WEIGHT_SCALE = 1.5  # weights are clamped to 1, so a third of the examples stay unmixed


def sample_crop(waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return _CROP_SAMPLES float32 samples from `waveform`, at a random offset, speed, gain and polarity."""
    speed = np.exp(rng.uniform(*_LOG_SPEED_RANGE))
    segment_length = int(_CROP_SAMPLES * speed) + _INTERPOLATION_MARGIN_SAMPLES
    segment = torch.from_numpy(_sample_segment(waveform, segment_length, rng)).float()
    polarity = rng.choice([-1, 1])
    gain = 10 ** rng.uniform(*_LOG10_GAIN_RANGE)
    resampled = F.interpolate(segment[None, None], _CROP_SAMPLES, mode="linear")[0, 0]
    return resampled.mul(polarity * gain).numpy()


def _sample_segment(waveform: np.ndarray, segment_length: int, rng: np.random.Generator) -> np.ndarray:
    """Return the least silent of several random segments, because many files are mostly silence."""
    waveform = np.pad(waveform, (0, max(0, segment_length - len(waveform))))
    offsets = rng.integers(len(waveform) - segment_length + 1, size=_CROP_CANDIDATE_COUNT)
    candidates = [waveform[offset : offset + segment_length] for offset in offsets]
    return max(candidates, key=_count_audible_samples)


def _count_audible_samples(segment: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(segment[::_SILENCE_CHECK_STRIDE]) > _SILENCE_THRESHOLD))


def apply_mixup(waveforms: Tensor, class_targets: Tensor) -> tuple[Tensor, Tensor]:
    """Blend each example's waveform and class target with those of the previous example, by one random weight."""
    weights = torch.rand(len(waveforms), 1, device=waveforms.device).mul(_MIXUP_WEIGHT_SCALE).clamp(max=1)
    mixed_waveforms = weights * waveforms + (1 - weights) * waveforms.roll(1, dims=0)
    mixed_targets = weights * class_targets + (1 - weights) * class_targets.roll(1, dims=0)
    return mixed_waveforms, mixed_targets

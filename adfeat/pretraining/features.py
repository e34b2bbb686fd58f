"""Fixed transforms for pretraining: the first layer's filter bank, the mel spectrogram and statistics pooling."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from adfeat.encoders.networks.soundnet import HOP_LENGTH
from adfeat.media.clip import SAMPLE_RATE

MEL_BAND_COUNT = 48
POOLED_STATISTIC_COUNT = 3  # mean, standard deviation and maximum

_MEL_BREAK_FREQUENCY_HZ = 700
_FILTER_BANK_RANGE_HZ = (100, 16_000)
_FILTER_L2_NORM = 3
_SPECTROGRAM_RANGE_HZ = (0, 18_000)
_FFT_SIZE = 1024  # samples
_LOG_COMPRESSION_GAIN = 10
# These keep the gradient of the square root finite at zero.
_VARIANCE_EPSILON = 1e-8
_COMPRESSION_EPSILON = 1e-4


def build_bandpass_filters(filter_count: int, kernel_size: int) -> Tensor:
    """Return Hann-windowed cosines at mel-spaced frequencies, with shape (filter_count, kernel_size)."""
    frequencies = _compute_mel_frequencies(*_FILTER_BANK_RANGE_HZ, filter_count)
    sample_offsets = torch.arange(kernel_size) - kernel_size / 2
    cycles = frequencies[:, None] / SAMPLE_RATE * sample_offsets
    return _FILTER_L2_NORM * F.normalize(torch.cos(2 * torch.pi * cycles) * torch.hann_window(kernel_size))


def compute_log_mel_spectrogram(waveforms: Tensor) -> Tensor:
    """(batch, samples) -> (batch, samples / HOP_LENGTH, MEL_BAND_COUNT): one spectrum per time step of the trunk."""
    windows = waveforms.unflatten(1, (-1, HOP_LENGTH // _FFT_SIZE, _FFT_SIZE))
    power = torch.fft.rfft(windows * torch.hann_window(_FFT_SIZE).to(waveforms)).abs() ** 2
    mel_power = power.mean(2) @ _build_mel_filters().T.to(waveforms)
    return torch.log1p(_LOG_COMPRESSION_GAIN * mel_power.sqrt())


def _build_mel_filters() -> Tensor:
    """Return triangular filters with shape (MEL_BAND_COUNT, FFT bins)."""
    edges = _compute_mel_frequencies(*_SPECTROGRAM_RANGE_HZ, MEL_BAND_COUNT + 2)[:, None]
    lower_edges = edges[:-2]
    centers = edges[1:-1]
    upper_edges = edges[2:]
    bin_frequencies = torch.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    rising_slopes = (bin_frequencies - lower_edges) / (centers - lower_edges)
    falling_slopes = (upper_edges - bin_frequencies) / (upper_edges - centers)
    return torch.minimum(rising_slopes, falling_slopes).clamp(min=0)


def _compute_mel_frequencies(min_hz: float, max_hz: float, frequency_count: int) -> Tensor:
    """Return frequencies in Hz that are evenly spaced on the mel scale."""
    min_mel = np.log1p(min_hz / _MEL_BREAK_FREQUENCY_HZ)
    max_mel = np.log1p(max_hz / _MEL_BREAK_FREQUENCY_HZ)
    return _MEL_BREAK_FREQUENCY_HZ * torch.linspace(min_mel, max_mel, frequency_count).expm1()


def pool_statistics(trunk_output: Tensor) -> Tensor:
    """(batch, channels, time) -> (batch, 3 × channels): square roots of each channel's mean, std and maximum."""
    means = trunk_output.mean(2)
    stds = (trunk_output.var(2) + _VARIANCE_EPSILON).sqrt()
    maximums = trunk_output.amax(2)
    return (torch.cat([means, stds, maximums], dim=1) + _COMPRESSION_EPSILON).sqrt()

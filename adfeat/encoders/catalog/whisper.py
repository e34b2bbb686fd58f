"""Whisper's encoder, over consecutive windows of 30 s. The last window is padded."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.model_files import find_missing_weights
from adfeat.encoders.spec import EncoderSpec

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from adfeat.encoders.device import Runtime

WHISPER_SAMPLE_RATE = 16_000  # Hz
STEP_COUNT = 30
_SAMPLES_PER_STATE = 320
_GPU_BATCH_SIZE = 32  # windows
# Whisper's normalization of the spectrogram, in log10 units
_MIN_POWER = 1e-10
_DYNAMIC_RANGE = 8
_LOG_MEL_SCALE = 4


class WhisperEncoder:
    def __init__(self, directory: Path, runtime: Runtime) -> None:
        import torch
        from transformers import WhisperFeatureExtractor

        from adfeat.encoders.batching import AdaptiveBatcher
        from adfeat.encoders.pretrained import load_model

        self._runtime = runtime
        self._model = load_model("WhisperModel", directory, runtime).encoder
        self._settings = WhisperFeatureExtractor(feature_size=self._model.config.num_mel_bins)
        self._mel_filters = torch.from_numpy(self._settings.mel_filters).T.to(runtime.device, torch.float32)
        self._hann_window = torch.hann_window(self._settings.n_fft, device=runtime.device)
        self._batcher = AdaptiveBatcher(_GPU_BATCH_SIZE if runtime.on_gpu else 1)

    def __call__(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        from adfeat.encoders.batching import pool_extents

        window_length = self._settings.n_samples
        padded_lengths = [len(waveform) + -len(waveform) % window_length for waveform in waveforms]
        windows = self._runtime.upload_concatenated(waveforms, padded_lengths).view(-1, window_length)
        hidden_states = self._batcher.run_batches(lambda batch: self._encode_windows(windows[batch]), len(windows))
        offsets = [offset // _SAMPLES_PER_STATE for offset in (0, *accumulate(padded_lengths[:-1]))]
        lengths = [  # the last window contributes at least one state
            max(len(waveform), padded_length - window_length + _SAMPLES_PER_STATE) // _SAMPLES_PER_STATE
            for waveform, padded_length in zip(waveforms, padded_lengths)
        ]
        features = pool_extents(hidden_states.flatten(0, 1), offsets, lengths, STEP_COUNT)
        return list(self._runtime.download_features(features))

    def _encode_windows(self, windows: Tensor) -> Tensor:
        """The log-mel spectrogram is computed here because WhisperFeatureExtractor takes and returns host memory."""
        settings = self._settings
        spectra = windows.stft(settings.n_fft, settings.hop_length, window=self._hann_window, return_complex=True)
        log_mel = (self._mel_filters @ spectra[..., :-1].abs().square()).clamp(min=_MIN_POWER).log10()
        log_mel = log_mel.maximum(log_mel.amax((1, 2), keepdim=True) - _DYNAMIC_RANGE)
        normalized = (log_mel + _LOG_MEL_SCALE) / _LOG_MEL_SCALE
        return self._model(normalized.to(self._runtime.dtype)).last_hidden_state


SPEC = EncoderSpec(
    name="whisper",
    modality="audio",
    weights={"whisper": "openai/whisper-tiny"},
    weights_description="Whisper",
    accepts=lambda _, config: config.get("model_type") == "whisper",
    preprocessing_version=1,
    output_shape=(None, STEP_COUNT),
    pooling="mean_std",
    sample_rate=WHISPER_SAMPLE_RATE,
    load=WhisperEncoder,
    find_missing_files=find_missing_weights,
)

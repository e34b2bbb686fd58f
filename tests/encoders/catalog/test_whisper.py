import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

from adfeat.encoders.hub import download_snapshot
from tests.encoders.helpers import assert_features_close, load_encoder
from tests.simulated_gpu import SimulatedGpu

HUB_NAME = "openai/whisper-tiny"
SAMPLE_RATE = 16_000  # Hz
WINDOW_SAMPLES = 30 * SAMPLE_RATE
SAMPLES_PER_STATE = 320
STEP_COUNT = 30

pytestmark = pytest.mark.hub(HUB_NAME)


@torch.no_grad()
def encode_with_transformers(model, waveform):
    feature_extractor = transformers.WhisperFeatureExtractor()
    hidden_states = []
    for start in range(0, len(waveform), WINDOW_SAMPLES):
        window = waveform[start : start + WINDOW_SAMPLES]
        spectrogram = feature_extractor(window, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        state_count = max(1, len(window) // SAMPLES_PER_STATE)
        hidden_states.append(model.encoder(spectrogram).last_hidden_state[0, :state_count])
    return F.adaptive_avg_pool1d(torch.cat(hidden_states).T, STEP_COUNT)


def test_batch_equals_transformers_one_window_at_a_time():
    model = transformers.WhisperModel.from_pretrained(download_snapshot(HUB_NAME))
    rng = np.random.default_rng(0)
    lengths = [100, WINDOW_SAMPLES + 100, WINDOW_SAMPLES // 2]
    waveforms = [rng.normal(0, 0.05, length).astype(np.float32) for length in lengths]
    for waveform, actual in zip(waveforms, load_encoder("audio", "whisper", SimulatedGpu())(waveforms), strict=True):
        assert_features_close(actual, encode_with_transformers(model, waveform), atol=5e-3)


def test_audio_in_the_second_window_changes_only_the_later_steps():
    """Of 30 steps over 40 s, the first 22 are in the first window, and the last 6 cover the tone from 32 s."""
    silence = np.zeros(40 * SAMPLE_RATE, np.float32)
    late_tone = silence.copy()
    late_tone[32 * SAMPLE_RATE :] = np.sin(np.arange(8 * SAMPLE_RATE) * 0.2) / 3
    silence_features, tone_features = load_encoder("audio", "whisper")([silence, late_tone])
    assert tone_features.shape == (384, STEP_COUNT)
    changed_step_mask = (silence_features != tone_features).any(axis=0)
    assert not changed_step_mask[:22].any()
    assert changed_step_mask[24:].all()

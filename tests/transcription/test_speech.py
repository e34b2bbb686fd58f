"""Whisper's decisions on synthetic speech, music and noise."""

import shutil

import numpy as np
import pytest
from scipy.signal import resample_poly

from adfeat.media.clip import SAMPLE_RATE
from adfeat.transcription.speech import SpeechRecognizer
from adfeat.transcription.speech_model import download_speech_model
from bench.synthetic_speech import synthesize_music, synthesize_speech
from tests.simulated_gpu import CPU_FP32
from tests.transcription.test_transcribe import WHISPER_MODEL, require_dependency

WHISPER_SAMPLE_RATE = 16_000  # Hz

pytestmark = pytest.mark.hub(WHISPER_MODEL)


def transcribe_waveform(waveform, language=None):
    recognizer = SpeechRecognizer(download_speech_model(WHISPER_MODEL, language), language, CPU_FP32)
    return recognizer.transcribe_waveform(waveform.astype(np.float32))


def test_quiet_tagline_after_music_is_kept():
    """Its no-speech probability is 0.65, above Whisper's threshold of 0.6."""
    require_dependency(shutil.which("espeak-ng"), "espeak-ng")
    waveform = np.concatenate([synthesize_music(seed=0), 0.016 * synthesize_speech("Because you are worth it.")])
    assert "you are worth it" in transcribe_waveform(resample_poly(waveform, WHISPER_SAMPLE_RATE, SAMPLE_RATE))


def test_confident_stock_phrase_on_noise_is_dropped():
    """Whisper decodes this as "ご視聴ありがとうございました", with a mean log probability of -0.63."""
    noise = np.random.default_rng(0).normal(0, 0.001, 10 * WHISPER_SAMPLE_RATE)
    assert transcribe_waveform(noise, "ja") == ""

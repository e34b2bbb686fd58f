"""The programme of a file without video: what remains without leading and trailing line-up tone and silence."""

import numpy as np

from adfeat.media.clip import SAMPLE_RATE
from adfeat.media.programme.audio_events import (
    WINDOW_SAMPLES,
    WINDOW_SECONDS,
    AudioAnalysis,
    AudioEvent,
    is_same_frequency,
    may_start_with_leader,
)

_LINE_UP_FREQUENCIES_HZ = (400, 440, 1000)
_MIN_TONE_SECONDS = 2
_MIN_GAP_SECONDS = 0.3  # a shorter silence is an interruption of the tone
_MIN_PROGRAMME_SECONDS = 1
_MIN_ONSET_POWER_RATIO = 4  # of the silence threshold; noise below that threshold rarely has such a sample


def measure_leader_and_tail(waveform: np.ndarray) -> tuple[float, float]:
    """Return the seconds before and after the programme, or zeros if too little would remain."""
    leader_seconds = _measure_leader_seconds(waveform)
    tail_seconds = _measure_leader_seconds(waveform[::-1])
    if len(waveform) / SAMPLE_RATE - leader_seconds - tail_seconds < _MIN_PROGRAMME_SECONDS:
        return 0.0, 0.0
    return leader_seconds, tail_seconds


def _measure_leader_seconds(waveform: np.ndarray) -> float:
    if not may_start_with_leader(waveform, WINDOW_SECONDS):
        return 0.0
    audio = AudioAnalysis(waveform)
    events = (event for event in audio.find_events(_MIN_GAP_SECONDS) if not _is_line_up_tone(audio, event))
    first_event = next(events, None)
    if first_event is None or first_event.start == 0:
        return 0.0
    # The onset is located to the sample, so that it does not depend on the length of the leader.
    offset = round(first_event.start * SAMPLE_RATE) - WINDOW_SAMPLES
    samples = waveform[offset : offset + 2 * WINDOW_SAMPLES]
    onset_mask = (samples - samples[:WINDOW_SAMPLES].mean()) ** 2 > _MIN_ONSET_POWER_RATIO * audio.silence_power
    return (offset + int(onset_mask.argmax())) / SAMPLE_RATE


def _is_line_up_tone(audio: AudioAnalysis, event: AudioEvent) -> bool:
    if event.duration < _MIN_TONE_SECONDS:
        return False
    frequency = audio.measure_tone_frequency(event.start, event.end)
    has_line_up_frequency = any(is_same_frequency(frequency, expected) for expected in _LINE_UP_FREQUENCIES_HZ)
    # Programme audio that directly follows a long tone is a small part of the same event.
    final_frequency = audio.measure_tone_frequency(event.end - _MIN_TONE_SECONDS, event.end)
    return has_line_up_frequency and is_same_frequency(frequency, final_frequency)

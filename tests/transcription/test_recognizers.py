import numpy as np
import pytest

from adfeat.transcription.captions import deduplicate_captions
from adfeat.transcription.speech import filter_transcript, split_at_pauses

SAMPLE_RATE = 16_000  # Hz


def test_duplicate_captions_are_reduced_to_the_longest_detection():
    detections = [("Half price", 0.9), ("Half price today!", 0.9), ("Half prlce today", 0.8)]

    assert deduplicate_captions(detections) == ["Half price today!"]


def test_captions_with_different_numbers_are_distinct():
    assert deduplicate_captions([("Only $19", 1), ("Only $29", 1)]) == ["Only $19", "Only $29"]


def test_single_character_caption_is_dropped_only_if_ascii():
    assert deduplicate_captions([("X", 0.9), ("春", 0.9)]) == ["春"]


def test_long_waveform_is_split_at_a_pause():
    waveform = np.ones(40 * SAMPLE_RATE)
    pause_start = 27 * SAMPLE_RATE
    waveform[pause_start : pause_start + SAMPLE_RATE // 10] = 0

    chunk_seconds = [len(chunk) / SAMPLE_RATE for chunk in split_at_pauses(waveform)]

    assert chunk_seconds == [27.05, 12.95]


@pytest.mark.parametrize(
    ("raw_text", "mean_logprob", "expected"),
    [
        pytest.param(" [Music] Buy now. ♪", -0.3, "Buy now.", id="sound annotations"),
        pytest.param("Buy now.", -1.0, "", id="low log probability"),
        pytest.param("Buy now. " * 20, -0.1, "", id="repetition loop"),
        pytest.param("(applause) ...", -0.1, "", id="only punctuation"),
    ],
)
def test_hallucinated_text_is_removed(raw_text, mean_logprob, expected):
    assert filter_transcript(raw_text, mean_logprob) == expected

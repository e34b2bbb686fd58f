"""Loudness by ITU-R BS.1770, and its normalization."""

import av
import numpy as np
import pytest
import soundfile
from av.filter import Graph

from adfeat.media.clip import SAMPLE_RATE
from adfeat.media.programme.loudness import measure_loudness
from tests.media.timecoded import decode_file

TIMES = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIMES))


def synthesize_sine(frequency_hz, amplitude=0.1):
    return amplitude * np.sin(2 * np.pi * frequency_hz * TIMES)


def measure_with_ebur128(waveform):
    graph = Graph()
    source = graph.add_abuffer(format="flt", sample_rate=SAMPLE_RATE, layout="mono")
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(waveform[np.newaxis], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    graph.push(frame)
    output_frames = [graph.pull() for _ in range(len(waveform) * 10 // SAMPLE_RATE)]  # one for each 100 ms
    return float(output_frames[-1].metadata["lavfi.r128.I"])


WAVEFORMS = {
    **{f"{frequency} Hz": synthesize_sine(frequency) for frequency in (25, 100, 997, 4410, 11_025)},
    "noise": NOISE,
    "relative gate": NOISE * np.where(TIMES < 1.5, 1, 0.1),
    "absolute gate": NOISE * np.where(TIMES < 1.5, 0.004, 0.0018),
}


@pytest.mark.parametrize("name", WAVEFORMS)
def test_loudness_equals_that_of_ffmpeg(name):
    waveform = WAVEFORMS[name].astype(np.float32)
    assert measure_loudness(waveform) == pytest.approx(measure_with_ebur128(waveform), abs=0.1)


@pytest.mark.parametrize("sample_rate", [16_000, SAMPLE_RATE])
@pytest.mark.parametrize(
    ("amplitude", "expected_amplitude"),
    [(0.9, 0.1), (0.02, 0.1), (0.002, 0.02), (0.0001, 0.0001)],  # a 997 Hz sine of amplitude 0.1 has -23 LUFS
)
def test_gain_reaches_the_target_unless_the_audio_is_nearly_silent(amplitude, expected_amplitude, sample_rate):
    soundfile.write("a.wav", synthesize_sine(997, amplitude), SAMPLE_RATE, "FLOAT")
    clip = decode_file("a.wav", isolate_programme=True, sample_rate=sample_rate)
    assert clip.waveform.std() * np.sqrt(2) == pytest.approx(expected_amplitude, rel=0.01)
    assert clip.adjustments.gain_db == pytest.approx(20 * np.log10(expected_amplitude / amplitude), abs=0.1)

"""Classification of audio into silence, pips, line-up tone and programme audio. Waveforms are at SAMPLE_RATE."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adfeat.media.clip import SAMPLE_RATE

WINDOW_SAMPLES = SAMPLE_RATE // 200  # the time resolution
WINDOW_SECONDS = WINDOW_SAMPLES / SAMPLE_RATE
_MAX_SILENCE_POWER = 10 ** (-50 / 10)  # -50 dBFS
_MIN_SILENCE_POWER = 10 ** (-60 / 10)  # the lowest threshold, for a quiet recording
_MAX_SILENCE_RATIO = 10 ** (-20 / 10)  # of the power at _LOUD_QUANTILE
_LOUD_QUANTILE = 0.95
_NOISE_FLOOR_QUANTILE = 0.05
_NOISE_FLOOR_MARGIN_RATIO = 10 ** (6 / 10)

_SPECTRUM_SAMPLES = 2048
_SPECTRUM_WINDOW = np.hanning(_SPECTRUM_SAMPLES).astype(np.float32)
_BIN_WIDTH_HZ = SAMPLE_RATE / _SPECTRUM_SAMPLES
_TONE_BIN_COUNT = 8  # two sinusoids, because the channels of a line-up signal may differ
_MIN_TONE_PURITY = 0.98  # the fraction of a spectrum's power that is in its strongest _TONE_BIN_COUNT bins
_MIN_TONE_FREQUENCY_HZ = 250  # below it, the bass of music may be as pure as a tone
_MAX_NON_TONE_FRACTION = 0.3  # of line-up audio, for interruptions and spoken identifications
_MIN_STEADY_FRACTION = 0.85  # of a tone's spectra, at its most frequent peak

_MIN_LINE_UP_SECONDS = 2
_LINE_UP_PROBE_STRIDE = 32  # blocks; about 1.4 s

_MAX_CLICK_SECONDS = 0.015
_MAX_PIP_SECONDS = 0.3
_MIN_SILENCE_AFTER_PIP_SECONDS = 0.4
_MIN_PIP_PURITY = 0.85
_PIP_BANDWIDTH_HZ = 160
_SLATE_PROBE_COUNT = 6
_MIN_SILENT_PROBE_COUNT = 4  # the others may hit a pip


@dataclass(frozen=True)
class AudioEvent:
    """An interval without silence. `start` and `end` are in seconds."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start


class AudioAnalysis:
    """The audio events of a waveform. For the tail of a clip, pass the reversed waveform."""

    def __init__(self, waveform: np.ndarray) -> None:
        self.waveform = waveform

    @cached_property
    def silence_power(self) -> float:
        """The power up to which a window is silent. It is lower for a quiet recording, but above its noise floor."""
        if not len(self._window_powers):
            return _MAX_SILENCE_POWER
        floor_power, loud_power = np.quantile(self._window_powers, [_NOISE_FLOOR_QUANTILE, _LOUD_QUANTILE])
        power = max(loud_power * _MAX_SILENCE_RATIO, floor_power * _NOISE_FLOOR_MARGIN_RATIO)
        return float(np.clip(power, _MIN_SILENCE_POWER, _MAX_SILENCE_POWER))

    def find_events(self, min_gap_seconds: float) -> list[AudioEvent]:
        """Return the intervals that are separated by at least `min_gap_seconds` of silence."""
        audible_times = np.flatnonzero(self._window_powers > self.silence_power) * WINDOW_SECONDS
        gap_indices = np.flatnonzero(np.diff(audible_times) > min_gap_seconds + WINDOW_SECONDS) + 1
        groups = np.split(audible_times, gap_indices) if len(audible_times) else []
        return [AudioEvent(float(times[0]), float(times[-1]) + WINDOW_SECONDS) for times in groups]

    def iterate_pips(self, events: list[AudioEvent]) -> Iterator[AudioEvent]:
        """Yield the events that are a click or a short sinusoid, and are followed by silence."""
        next_starts = [event.start for event in events[1:]] + [len(self.waveform) / SAMPLE_RATE]
        for event, next_start in zip(events, next_starts):
            if event.duration > _MAX_PIP_SECONDS or next_start - event.end < _MIN_SILENCE_AFTER_PIP_SECONDS:
                continue
            if is_click(event) or _is_sinusoid(self.get_samples(event.start, event.end)):
                yield event

    def get_samples(self, start_seconds: float, end_seconds: float) -> np.ndarray:
        return self.waveform[round(start_seconds * SAMPLE_RATE) : round(end_seconds * SAMPLE_RATE)]

    def is_line_up(self, start_seconds: float, end_seconds: float) -> bool:
        """Return whether the interval consists mostly of tone and silence."""
        peak_bins, audible_mask = self._find_tone_peaks(start_seconds, end_seconds)
        steady_mask = (peak_bins[1:] > 0) & (np.abs(np.diff(peak_bins)) <= 1)
        return bool((audible_mask[1:] & ~steady_mask).sum() <= _MAX_NON_TONE_FRACTION * len(steady_mask))

    def measure_tone_frequency(self, start_seconds: float, end_seconds: float) -> float | None:
        """Return the frequency in Hz, within one bin, if the audible part of the interval is one constant tone."""
        peak_bins, audible_mask = self._find_tone_peaks(start_seconds, end_seconds)
        peak_bins = peak_bins[audible_mask]
        tone_bin = np.bincount(peak_bins, minlength=1).argmax()
        if not tone_bin or (np.abs(peak_bins - tone_bin) <= 1).mean() < _MIN_STEADY_FRACTION:
            return None
        return float(tone_bin * _BIN_WIDTH_HZ)

    @cached_property
    def _window_powers(self) -> np.ndarray:
        return _split_blocks(self.waveform, WINDOW_SAMPLES).var(axis=1)

    def _find_tone_peaks(self, start_seconds: float, end_seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `_find_peak_bins` for the interval's blocks, and whether each block is audible."""
        blocks = _split_blocks(self.get_samples(start_seconds, end_seconds), _SPECTRUM_SAMPLES)
        return _find_peak_bins(blocks), blocks.var(axis=1) > self.silence_power


def find_line_up_mask(chunks: Sequence[np.ndarray], sample_rate: int) -> np.ndarray | None:
    """Return whether each sample is line-up tone, or None if the tone is shorter than 2 s or fills the channel."""
    probes = [_split_blocks(chunk, _SPECTRUM_SAMPLES)[::_LINE_UP_PROBE_STRIDE] for chunk in chunks]
    if not probes or not _find_peak_bins(np.concatenate(probes)).any():
        return None
    samples = np.concatenate(chunks)
    tone_mask = _find_peak_bins(_split_blocks(samples, _SPECTRUM_SAMPLES)) > 0
    tone_seconds = tone_mask.sum() * _SPECTRUM_SAMPLES / sample_rate
    if not _MIN_LINE_UP_SECONDS <= tone_seconds <= len(samples) / sample_rate - _MIN_LINE_UP_SECONDS:
        return None
    # The adjacent blocks contain the tone's onset and offset. The appended block covers the remaining samples.
    dilated_mask = np.convolve(np.append(tone_mask, False), np.ones(3), "same") > 0
    return np.repeat(dilated_mask, _SPECTRUM_SAMPLES)[: len(samples)]


def is_click(event: AudioEvent) -> bool:
    return event.duration <= _MAX_CLICK_SECONDS


def is_same_frequency(first_hz: float | None, second_hz: float | None) -> bool:
    return first_hz is not None and second_hz is not None and abs(first_hz - second_hz) <= _BIN_WIDTH_HZ


def may_start_with_leader(waveform: np.ndarray, min_silence_seconds: float) -> bool:
    """Return whether `waveform` starts with silence, a pip or a tone. Only a few thousand samples are read."""
    after_pip = waveform[round(_MAX_PIP_SECONDS * SAMPLE_RATE) :][:_SPECTRUM_SAMPLES]
    if _is_silent(waveform[: round(min_silence_seconds * SAMPLE_RATE)]) or _is_silent(after_pip):
        return True
    blocks = _split_blocks(np.concatenate([waveform[:_SPECTRUM_SAMPLES], after_pip]), _SPECTRUM_SAMPLES)
    return bool(_find_peak_bins(blocks).any())


def may_start_with_slate(waveform: np.ndarray) -> bool:
    """Return whether `waveform` starts with a second that is mostly silent, and is not silent throughout."""
    offsets = range(0, SAMPLE_RATE, SAMPLE_RATE // _SLATE_PROBE_COUNT)
    silent_count = sum(_is_silent(waveform[offset:][:WINDOW_SAMPLES]) for offset in offsets)
    return bool(
        silent_count >= _MIN_SILENT_PROBE_COUNT and len(waveform) and np.ptp(waveform) ** 2 > _MIN_SILENCE_POWER
    )


def _is_silent(samples: np.ndarray) -> bool:
    return not len(samples) or bool(
        samples @ samples - samples.sum() ** 2 / len(samples) <= _MAX_SILENCE_POWER * len(samples)
    )


def _split_blocks(samples: np.ndarray, block_size: int) -> np.ndarray:
    return samples[: len(samples) // block_size * block_size].reshape(-1, block_size)


def _find_peak_bins(blocks: np.ndarray) -> np.ndarray:
    """Return the strongest frequency bin of each block that holds a tone, and 0 for any other block."""
    spectra = np.abs(np.fft.rfft(blocks * _SPECTRUM_WINDOW)) ** 2
    peak_bins = spectra.argmax(axis=1)
    tone_powers = np.partition(spectra, -_TONE_BIN_COUNT)[:, -_TONE_BIN_COUNT:].sum(axis=1)
    pure_mask = tone_powers > _MIN_TONE_PURITY * spectra.sum(axis=1)
    return np.where(pure_mask & (peak_bins * _BIN_WIDTH_HZ >= _MIN_TONE_FREQUENCY_HZ), peak_bins, 0)


def _is_sinusoid(samples: np.ndarray) -> bool:
    spectrum = np.abs(np.fft.rfft(samples)) ** 2
    frequencies = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    peak_frequency = frequencies[spectrum.argmax()]
    peak_power = spectrum[np.abs(frequencies - peak_frequency) <= _PIP_BANDWIDTH_HZ / 2].sum()
    return bool(peak_frequency >= _MIN_TONE_FREQUENCY_HZ and peak_power >= _MIN_PIP_PURITY * spectrum.sum())

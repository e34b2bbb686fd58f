"""The audio of a programme: cut to its span, and normalized in loudness."""

from dataclasses import replace

import numpy as np

from adfeat.media.audio import AudioTrackDecoder, mix_waveform
from adfeat.media.clip import SAMPLE_RATE, DecodedClip, DecodeRequest
from adfeat.media.programme.loudness import get_normalization_gain, measure_loudness
from adfeat.media.programme.span import Seconds
from adfeat.media.timeline import Timeline


class AudioSource:
    """Mixes a file's tracks. Every measurement is made at SAMPLE_RATE, whatever the request's sample rate."""

    def __init__(self, tracks: list[AudioTrackDecoder]) -> None:
        self._tracks = tracks
        self._waveforms: dict[tuple[Seconds, float, int], np.ndarray | None] = {}

    def mix_file(
        self, origin_seconds: Seconds, file_seconds: float, sample_rate: int = SAMPLE_RATE
    ) -> np.ndarray | None:
        """Return the waveform of the whole file, which starts at the timestamp `origin_seconds`."""
        key = origin_seconds, file_seconds, sample_rate
        if key not in self._waveforms:
            self._waveforms[key] = mix_waveform(self._tracks, *key)
        return self._waveforms[key]

    def mix_timeline(self, timeline: Timeline) -> np.ndarray | None:
        return self.mix_file(timeline.start_seconds, float(timeline.file_seconds))

    def add_waveform(self, clip: DecodedClip, origin_seconds: Seconds, request: DecodeRequest) -> DecodedClip:
        """Return `clip` with the waveform of the span in its adjustments, which also gain the loudness and the gain."""
        waveform = self._slice_programme(clip, origin_seconds, request.sample_rate)
        if waveform is None or not request.isolate_programme:
            return replace(clip, waveform=waveform)
        measured_waveform = self._slice_programme(clip, origin_seconds, SAMPLE_RATE)
        assert measured_waveform is not None
        loudness_lufs = measure_loudness(measured_waveform)
        gain_db = get_normalization_gain(loudness_lufs)
        waveform *= np.float32(10 ** (gain_db / 20))
        self._waveforms.clear()  # the gain was applied in place
        adjustments = replace(clip.adjustments, loudness_lufs=loudness_lufs, gain_db=gain_db)
        return replace(clip, waveform=waveform, adjustments=adjustments)

    def _slice_programme(self, clip: DecodedClip, origin_seconds: Seconds, sample_rate: int) -> np.ndarray | None:
        assert clip.adjustments.start is not None
        assert clip.adjustments.file_duration is not None
        waveform = self.mix_file(origin_seconds, clip.adjustments.file_duration, sample_rate)
        if waveform is None:
            return None
        sample_count = max(1, round(clip.duration * sample_rate))
        offset = min(round(clip.adjustments.start * sample_rate), len(waveform) - sample_count)
        return waveform[offset : offset + sample_count]

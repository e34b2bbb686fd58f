"""Decoding audio streams, and mixing them into one mono waveform that is aligned with the video timestamps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from typing import Any

import av
import numpy as np

from adfeat.errors import ClipError
from adfeat.media.audio_layout import STEREO_ORDER, get_downmix_gains, get_labels

_MIN_GAP_SECONDS = 0.1  # a smaller difference is timestamp rounding
_MAX_ERROR_FRACTION = 0.1  # of a stream's packets
_TOLERATED_ERROR_COUNT = 3  # in a stream of any length
_UINT8_MIDPOINT = 128
_PACKET_BATCH_SIZE = 64  # amortizes the cost of each conversion; larger batches are slower
_DECODER_OPTIONS = {
    "aac": {"dual_mono_mode": "main"},  # a bilingual ISDB broadcast has one language in each channel
    "dolby_e": {"err_detect": "explode"},  # otherwise an invalid channel is decoded as silence
    "s302m": {"non_pcm_mode": "copy"},  # SMPTE 337 bursts are handled as in any other PCM stream
}


@dataclass
class AudioSegment:
    """Consecutive samples with one sample rate, sample format and channel layout."""

    start_seconds: float
    sample_rate: int
    format_name: str
    layout: av.AudioLayout
    is_lossless: bool
    labels: list[str] = field(init=False)  # of the rows of `channel_chunks`
    fifo: av.AudioFifo = field(default_factory=av.AudioFifo)
    channel_chunks: list[np.ndarray] = field(default_factory=list)  # (channels, samples) float32, until `downmix`
    chunks: list[np.ndarray] = field(default_factory=list)  # mono float32, after `downmix`
    _surround_gains: np.ndarray | None = None

    def __post_init__(self) -> None:
        """Compressed surround sound is one mix with reliable labels, so it is stored as mono to save memory."""
        self.labels = get_labels(self.layout)
        if not self.is_lossless and set(self.labels) > set(STEREO_ORDER):
            self._surround_gains = np.array(get_downmix_gains(self.labels), np.float32)
            self.labels = ["FC"]

    def convert_buffered_samples(self) -> None:
        """Move the samples in `fifo` to `channel_chunks`, with a full scale of 1."""
        frame = self.fifo.read()
        if frame is None:
            return
        samples = frame.to_ndarray()
        channels = samples if frame.format.is_planar else samples.reshape(-1, self.layout.nb_channels).T
        channels = channels.astype(np.float32, copy=False)
        if samples.dtype.kind == "u":
            channels = channels / _UINT8_MIDPOINT - 1
        elif samples.dtype.kind == "i":
            channels *= 2.0 ** (1 - 8 * samples.itemsize)
        if self._surround_gains is not None:
            channels = (self._surround_gains @ channels)[np.newaxis]
        self.channel_chunks.append(channels)

    def downmix_channels(self, gains: Sequence[float]) -> None:
        """Replace `channel_chunks` with `chunks`, their sum weighted by one of `gains` for each channel."""
        gain_vector = np.array(gains, np.float32)
        while self.channel_chunks:
            channels = self.channel_chunks.pop(0)
            self.chunks.append(channels[0] * gain_vector[0] if len(gains) == 1 else gain_vector @ channels)


class AudioTrackDecoder:
    """Decodes the packets of one audio track into segments."""

    def __init__(self, send_heartbeat: Callable[[], None]) -> None:
        self.segments: list[AudioSegment] = []
        self.end_seconds = 0.0
        self._send_heartbeat = send_heartbeat
        self._packet_count = 0
        self._error_count = 0

    def decode_packets(self, codec: av.AudioCodecContext, packets: list[Any]) -> None:
        """Append the samples of `packets` to `segments`, and drain `codec`. The list is emptied to free its memory."""
        codec.options = dict(_DECODER_OPTIONS.get(codec.codec.canonical_name, {}))
        time_base = float(packets[0].time_base)
        packets.append(None)
        self._packet_count += len(packets)
        while packets:
            self._send_heartbeat()
            frames = []
            for packet in packets[:_PACKET_BATCH_SIZE]:
                try:
                    frames += codec.decode(packet)
                except av.FFmpegError:
                    self._error_count += 1
            del packets[:_PACKET_BATCH_SIZE]
            self._append_frames(frames, time_base, codec.codec.lossless)
        if codec.is_open:
            codec.flush_buffers()  # a drained decoder accepts no more packets

    @property
    def has_too_many_errors(self) -> bool:
        return self._error_count > max(_TOLERATED_ERROR_COUNT, _MAX_ERROR_FRACTION * self._packet_count)

    def check_error_count(self) -> None:
        """Raise ClipError if more than _MAX_ERROR_FRACTION of the packets could not be decoded."""
        if self.has_too_many_errors:
            raise ClipError(f"{self._error_count / self._packet_count:.0%} of its audio cannot be decoded")

    def _append_frames(self, frames: list[av.AudioFrame], time_base: float, is_lossless: bool) -> None:
        segment = self.segments[-1] if self.segments else None
        for frame in frames:
            pts = frame.pts
            start_seconds = self.end_seconds if pts is None else pts * time_base
            if (
                segment is None
                or abs(start_seconds - self.end_seconds) > _MIN_GAP_SECONDS
                or frame.layout != segment.layout
                or frame.sample_rate != segment.sample_rate
                or frame.format.name != segment.format_name
            ):
                if segment:
                    segment.convert_buffered_samples()
                segment = AudioSegment(start_seconds, frame.sample_rate, frame.format.name, frame.layout, is_lossless)
                self.segments.append(segment)
                self.end_seconds = start_seconds
            self.end_seconds += frame.samples / segment.sample_rate
            frame.pts = None  # AudioFifo rejects rounded timestamps
            segment.fifo.write(frame)
        if segment:
            segment.convert_buffered_samples()


def mix_waveform(
    tracks: list[AudioTrackDecoder], start_seconds: Fraction | float, duration_seconds: float, sample_rate: int
) -> np.ndarray | None:
    """Return the sum of downmixed `tracks` as float32 samples, with silence in any gap, or None if they have none."""
    segments = list(chain.from_iterable(track.segments for track in tracks))
    if not segments:
        return None
    waveform = np.zeros(max(1, round(duration_seconds * sample_rate)), np.float32)
    for segment in segments:
        offset = round((segment.start_seconds - start_seconds) * sample_rate)
        for chunk in _resample_segment(segment, sample_rate):
            overlap = chunk[max(0, -offset) : max(0, len(waveform) - offset)]
            waveform[max(0, offset) : max(0, offset) + len(overlap)] += overlap
            offset += len(chunk)
    if not np.isfinite(waveform).all():
        raise ClipError("its audio has NaN or infinite samples")
    return waveform


def _resample_segment(segment: AudioSegment, sample_rate: int) -> list[np.ndarray]:
    if segment.sample_rate == sample_rate:
        return segment.chunks
    frame = av.AudioFrame.from_ndarray(np.concatenate(segment.chunks, dtype=np.float32)[None], "flt", "mono")
    frame.sample_rate = segment.sample_rate
    resampler = av.AudioResampler("flt", "mono", sample_rate)
    output_frames = resampler.resample(frame) + resampler.resample(None)
    return [output_frame.to_ndarray()[0] for output_frame in output_frames]

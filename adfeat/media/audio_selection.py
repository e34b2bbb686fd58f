"""Selecting and downmixing a file's main audio: the first audible mix, so that a master's sound is heard once."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import av
import numpy as np

from adfeat.errors import ClipError
from adfeat.media.audio import AudioTrackDecoder
from adfeat.media.audio_channels import (
    Channel,
    Mix,
    is_above_silence,
    iterate_labeled_mixes,
    iterate_unlabeled_mixes,
)
from adfeat.media.audio_layout import get_downmix_gains
from adfeat.media.audio_phase import correct_polarity
from adfeat.media.audio_streams import StreamGroup, group_audio_streams, has_channel_labels
from adfeat.media.container import MediaContainer
from adfeat.media.smpte337 import extract_packets

_ADTS_SYNC_WORD = 0xFFF00000
_ADTS_SYNC_AND_CHANNELS_MASK = 0xFFF001C0
_ADTS_PROBE_STRIDE = 50  # packets; about 1 s


def scan_and_decode_audio(container: MediaContainer) -> list[AudioTrackDecoder]:
    """Scan the container's packets, and return the tracks of its main audio, downmixed for `mix_waveform`.

    Whatever is selected or corrected is appended to `container.notes`.
    Raises ClipError if the main audio cannot be decoded.
    """
    packets_by_index: dict[int, list[Any]] = {stream.index: [] for stream in container.audio_streams}
    container.scan_packets({index: packets.append for index, packets in packets_by_index.items()})
    mix = _MixSelector(container, packets_by_index).select_mix()
    if len(mix) == 2 and _correct_pair_polarity(*mix):
        container.notes.append("inverted one channel of out-of-phase stereo")
    return _downmix_tracks(mix)


class _MixSelector:
    """Decodes groups of streams in order of preference, until one has an audible mix."""

    def __init__(self, container: MediaContainer, packets_by_index: dict[int, list[Any]]) -> None:
        self._container = container
        self._packets_by_index = packets_by_index
        self._streams = _list_distinct_streams(container.audio_streams, packets_by_index)
        self._track_numbers: dict[AudioTrackDecoder, int] = {}
        self._implicit_layout_tracks: set[AudioTrackDecoder] = set()

    def select_mix(self) -> Mix:
        """Return the first audible mix, or else decoded SMPTE 337 bursts, or else the first mix, which is silent."""
        inaudible_mixes = []
        for group in group_audio_streams(self._streams):
            for mix in self._iterate_mixes(group):
                if _is_mix_audible(mix):
                    self._record_selection(mix)
                    return mix
                inaudible_mixes.append(mix)
        for mix in inaudible_mixes:
            if data_channels := [channel for channel in mix if channel.is_data]:
                return self._decode_bursts(data_channels)
        return inaudible_mixes[0] if inaudible_mixes else {}

    def _iterate_mixes(self, group: StreamGroup) -> Iterator[Mix]:
        channels = []
        for stream in group:
            channels += _list_channels(self._decode_stream(stream))
        if not channels:
            return
        if has_channel_labels(group) and not any(channel.is_data for channel in channels):
            yield from iterate_labeled_mixes(channels)
        else:
            yield from iterate_unlabeled_mixes(channels)

    def _decode_stream(self, stream: av.AudioStream) -> AudioTrackDecoder:
        track = AudioTrackDecoder(self._container.send_heartbeat)
        self._track_numbers[track] = self._streams.index(stream) + 1
        # After a change of PID, the packets come from another stream, which may have another codec.
        runs = groupby(self._packets_by_index.pop(stream.index), lambda packet: packet.stream)
        for source_stream, packets in [(source_stream, list(run)) for source_stream, run in runs]:
            if source_stream.cctx is None:
                raise ClipError("its audio is in a codec that FFmpeg cannot decode")
            if source_stream.name == "aac" and any(map(_has_implicit_adts_layout, packets[::_ADTS_PROBE_STRIDE])):
                self._implicit_layout_tracks.add(track)
            track.decode_packets(source_stream.cctx, packets)
        track.check_error_count()
        return track

    def _decode_bursts(self, channels: Sequence[Channel]) -> Mix:
        """Return the first mix in the bursts of `channels`. Raises ClipError if FFmpeg cannot decode them."""
        error_message = (
            "its only audio is Dolby E or other SMPTE 337 data that FFmpeg cannot decode. Export it with a PCM mix"
        )
        channel_samples = [np.concatenate(channel.chunks) for channel in channels]
        sample_count = min(map(len, channel_samples))
        samples = np.stack([samples[:sample_count] for samples in channel_samples])
        segment = channels[0].segments[0]
        packets_by_codec = extract_packets(samples, segment.start_seconds, segment.sample_rate)
        if not packets_by_codec:
            raise ClipError(error_message)
        codec_name = max(packets_by_codec, key=lambda name: len(packets_by_codec[name]))
        codec: Any = av.CodecContext.create(codec_name, "r")
        track = AudioTrackDecoder(self._container.send_heartbeat)
        track.decode_packets(codec, packets_by_codec[codec_name])
        if not track.segments or track.has_too_many_errors:
            raise ClipError(error_message)
        self._container.notes.append(f"decoded {codec.codec.long_name} from SMPTE 337 bursts")
        # FFmpeg labels Dolby E by its channel count alone, even if it holds several mixes.
        iterate_mixes = iterate_unlabeled_mixes if codec_name == "dolby_e" else iterate_labeled_mixes
        mixes = list(iterate_mixes(_list_channels(track)))
        return next(filter(_is_mix_audible, mixes), mixes[0])

    def _record_selection(self, mix: Mix) -> None:
        notes = self._container.notes
        channels = list(mix)
        track_numbers = sorted({self._track_numbers[channel.track] for channel in channels})
        channel_count = len(channels[0].segments[0].labels)
        if len(track_numbers) < len(self._streams):
            notes.append(f"read audio {_format_range('track', track_numbers)} of {len(self._streams)}")
        if len(channels) < channel_count:
            channel_numbers = [channel.index + 1 for channel in channels]
            notes.append(f"read audio {_format_range('channel', channel_numbers)} of {channel_count}")
        if len(channels) == 2 and channels[0].track in self._implicit_layout_tracks:
            notes.append("read the main language of dual-mono audio")
        if len(channels) > 2 and any(channel.label != label for channel, label in mix.items()):
            notes.append(f"read unlabeled audio channels as {' '.join(mix.values())}")


def _list_distinct_streams(
    streams: Sequence[av.AudioStream], packets_by_index: dict[int, list[Any]]
) -> list[av.AudioStream]:
    """Return the streams that have packets, except those that only continue another after a change of PID."""
    streams = [stream for stream in streams if packets_by_index[stream.index]]
    pids = {stream.id for stream in streams}
    return [stream for stream in streams if packets_by_index[stream.index][0].stream.id not in pids - {stream.id}]


def _has_implicit_adts_layout(packet: Any) -> bool:
    """Return whether an AAC packet has an ADTS header with channel_configuration 0, as dual mono has."""
    return int.from_bytes(memoryview(packet)[:4]) & _ADTS_SYNC_AND_CHANNELS_MASK == _ADTS_SYNC_WORD


def _list_channels(track: AudioTrackDecoder) -> list[Channel]:
    labels = track.segments[0].labels if track.segments else []
    return [Channel(track, index, label) for index, label in enumerate(labels)]


def _correct_pair_polarity(left: Channel, right: Channel) -> bool:
    def count_line_up_samples() -> int:
        return min(0 if mask is None else int(mask.sum()) for mask in (left.line_up_mask, right.line_up_mask))

    return correct_polarity(left.chunks, right.chunks, count_line_up_samples)


def _is_mix_audible(mix: Mix) -> bool:
    """Return whether a channel is audible, or the first channel's track is audible after a change of layout."""
    segments = next(iter(mix)).track.segments
    other_segments = (segment for segment in segments if segment.labels != segments[0].labels)
    return any(channel.is_audible for channel in mix) or any(
        is_above_silence(chunk) for segment in other_segments for chunk in segment.channel_chunks
    )


def _downmix_tracks(mix: Mix) -> list[AudioTrackDecoder]:
    """Downmix each track of `mix` to its share of the mono waveform, and return the tracks."""
    gains_by_track: dict[AudioTrackDecoder, list[float]] = {}
    for channel, gain in zip(mix, get_downmix_gains(list(mix.values()))):
        gains = gains_by_track.setdefault(channel.track, [0.0] * len(channel.segments[0].labels))
        gains[channel.index] = 0.0 if channel.is_data else gain
    for track, gains in gains_by_track.items():
        for segment in track.segments:
            has_first_layout = segment.labels == track.segments[0].labels
            segment.downmix_channels(gains if has_first_layout else get_downmix_gains(segment.labels))
    return list(gains_by_track)


def _format_range(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun} {numbers[0]}" if len(numbers) == 1 else f"{noun}s {numbers[0]}-{numbers[-1]}"

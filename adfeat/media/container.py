"""Demuxing: an open media file, its streams and its packets."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from adfeat.errors import ClipError
from adfeat.media.clip import check_frame_size
from adfeat.media.duration import MAX_ACCEPTED_SECONDS, check_max_duration, get_header_duration, is_truncated
from adfeat.media.picture import PictureProperties, has_separate_alpha, read_picture_properties, select_video_decoder
from adfeat.media.transport_stream import PidFollower, describe_program, find_program

# Only self-contained formats are allowed: a playlist, whatever its extension, could open other files or URLs.
_ALLOWED_FORMATS = "mov,mxf,mpeg,mpegts,mpegvideo,asf,avi,matroska,flv,ogg,dv,gif,wav,w64,mp3,aac,ac3,flac,aiff,caf"
_OPEN_OPTIONS = {"format_whitelist": _ALLOWED_FORMATS, "protocol_whitelist": "file"}
_MAX_CACHED_PACKET_BYTES = 48 << 20  # a larger video stream is demuxed a second time instead
_FIELD_ORDER_PROGRESSIVE = 1  # in FFmpeg's AVFieldOrder; 0 is unknown

# In these formats, a larger step between consecutive decoding timestamps is a clock reset, not a pause.
_FORMATS_WITH_DISCONTINUITIES = ("mpegts", "mpeg")
_MAX_FORWARD_STEP_SECONDS = 10
_MAX_BACKWARD_STEP_SECONDS = Fraction(1, 5)

HeartbeatCallback = Callable[[], None]  # called on each unit of progress, to distinguish a slow decode from a stall


class PacketInfo(NamedTuple):
    """The metadata of a video packet. `pts` and `duration` are in the stream's time base."""

    pts: int | None
    duration: int
    is_key_frame: bool
    is_discarded: bool  # decoded, but excluded from display by an edit list


class MediaContainer(AbstractContextManager["MediaContainer"]):
    """An open media file, or one programme of a multiplex.

    `scan_packets` sets `packet_infos`, `last_video_packet`, `has_corrupt_packets`, `end_seconds` and
    `duration_seconds`.
    """

    def __init__(self, path: str, send_heartbeat: HeartbeatCallback) -> None:
        self.path = path
        self.send_heartbeat = send_heartbeat
        self._exit_stack = ExitStack()
        self.demuxer = self._exit_stack.enter_context(_open_demuxer(path))
        self.format_name = self.demuxer.format.name.split(",")[0]
        self.video_stream = _select_video_stream(self.demuxer)
        self.packet_infos: list[PacketInfo] = []  # of the video stream, in decoding order
        self.last_video_packet: Any = None
        self.has_corrupt_packets = False  # in the video stream
        self.end_seconds = 0.0  # the latest end time of any stream
        self.duration_seconds = 0.0  # of the longest stream
        self.notes: list[str] = []  # what was chosen or left unread, for `Adjustments.notes`
        self.picture = PictureProperties()  # set by `validate_header`
        self._cached_packets: list[Any] | None = []  # None if they exceed _MAX_CACHED_PACKET_BYTES
        self.audio_streams = list(self.demuxer.streams.audio)
        self._program_id: int | None = None
        if self.format_name == "mpegts":
            self._select_program()

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @cached_property
    def video_codec(self) -> av.VideoCodecContext:
        """The video stream's decoder, which also holds its parameters. Requires a video stream."""
        assert self.video_stream is not None
        return select_video_decoder(self.video_stream)

    @property
    def is_interlaced(self) -> bool:
        return self.video_stream is not None and self.video_codec.field_order > _FIELD_ORDER_PROGRESSIVE

    def validate_header(self) -> None:
        """Raise ClipError if the header shows an unsupported codec or exceeds a limit. No packet is read."""
        start_seconds = (self.demuxer.start_time or 0) / av.time_base
        check_max_duration(self.get_header_duration() - start_seconds)  # Matroska measures its duration from time 0
        if self.video_stream is None:
            return
        codec = self.video_stream.cctx
        if codec is None:
            raise ClipError("its video is in a codec that FFmpeg cannot decode")
        check_frame_size(codec.width, codec.height)
        self.picture = read_picture_properties(self.path, self.format_name, self.video_stream, self.is_interlaced)
        self.notes += self.picture.list_notes()

    def scan_packets(self, audio_handlers: Mapping[int, Callable[[Any], None]]) -> None:
        """Record each video packet's metadata, and pass each audio packet to the handler for its stream index.

        Raises ClipError if the file is too long or truncated.
        """
        video_index = self.video_stream.index if self.video_stream else None
        video_bytes = 0
        start_timestamps: dict[int, int] = {}  # by stream index
        end_timestamps: dict[int, int] = {}
        max_timestamps: dict[int, float] = {}
        for stream_index, packet in self._demux_packets(self.demuxer):  # a hot loop, so its steps are inline
            pts = packet.pts
            duration = packet.duration
            timestamp = packet.dts if pts is None else pts
            if timestamp is not None:
                if stream_index not in end_timestamps:
                    start_timestamps[stream_index] = timestamp
                    end_timestamps[stream_index] = timestamp
                    time_base = float(self.demuxer.streams[stream_index].time_base)
                    max_timestamps[stream_index] = timestamp + MAX_ACCEPTED_SECONDS / time_base
                end_timestamp = timestamp + (duration or 0)
                if end_timestamp > end_timestamps[stream_index]:
                    end_timestamps[stream_index] = end_timestamp
                    if end_timestamp > max_timestamps[stream_index]:
                        check_max_duration(math.inf)  # raises without reading the rest of the file
            if stream_index == video_index:
                self.packet_infos.append(PacketInfo(pts, duration, packet.is_keyframe, packet.is_discard))
                self.has_corrupt_packets |= packet.is_corrupt
                self.last_video_packet = packet
                video_bytes += packet.size
                if self._cached_packets is not None and video_bytes <= _MAX_CACHED_PACKET_BYTES:
                    self._cached_packets.append(packet)
                else:
                    self._cached_packets = None
            elif stream_index in audio_handlers:
                audio_handlers[stream_index](packet)
        if self.video_stream and has_separate_alpha(self.video_stream):  # decoding can only start at the first packet
            self.packet_infos[1:] = [info._replace(is_key_frame=False) for info in self.packet_infos[1:]]
        end_seconds_by_stream = {
            stream_index: float(timestamp * self.demuxer.streams[stream_index].time_base)
            for stream_index, timestamp in end_timestamps.items()
        }
        self.end_seconds = max(end_seconds_by_stream.values(), default=0.0)
        for stream_index, timestamp in start_timestamps.items():
            start_seconds = float(timestamp * self.demuxer.streams[stream_index].time_base)
            self.duration_seconds = max(self.duration_seconds, end_seconds_by_stream[stream_index] - start_seconds)
        self._check_not_truncated(end_seconds_by_stream)

    def iterate_video_packets(self) -> Iterator[Any]:
        """Yield the video packets that `scan_packets` found, in the order of `packet_infos`."""
        assert self.video_stream is not None
        if self._cached_packets is not None:
            yield from self._cached_packets
            return
        video_index = self.video_stream.index
        with _open_demuxer(self.path) as demuxer:
            for stream_index, packet in self._demux_packets(demuxer):
                if stream_index == video_index:
                    yield packet

    def get_header_duration(self) -> float:
        """Return the duration in seconds that the header declares, or 0 if it declares none."""
        return get_header_duration(self.path, self.demuxer, self.format_name, self.video_stream)

    def _select_program(self) -> None:
        """Restrict `audio_streams` to the programme of the video stream."""
        program = find_program(self.demuxer, self.video_stream)
        if program is None:
            return
        self._program_id = program.id
        self.audio_streams = [stream for stream in self.audio_streams if stream in program.streams]
        if len(self.demuxer.programs) > 1:
            self.notes.append(describe_program(program, len(self.demuxer.programs)))

    def _demux_packets(self, demuxer: InputContainer) -> Iterator[tuple[int, Any]]:
        """Yield the stream index and each non-empty packet of the selected streams, with continuous timestamps."""
        streams: list[Any] = [demuxer.streams[stream.index] for stream in self.audio_streams]
        if self.video_stream:
            streams.append(demuxer.streams[self.video_stream.index])
        if not streams:
            raise ClipError("it has no video or audio stream")
        correctors = {}
        if self.format_name in _FORMATS_WITH_DISCONTINUITIES:
            correctors = {stream.index: _TimestampCorrector(Fraction(stream.time_base)) for stream in streams}
        packets: Iterator[tuple[int, Any]]
        if self._program_id is None:
            packets = ((packet.stream_index, packet) for packet in demuxer.demux(streams) if packet.size)
        else:
            follower = PidFollower(self.path, self._program_id, self._exit_stack, self.send_heartbeat, self.notes)
            packets = follower.demux_streams(demuxer, streams)
        for stream_index, packet in packets:
            self.send_heartbeat()
            if correctors:
                correctors[stream_index].correct_packet(packet)
            yield stream_index, packet

    def _check_not_truncated(self, end_seconds_by_stream: Mapping[int, float]) -> None:
        if self.video_stream and 0 < self.video_stream.frames <= len(self.packet_infos):
            return  # every declared frame is present, so the declared duration is irrelevant
        actual_seconds = self.end_seconds
        if self.video_stream and self.format_name in ("avi", "mov"):  # their header duration is the video stream's
            actual_seconds = end_seconds_by_stream.get(self.video_stream.index, 0.0)
        header_seconds = self.get_header_duration()
        if is_truncated(header_seconds - actual_seconds, header_seconds):
            raise ClipError(
                f"it is truncated: it has {actual_seconds:.1f} s of the {header_seconds:.1f} s that its header declares"
            )


class _TimestampCorrector:
    """Keeps one stream's timestamps continuous across splice points, where the recording's clock resets."""

    def __init__(self, time_base: Fraction) -> None:
        self._min_step = math.floor(-_MAX_BACKWARD_STEP_SECONDS / time_base)
        self._max_step = math.floor(_MAX_FORWARD_STEP_SECONDS / time_base)
        self._offset = 0
        self._previous_dts: int | None = None
        self._previous_duration = 0

    def correct_packet(self, packet: Any) -> None:
        """Shift the packet's timestamps in place, so that the packet after a reset directly follows the previous."""
        if packet.dts is not None:
            if self._previous_dts is not None:
                step = packet.dts + self._offset - self._previous_dts
                if not self._min_step <= step <= self._max_step:
                    self._offset = self._previous_dts + self._previous_duration - packet.dts
            packet.dts += self._offset
            self._previous_dts = packet.dts
            self._previous_duration = packet.duration or 1
        if packet.pts is not None:
            packet.pts += self._offset


def _open_demuxer(path: str) -> InputContainer:
    try:
        return av.open(Path(path), "r", container_options=_OPEN_OPTIONS)
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise ClipError("it is not a video, audio or image file, or its header is missing") from error


def _select_video_stream(demuxer: InputContainer) -> av.VideoStream | None:
    """Return the widest video stream that is not cover art, or None if there is none."""
    streams = [stream for stream in demuxer.streams.video if not stream.disposition & Disposition.attached_pic]
    return max(streams, key=lambda stream: stream.cctx.width if stream.cctx else 0, default=None)

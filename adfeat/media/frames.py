"""Decoding the sampled frames with PyAV, and as few others as the codec allows."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence
from fractions import Fraction
from itertools import chain, islice

import av
import numpy as np
from av.packet import PacketSideData

from adfeat.errors import ClipError
from adfeat.media.container import MediaContainer, PacketInfo
from adfeat.media.duration import is_truncated
from adfeat.media.timeline import FrameTiming, Timeline

# In these formats and codecs, each packet holds one frame and has that frame's pts.
_FORMATS_WITH_FRAME_PTS = {"mov", "matroska", "mpegts", "mxf", "flv", "dv"}
_FRAME_SKIPPING_CODECS = {"h264", "hevc", "mpeg2video"}
_CODECS_WITH_FRAME_PTS = _FRAME_SKIPPING_CODECS | {"vp8", "vp9", "av1", "prores", "dnxhd", "dvvideo", "mjpeg", "mpeg4"}
_MAX_FRAME_AGE_SECONDS = 0.25  # for a frame that substitutes for lost ones
_MIN_DECODED_FRACTION = Fraction(3, 4)  # of the duration that the packets predict
_DECODED_DURATION_TOLERANCE_SECONDS = 1

ConvertFrame = Callable[[av.VideoFrame], np.ndarray]
FramesByIndex = dict[int, np.ndarray]  # the converted frame for each of a timeline's requested indices
SampledFrames = tuple[Timeline, FramesByIndex]


def decode_sampled_frames(container: MediaContainer, convert_frame: ConvertFrame, timeline: Timeline) -> SampledFrames:
    """Decode in software, skipping as many frames as the format and the codec allow."""
    codec = _reset_decoder(container)
    if has_frame_timestamps(container) and (
        frames := decode_by_pts(container, codec, timeline, timeline.requested_indices, convert_frame)
    ):
        return timeline, frames
    timeline, frames = _decode_sequentially(container, timeline, convert_frame)
    if not timeline.required_indices <= set(frames):  # the packets predicted other sampled indices
        timeline, frames = _decode_sequentially(container, timeline, convert_frame)
    return timeline, frames


def decode_selected_frames(
    container: MediaContainer, timeline: Timeline, indices: Collection[int], convert_frame: ConvertFrame
) -> FramesByIndex:
    """Decode the frames at `indices` of a decoded timeline in software. Those that cannot be decoded are omitted."""
    codec = _reset_decoder(container)
    if has_frame_timestamps(container) and (
        frames := decode_by_pts(container, codec, timeline, indices, convert_frame)
    ):
        return frames
    decoded_frames = islice(filter(None, _decode_all_frames(container)), max(indices) + 1)
    return {index: convert_frame(frame) for index, frame in enumerate(decoded_frames) if index in indices}


def has_frame_timestamps(container: MediaContainer) -> bool:
    """Return whether each packet holds one frame with its own timestamp, as `decode_by_pts` requires."""
    pts_values = [packet.pts for packet in container.packet_infos if packet.pts is not None]
    return (
        container.format_name in _FORMATS_WITH_FRAME_PTS
        and container.video_codec.codec.canonical_name in _CODECS_WITH_FRAME_PTS
        and not container.has_corrupt_packets
        and len(set(pts_values)) == len(container.packet_infos)
        and container.packet_infos[0].is_key_frame
        and pts_values[0] == min(pts_values)
    )


def decode_by_pts(
    container: MediaContainer,
    codec: av.VideoCodecContext,
    timeline: Timeline,
    indices: Collection[int],
    convert_frame: ConvertFrame,
    side_data: PacketSideData | None = None,
) -> FramesByIndex | None:
    """Decode with `codec` from the key frame before each of `indices` up to it, skipping non-reference frames.

    `side_data` is attached to the first decoded packet.
    Returns the converted frames by index, or None unless every sampled frame was decoded without an error.
    """
    index_by_pts = {timeline.frame_pts[index]: index for index in indices}
    packet_indices = find_required_packets(container.packet_infos, index_by_pts)
    can_skip_frames = codec.codec.canonical_name in _FRAME_SKIPPING_CODECS
    sampled_frames = {}
    try:
        for packet_index, packet in enumerate(islice(container.iterate_video_packets(), max(packet_indices) + 1)):
            if packet_index not in packet_indices:
                continue
            container.send_heartbeat()
            if side_data is not None:
                packet.set_sidedata(side_data)
                side_data = None
            if can_skip_frames:
                codec.skip_frame = "DEFAULT" if packet.pts in index_by_pts else "NONREF"
            frames = codec.decode(packet)
            if packet_index + 1 not in packet_indices:
                frames += codec.decode(None)
                codec.flush_buffers()
            for frame in frames:
                if _is_frame_corrupt(frame):
                    return None
                if frame.pts in index_by_pts:
                    sampled_frames[index_by_pts[frame.pts]] = convert_frame(frame)
    except av.FFmpegError:
        return None
    return sampled_frames if len(sampled_frames) == len(index_by_pts) else None


def find_required_packets(packet_infos: Sequence[PacketInfo], sampled_pts: Container[int | None]) -> set[int]:
    """Return the indices of the packets from the key frame before each sampled frame up to that frame."""
    required_indices = set[int]()
    key_frames = []  # packet index and pts
    for index, (pts, _, is_key_frame, _) in enumerate(packet_infos):
        if is_key_frame:
            key_frames.append((index, pts or 0))
        if pts in sampled_pts:  # in an open GOP, a frame displayed before its key frame refers to the previous GOP
            start_index = next(key_index for key_index, key_pts in reversed(key_frames) if key_pts <= (pts or 0))
            required_indices.update(range(start_index, index + 1))
    return required_indices


def _decode_sequentially(
    container: MediaContainer, expected_timeline: Timeline, convert_frame: ConvertFrame
) -> SampledFrames:
    """Decode every frame. Return the timeline of the decoded frames, and the frames that `expected_timeline` samples.

    Raises ClipError if too much of the video is missing, or if a sampled frame is corrupt or lost.
    """
    sampled_indices = expected_timeline.requested_indices
    sampled_frames = {}
    timings: list[FrameTiming] = []
    corrupt_indices = set()
    has_lost_frames = container.has_corrupt_packets
    is_corrupt = False  # an error propagates to every frame before the next key frame
    for frame in _decode_all_frames(container):
        if frame is None:
            if timings:  # an error before the first frame is normal: a recording may begin in the middle of a frame
                has_lost_frames = True
                is_corrupt = True
            continue
        frame_index = len(timings)
        is_corrupt = _is_frame_corrupt(frame) or (is_corrupt and not frame.key_frame)
        if is_corrupt:
            corrupt_indices.add(frame_index)
        if frame_index in sampled_indices:
            sampled_frames[frame_index] = convert_frame(frame)
        timings.append((frame.pts, frame.duration))
    timeline = Timeline.from_frame_timings(timings, container, expected_timeline.sampling)
    _check_decoded_duration(timeline, expected_timeline)
    _check_sampled_frames(timeline, corrupt_indices, has_lost_frames)
    return timeline, sampled_frames


def _check_decoded_duration(timeline: Timeline, expected_timeline: Timeline) -> None:
    decoded_seconds = timeline.file_seconds
    expected_seconds = expected_timeline.file_seconds
    missing_seconds = float(expected_timeline.end_seconds - timeline.end_seconds)
    if is_truncated(missing_seconds, float(decoded_seconds)):
        raise ClipError(f"it is truncated: its last {missing_seconds:.1f} s cannot be decoded")
    if decoded_seconds < expected_seconds * _MIN_DECODED_FRACTION - _DECODED_DURATION_TOLERANCE_SECONDS:
        raise ClipError(f"only {float(decoded_seconds):.1f} s of its {float(expected_seconds):.1f} s can be decoded")


def _check_sampled_frames(timeline: Timeline, corrupt_indices: set[int], has_lost_frames: bool) -> None:
    for frame_index, age_seconds in zip(timeline.sampled_indices, timeline.get_frame_ages()):
        if frame_index in corrupt_indices or (has_lost_frames and age_seconds > _MAX_FRAME_AGE_SECONDS):
            offset_seconds = float(timeline.get_frame_offset(frame_index))
            raise ClipError(f"its frames are corrupt or missing near {offset_seconds:.1f} s")


def _decode_all_frames(container: MediaContainer) -> Iterator[av.VideoFrame | None]:
    """Yield each frame in presentation order, and None for each packet that cannot be decoded."""
    codec = _reset_decoder(container)
    for packet in chain(container.iterate_video_packets(), [None]):  # None drains the decoder
        container.send_heartbeat()
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            yield None


def _reset_decoder(container: MediaContainer) -> av.VideoCodecContext:
    """Return the video stream's own decoder, without the state of an earlier pass."""
    codec = container.video_codec
    codec.skip_frame = "DEFAULT"
    if codec.is_open:
        codec.flush_buffers()
    else:
        codec.thread_count = 1  # decoding clips in parallel has less overhead than threads within one clip
    return codec


def _is_frame_corrupt(frame: av.VideoFrame) -> bool:
    return frame.is_corrupt or bool(frame.decode_error_flags)

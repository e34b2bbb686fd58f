"""Detecting the truncation of a file that declares no duration, such as a transport stream."""

from itertools import chain, islice
from pathlib import Path
from typing import Any

import av

from adfeat.errors import ClipError
from adfeat.media.adjustments import Adjustments
from adfeat.media.clip import DecodeRequest
from adfeat.media.container import MediaContainer
from adfeat.media.duration import is_truncated

_MAX_SHORTFALL_SECONDS = 1  # a table's duration is often only nominal
_MAX_SHORTFALL_FRACTION = 0.1

_TS_PACKET_BYTES = 188
_TS_PACKET_STRIDES = (188, 192, 204)  # plain, with the timestamps of M2TS, and with error correction
_TS_SYNC_BYTE = 0x47
_TS_PID_MASK = 0x1FFF
_TS_STUFFED_PAYLOAD_FLAGS = 0x30  # an adaptation field and a payload
_TS_PAYLOAD_FLAG = 0x10
_TS_TAIL_BYTES = 256 << 10
_TS_SYNC_PACKET_COUNT = 5


def check_not_truncated(container: MediaContainer, expected_seconds: float | None, leader_seconds: float = 0) -> None:
    """Raise ClipError if a scanned file that declares no duration is truncated.

    It is truncated if it is far shorter than `expected_seconds`. A transport stream is also truncated if it ends
    inside a picture, unless it lasts `expected_seconds`: a complete capture may be cut at any packet.
    """
    if container.get_header_duration() > 0:
        return
    actual_seconds = container.duration_seconds - leader_seconds
    description = f"it has {actual_seconds:.1f} s"
    remedy = ". If the ad is complete, give its length in the table's duration column"
    if expected_seconds is not None:
        missing_seconds = expected_seconds - actual_seconds
        if not is_truncated(missing_seconds, expected_seconds):
            return
        description += f" of the {expected_seconds:g} s that the table's duration column gives"
        remedy = ""
        if missing_seconds > max(_MAX_SHORTFALL_SECONDS, _MAX_SHORTFALL_FRACTION * expected_seconds):
            raise ClipError(f"it is truncated: {description}")
    if container.format_name == "mpegts" and container.packet_infos and _ends_inside_picture(container):
        raise ClipError(f"it is truncated: {description}, and ends in the middle of a picture{remedy}")


def check_programme_not_truncated(container: MediaContainer, request: DecodeRequest, adjustments: Adjustments) -> None:
    """Repeat the check without the leader, if the programme runs to the end of a file that declares no duration."""
    expected_seconds = request.expected_seconds
    if expected_seconds is None or request.end_seconds is not None or not adjustments.start:
        return
    is_file_duration = abs(container.duration_seconds - expected_seconds) <= _MAX_SHORTFALL_SECONDS
    if adjustments.end == adjustments.file_duration and not is_file_duration:
        check_not_truncated(container, expected_seconds, adjustments.start)


def _ends_inside_picture(container: MediaContainer) -> bool:
    video_pid = container.last_video_packet.stream.id
    packets = _read_last_ts_packets(container.path)
    if packets and len(packets[-1]) < _TS_PACKET_BYTES:
        return True
    for packet in reversed(packets):
        if int.from_bytes(packet[1:3]) & _TS_PID_MASK == video_pid and packet[3] & _TS_PAYLOAD_FLAG:
            if _has_stuffing(packet):
                return False
            break
    return _is_last_picture_corrupt(container)


def _read_last_ts_packets(path: str) -> list[bytes]:
    """Return the transport packets at the end of the file, or none if it does not end with packets."""
    with Path(path).open("rb") as file:
        file.seek(max(0, Path(path).stat().st_size - _TS_TAIL_BYTES))
        tail = file.read()
    for stride in _TS_PACKET_STRIDES:
        for offset in range(min(stride, len(tail) - stride * _TS_SYNC_PACKET_COUNT)):
            if tail[offset] == _TS_SYNC_BYTE and set(tail[offset::stride]) == {_TS_SYNC_BYTE}:
                return [tail[start : start + _TS_PACKET_BYTES] for start in range(offset, len(tail), stride)]
    return []


def _has_stuffing(packet: bytes) -> bool:
    """Return whether the adaptation field only pads the packet, which a muxer does at the end of a PES packet."""
    has_adaptation_field = packet[3] & _TS_STUFFED_PAYLOAD_FLAGS == _TS_STUFFED_PAYLOAD_FLAGS
    field_length, field_flags = packet[4:6]
    return has_adaptation_field and (field_length == 0 or field_flags == 0)


def _is_last_picture_corrupt(container: MediaContainer) -> bool:
    """Decode the last GOPs, and return whether the decoder reports an error for the last packet."""
    key_frame_indices = [index for index, info in enumerate(container.packet_infos) if info.is_key_frame]
    if not key_frame_indices:
        return False
    codec: Any = av.CodecContext.create(container.video_codec.codec, "r")
    codec.extradata = container.video_codec.extradata
    codec.thread_count = 1
    codec.options = {"err_detect": "explode"}  # otherwise the HEVC decoder reports no error
    start_index = key_frame_indices[-2:][0]  # an open GOP refers to the previous one
    last_index = len(container.packet_infos) - 1
    last_pts = container.packet_infos[last_index].pts
    packets = chain(container.iterate_video_packets(), [None])  # None drains the decoder
    for index, packet in islice(enumerate(packets), start_index, None):
        container.send_heartbeat()
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            if index == last_index:
                return True
            continue
        if any(frame.pts == last_pts and (frame.is_corrupt or frame.decode_error_flags) for frame in frames):
            return True
    return False

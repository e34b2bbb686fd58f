"""The duration that a container's header declares, and the checks on a clip's duration."""

import struct
from pathlib import Path

import av
from av.container import InputContainer

from adfeat.errors import ClipError
from adfeat.media.clip import MAX_DURATION_SECONDS

MAX_ACCEPTED_SECONDS = MAX_DURATION_SECONDS * 1.01  # the limit, with a tolerance of 1%
_TRUNCATION_TOLERANCE_SECONDS = 0.5
_TRUNCATION_TOLERANCE_FRACTION = 0.05

_ASF_HEADER_SEARCH_BYTES = 64 << 10
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_FILE_PROPERTIES = struct.Struct("<48xQ8xQI")  # after the GUID: play duration, preroll and flags
_ASF_DURATION_UNITS_PER_SECOND = 1e7
_ASF_PREROLL_UNITS_PER_SECOND = 1e3
_ASF_BROADCAST_FLAG = 1


def get_header_duration(
    path: str, container: InputContainer, format_name: str, video_stream: av.VideoStream | None
) -> float:
    """Return the duration in seconds that the header declares, or 0 if FFmpeg only estimated one."""
    if video_stream and format_name == "avi":  # FFmpeg scales an AVI's duration down in proportion to the file size
        return float(video_stream.frames * video_stream.time_base)
    if video_stream and format_name == "mov":
        return float((video_stream.duration or 0) * video_stream.time_base)
    if format_name == "asf":
        return _read_asf_duration(path)
    if container.duration_estimation_method == "stream":
        return (container.duration or 0) / av.time_base
    return 0.0


def check_max_duration(duration_seconds: float) -> None:
    if duration_seconds > MAX_ACCEPTED_SECONDS:
        raise ClipError(f"it is longer than the limit of {MAX_DURATION_SECONDS // 60} minutes")


def is_truncated(missing_seconds: float, duration_seconds: float) -> bool:
    """Return whether `missing_seconds` at the end of a clip exceeds both the absolute and the relative tolerance."""
    return missing_seconds > max(_TRUNCATION_TOLERANCE_SECONDS, _TRUNCATION_TOLERANCE_FRACTION * duration_seconds)


def _read_asf_duration(path: str) -> float:
    """Return the duration in seconds from the File Properties object. FFmpeg discards it if the file is truncated."""
    with Path(path).open("rb") as file:
        header = file.read(_ASF_HEADER_SEARCH_BYTES)
    _, _, properties = header.partition(_ASF_FILE_PROPERTIES_GUID)
    play_duration, preroll, flags = _ASF_FILE_PROPERTIES.unpack_from(properties.ljust(_ASF_FILE_PROPERTIES.size, b"\0"))
    if flags & _ASF_BROADCAST_FLAG:  # a live stream declares no duration
        return 0.0
    return play_duration / _ASF_DURATION_UNITS_PER_SECOND - preroll / _ASF_PREROLL_UNITS_PER_SECOND

"""The part of a video's stored frames that is displayed: its clean aperture, without VBI lines."""

import math
import struct
from pathlib import Path
from typing import NamedTuple

import av

_VBI_LINE_COUNTS = {(720, 608): 32, (720, 512): 32}  # by stored size, as in D-10 (IMX); 576 or 480 lines remain
_BROADCAST_ASPECT_RATIOS = (4 / 3, 16 / 9)
_ASPECT_RATIO_TOLERANCE = 0.005
_FRAME_CROPPING = struct.Struct("<4I")  # FFmpeg's side data: top, bottom, left and right

# SMPTE ST 377-1
_MXF_HEADER_SEARCH_BYTES = 256 << 10
_MXF_DESCRIPTOR_KEY_PREFIX = bytes.fromhex("060e2b34025301010d0101010101")
_MXF_PICTURE_DESCRIPTOR_KEY_SUFFIXES = (b"\x28\0", b"\x29\0", b"\x51\0")  # CDCI, RGBA and MPEG video
_MXF_ITEM_HEADER = struct.Struct(">HH")  # tag and length
_MXF_SAMPLED_X_OFFSET = 0x3206
_MXF_SAMPLED_Y_OFFSET = 0x3207
_MXF_DISPLAY_HEIGHT = 0x3208
_MXF_DISPLAY_WIDTH = 0x3209
_MXF_DISPLAY_X_OFFSET = 0x320A
_MXF_DISPLAY_Y_OFFSET = 0x320B
_MXF_STORED_HEIGHT = 0x3202
_BER_LONG_FORM_FLAG = 0x80


class Aperture(NamedTuple):
    """The displayed rectangle of a stored frame, in pixels, before any rotation."""

    stored_size: tuple[int, int]  # width and height
    left: int
    top: int
    width: int
    height: int
    has_stored_aspect_ratio: bool = False  # the stream's sample aspect ratio is computed for the whole stored frame


def find_aperture(path: str, format_name: str, stream: av.VideoStream, is_interlaced: bool) -> Aperture | None:
    """Return the displayed rectangle of `stream`, or None if that is the whole frame."""
    codec = stream.cctx
    stored_size = codec.width, codec.height
    is_broadcast_video = format_name == "mxf" or codec.codec.canonical_name == "mpeg2video" or is_interlaced
    if cropping := codec.coded_side_data.get("frame_cropping"):  # MOV's clap, or Matroska's PixelCrop
        top, bottom, left, right = _FRAME_CROPPING.unpack_from(cropping)
        aperture = Aperture(stored_size, left, top, codec.width - left - right, codec.height - top - bottom)
        if _is_inside_frame(aperture):
            return aperture
    if is_broadcast_video and stored_size in _VBI_LINE_COUNTS:
        return _get_aperture_below_vbi(stored_size, float(stream.sample_aspect_ratio or 1))
    if format_name == "mxf":
        return _read_mxf_aperture(path, stored_size)
    return None


def _is_inside_frame(aperture: Aperture) -> bool:
    """Return whether `aperture` is a non-empty part of the stored frame, and smaller than it."""
    stored_width, stored_height = aperture.stored_size
    return (
        0 <= aperture.left < aperture.left + aperture.width <= stored_width
        and 0 <= aperture.top < aperture.top + aperture.height <= stored_height
        and (aperture.width, aperture.height) != aperture.stored_size
    )


def _get_aperture_below_vbi(stored_size: tuple[int, int], sample_aspect_ratio: float) -> Aperture:
    width, height = stored_size
    has_stored_aspect_ratio = any(
        math.isclose(width / height * sample_aspect_ratio, aspect_ratio, rel_tol=_ASPECT_RATIO_TOLERANCE)
        for aspect_ratio in _BROADCAST_ASPECT_RATIOS
    )
    line_count = _VBI_LINE_COUNTS[stored_size]
    return Aperture(stored_size, 0, line_count, width, height - line_count, has_stored_aspect_ratio)


def _read_mxf_aperture(path: str, stored_size: tuple[int, int]) -> Aperture | None:
    """Return the display rectangle from the picture descriptor, which FFmpeg does not export."""
    items = _read_mxf_picture_descriptor(path)
    if not all(items.get(tag) for tag in (_MXF_STORED_HEIGHT, _MXF_DISPLAY_WIDTH, _MXF_DISPLAY_HEIGHT)):
        return None
    field_count = round(stored_size[1] / items[_MXF_STORED_HEIGHT])  # with separate fields, heights are one field's
    aperture = Aperture(
        stored_size,
        left=items.get(_MXF_SAMPLED_X_OFFSET, 0) + items.get(_MXF_DISPLAY_X_OFFSET, 0),
        top=(items.get(_MXF_SAMPLED_Y_OFFSET, 0) + items.get(_MXF_DISPLAY_Y_OFFSET, 0)) * field_count,
        width=items[_MXF_DISPLAY_WIDTH],
        height=items[_MXF_DISPLAY_HEIGHT] * field_count,
        has_stored_aspect_ratio=True,
    )
    is_vbi_height = stored_size[1] in {height for _, height in _VBI_LINE_COUNTS}
    if is_vbi_height and aperture.width == stored_size[0]:
        return None  # FFmpeg's muxer declares VBI lines for these heights at any width, also where there are none
    return aperture if _is_inside_frame(aperture) else None


def _read_mxf_picture_descriptor(path: str) -> dict[int, int]:
    """Return the items of the header's picture descriptor as integers, by local tag. Empty if there is none."""
    with Path(path).open("rb") as file:
        header = file.read(_MXF_HEADER_SEARCH_BYTES)
    for key_suffix in _MXF_PICTURE_DESCRIPTOR_KEY_SUFFIXES:
        _, _, content = header.partition(_MXF_DESCRIPTOR_KEY_PREFIX + key_suffix)
        if content:
            return _parse_local_set(content)
    return {}


def _parse_local_set(content: bytes) -> dict[int, int]:
    """Parse a BER length and the items within that length."""
    offset = 1
    set_length = content[0]
    if set_length & _BER_LONG_FORM_FLAG:
        offset += set_length - _BER_LONG_FORM_FLAG
        set_length = int.from_bytes(content[1:offset])
    end_offset = min(offset + set_length, len(content))
    items = {}
    while offset + _MXF_ITEM_HEADER.size <= end_offset:
        tag, length = _MXF_ITEM_HEADER.unpack_from(content, offset)
        offset += _MXF_ITEM_HEADER.size + length
        items[tag] = int.from_bytes(content[offset - length : offset], signed=True)
    return items

"""Reading image files: stills in their display orientation and in sRGB, and animations as video."""

import math
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from adfeat.errors import ClipError
from adfeat.media.adjustments import Adjustments
from adfeat.media.animation import ReadVideo, read_animation
from adfeat.media.clip import MAX_IMAGE_PIXELS, DecodedClip, DecodeRequest, get_output_size
from adfeat.media.color_tags import ColorTags
from adfeat.media.container import HeartbeatCallback
from adfeat.media.heic import decode_heic, is_heic_file
from adfeat.media.heif_items import read_heif_metadata
from adfeat.media.image_color import ImageConverter

_IMAGE_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"]  # Pillow's wheels decode AVIF from 11.3
_ANIMATION_FORMATS = ("PNG", "WEBP", "AVIF")  # the further frames of a JPEG or TIFF are previews or pages
_MIN_DRAFT_SIZE = (1920, 1920)  # pixels; a larger JPEG is decoded at a fraction of its size, but no smaller than this
_RIFF_HEADER = struct.Struct("<4xI4x")  # the size, between the two signatures
_RIFF_PREFIX_BYTES = 8  # not included in that size
_PIXEL_LIMIT_MESSAGE = f"it has more than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels"


def read_image(request: DecodeRequest, read_video: ReadVideo, send_heartbeat: HeartbeatCallback) -> DecodedClip | None:
    """Return a still at every sample time, or an animation as `read_video` reads it.

    Returns None if the file's content is not an image, or is an animated GIF, which FFmpeg reads directly.
    """
    try:
        image = _open_image(request.path)
        if image is None:
            return _read_heic(request) if is_heic_file(request.path) else None
        with image:
            return _read_opened_image(request, image, read_video, send_heartbeat)
    except Image.DecompressionBombError as error:
        raise ClipError(_PIXEL_LIMIT_MESSAGE) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        raise ClipError(f"the image cannot be decoded ({error})") from error


def _open_image(path: str) -> Image.Image | None:
    try:
        return Image.open(path, formats=_IMAGE_FORMATS)
    except UnidentifiedImageError:
        return None
    except OSError:
        _check_webp_not_truncated(path)
        raise


def _check_webp_not_truncated(path: str) -> None:
    """Pillow's error for a truncated WebP file names no cause."""
    with Path(path).open("rb") as file:
        header = file.read(_RIFF_HEADER.size)
    if header.endswith(b"WEBP") and Path(path).stat().st_size < _RIFF_HEADER.unpack(header)[0] + _RIFF_PREFIX_BYTES:
        raise ClipError("it is truncated: it is smaller than the size that its WebP header declares")


def _read_opened_image(
    request: DecodeRequest, image: Image.Image, read_video: ReadVideo, send_heartbeat: HeartbeatCallback
) -> DecodedClip | None:
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    if image.format == "GIF" and getattr(image, "is_animated", False):
        return None
    converter = ImageConverter(image.mode, image.info.get("icc_profile"), _read_color_tags(request.path, image))
    if image.format in _ANIMATION_FORMATS and getattr(image, "is_animated", False):
        return read_animation(request, image, converter, read_video, send_heartbeat)
    image.draft(None, _MIN_DRAFT_SIZE)
    return _build_still_clip(request, ImageOps.exif_transpose(image), converter)


def _read_color_tags(path: str, image: Image.Image) -> ColorTags:
    if image.format != "AVIF":
        return ColorTags()
    metadata = read_heif_metadata(path)
    return metadata.get_color(metadata.primary_item).tags


def _read_heic(request: DecodeRequest) -> DecodedClip:
    image, color = decode_heic(request.path)
    return _build_still_clip(request, image, ImageConverter(image.mode, color.icc_profile, color.tags))


def _build_still_clip(request: DecodeRequest, image: Image.Image, converter: ImageConverter) -> DecodedClip:
    output_size = get_output_size(image.width, image.height, request.keep_aspect_ratio)
    return DecodedClip(
        duration=math.nan,
        frames=converter.convert_image(image, output_size)[np.newaxis],
        frame_indices=(0,) * request.frame_count,
        aspect_ratio=image.width / image.height,
        adjustments=Adjustments(notes=tuple(converter.notes)),
    )

"""Conversion of a decoded frame to SDR RGB as a player displays it: deinterlaced, cropped and rotated."""

import math
import struct
from dataclasses import dataclass
from functools import cache

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import Interpolation, VideoReformatter

from adfeat.errors import ClipError
from adfeat.media.aperture import Aperture
from adfeat.media.clip import check_frame_size, get_output_size
from adfeat.media.color_tags import UNSPECIFIED, ColorTags, get_color_matrix
from adfeat.media.picture import DOLBY_VISION_MESSAGE, PictureProperties
from adfeat.media.tone_mapping import convert_to_sdr, needs_sdr_conversion

ACCURATE_SCALING_FLAGS = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class Orientation:
    """The effect of a display matrix on a frame: an optional transpose, followed by flips."""

    is_transposed: bool = False
    flipped_axes: tuple[int, ...] = ()

    @classmethod
    def from_display_matrix(cls, display_matrix: bytes | None) -> "Orientation":
        if display_matrix is None:
            return cls()
        a, b, _, c, d = struct.unpack_from("5i", display_matrix)  # on display, x' = ax + cy and y' = bx + dy
        is_transposed = abs(b) > abs(a)
        axis_scales = (b, c) if is_transposed else (d, a)
        flipped_axes = tuple(axis for axis, scale in enumerate(axis_scales) if scale < 0)
        return cls(is_transposed, flipped_axes)


class FrameConverter:
    """Converts one clip's frames. The first frame sets the output size and orientation, even if the stream's change."""

    def __init__(self, keep_aspect_ratio: bool, picture: PictureProperties) -> None:
        self._keep_aspect_ratio = keep_aspect_ratio
        self._picture = picture
        self._output_size: tuple[int, int] | None = None
        self._orientation = Orientation()
        self._storage_aspect_ratio = 1.0
        self._reformatter = VideoReformatter()

    def convert_frame(self, frame: av.VideoFrame) -> np.ndarray:
        """Return `frame` as (height, width, 3) uint8 RGB, composited over white. `frame` is not modified."""
        check_frame_size(frame.width, frame.height)
        tags = ColorTags.from_video(frame).fill_unspecified(self._picture.color_tags)
        aperture = self._picture.aperture
        if aperture and aperture.stored_size != (frame.width, frame.height):  # the size has changed at a splice
            aperture = None
        if self._output_size is None:
            if tags.transfer == UNSPECIFIED and frame.side_data.get("DOVI_RPU_BUFFER") is not None:
                raise ClipError(DOLBY_VISION_MESSAGE)  # a remux has dropped the container's configuration record
            self._set_geometry(frame, aperture)
        pixels = self._convert_to_rgb(frame, tags, aperture)
        if self._orientation.is_transposed:
            pixels = pixels.swapaxes(0, 1)
        return np.flip(pixels, self._orientation.flipped_axes)

    def get_display_aspect_ratio(self, sample_aspect_ratio: float) -> float:
        """Return the display width divided by the display height of the first converted frame."""
        aspect_ratio = self._storage_aspect_ratio * sample_aspect_ratio
        return 1 / aspect_ratio if self._orientation.is_transposed else aspect_ratio

    def _set_geometry(self, frame: av.VideoFrame, aperture: Aperture | None) -> None:
        visible_area = aperture or frame
        self._output_size = get_output_size(visible_area.width, visible_area.height, self._keep_aspect_ratio)
        aspect_area = frame if aperture and aperture.has_stored_aspect_ratio else visible_area
        self._storage_aspect_ratio = aspect_area.width / aspect_area.height
        side_data = frame.side_data.get("DISPLAYMATRIX")
        display_matrix = self._picture.display_matrix if side_data is None else bytes(side_data)
        self._orientation = Orientation.from_display_matrix(display_matrix)

    def _convert_to_rgb(self, frame: av.VideoFrame, tags: ColorTags, aperture: Aperture | None) -> np.ndarray:
        """Scale to the output size first, so that tone mapping and compositing process few pixels."""
        assert self._output_size is not None
        is_transparent = has_alpha(frame.format.name)
        is_converted_to_sdr = needs_sdr_conversion(tags)
        if is_converted_to_sdr:
            pixel_format = "rgba64le" if is_transparent else "rgb48le"
        else:
            pixel_format = "rgba" if is_transparent else "rgb24"
        pixels: np.ndarray = self._reformatter.reformat(
            _extract_visible_lines(frame, aperture),
            *self._output_size,
            pixel_format,
            src_colorspace=get_color_matrix(tags, frame.width, frame.height).swscale_colorspace,
            src_color_range=frame.color_range,
            interpolation=None if self._output_size == (frame.width, frame.height) else ACCURATE_SCALING_FLAGS,
            threads=1,
        ).to_ndarray()
        colors = convert_to_sdr(pixels[..., :3], tags) if is_converted_to_sdr else pixels[..., :3]
        if not is_transparent:
            return colors
        opacity = pixels[..., 3:] / np.iinfo(pixels.dtype).max
        return (255 - (255 - colors) * opacity).round().astype(np.uint8)


@cache
def has_alpha(format_name: str) -> bool:
    """Return whether frames in the named pixel format can be transparent."""
    pixel_format = av.VideoFormat(format_name)
    return pixel_format.has_palette or any(component.is_alpha for component in pixel_format.components)


def _extract_visible_lines(frame: av.VideoFrame, aperture: Aperture | None) -> av.VideoFrame:
    """Crop to `aperture`, and deinterlace by keeping one field: it has no combing, and enough lines for IMAGE_SIZE."""
    filters = [("field", "top")] if frame.interlaced_frame else []
    if aperture:
        line_step = 2 if frame.interlaced_frame else 1
        top = math.ceil(aperture.top / line_step)
        height = math.ceil((aperture.top + aperture.height) / line_step) - top
        filters.append(("crop", f"w={aperture.width}:h={height}:x={aperture.left}:y={top}:exact=1"))
    if not filters:
        return frame
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base)
    filter_nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *filter_nodes, graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()

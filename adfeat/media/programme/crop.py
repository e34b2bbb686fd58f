"""Detection and removal of constant black bars around the picture."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from PIL import Image

from adfeat.media.clip import get_output_size
from adfeat.media.programme.frame_kinds import MAX_BLACK_LEVEL

_MIN_BAR_FRACTION = 0.015  # of the frame's height or width
_MAX_BAR_RATIO = 3  # between opposite bars
_SEGMENT_COUNT = 20  # into which each row or column is averaged, to reduce noise
_MAX_BAR_EXCESS = 10  # of a segment's luma over the bar's black level
_MAX_BAR_CHANNEL_DIFFERENCE = 12  # the picture's chroma bleeds into a thin bar
_MAX_RINGING_RATIO = 0.1  # of the brightest segment; a lossy codec spreads a bright edge into the bar
_EDGE_WIDTH_FRACTION = 0.02  # within which a soft edge reaches the picture's level
_FULL_LEVEL_RATIO = 0.85
_INTERIOR_DEPTH_EDGE_WIDTHS = 3
_MIN_EDGE_CONTRAST_RATIO = 0.55  # of the level in the interior; a vignette rises more slowly
_MAX_OUTSIDE_LEVEL_RATIO = 0.15  # of the edge's level, at one edge width outside it
_MIN_EDGE_COVERAGE = 0.5  # the fraction of an edge along which the picture is lit in some frame
_MIN_PICTURE_AREA = 0.2  # as a fraction of the frame
_MIN_STATIC_WINDOW_AREA = 0.4  # a smaller static picture with black on all sides is a logo
_MIN_MOVING_FRACTION = 0.25  # of a window's segments
_MIN_MOTION_LEVEL = 16


class Crop(NamedTuple):
    """The cropped fractions of the width or the height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 0.0
    bottom: float = 0.0

    @property
    def width(self) -> float:
        return 1 - self.left - self.right

    @property
    def height(self) -> float:
        return 1 - self.top - self.bottom


def may_have_bars(pixels: np.ndarray) -> bool:
    """Return whether a frame is black along two opposite edges."""
    return _has_black_edge_rows(pixels) or _has_black_edge_rows(pixels.swapaxes(0, 1))


def detect_crop(frames: Sequence[np.ndarray]) -> Crop:
    """Return the bars that are black in all the RGB `frames`, and that end at a straight edge of the picture."""
    is_letterboxed = all(_has_black_edge_rows(pixels) for pixels in frames)
    is_pillarboxed = all(_has_black_edge_rows(pixels.swapaxes(0, 1)) for pixels in frames)
    if not is_letterboxed and not is_pillarboxed:
        return Crop()
    peak_luma = np.asarray(Image.fromarray(reduce(np.maximum, frames)).convert("L"))
    height, width = peak_luma.shape
    rows = _find_lit_range(peak_luma) if is_letterboxed else range(height)
    columns = _find_lit_range(peak_luma.T) if is_pillarboxed else range(width)
    if not rows or not columns or not _is_picture_window(frames, rows, columns):
        return Crop()
    top, bottom = _measure_bars(peak_luma[:, columns.start : columns.stop], rows)
    left, right = _measure_bars(peak_luma.T[:, rows.start : rows.stop], columns)
    return Crop(left / width, top / height, right / width, bottom / height)


def crop_frame(pixels: np.ndarray, crop: Crop, output_size: tuple[int, int]) -> np.ndarray:
    """Return the picture inside `crop`, resized to the (width, height) in `output_size` if its size differs."""
    picture = _slice_picture(pixels, crop)
    if picture.shape[1::-1] == output_size:
        return picture
    return np.asarray(Image.fromarray(picture).resize(output_size, Image.Resampling.BILINEAR))


def get_cropped_size(pixels: np.ndarray, crop: Crop, keep_aspect_ratio: bool) -> tuple[int, int]:
    """Return the (width, height) at which a decoder returns the picture inside `crop`."""
    height, width, _ = _slice_picture(pixels, crop).shape
    return get_output_size(width, height, keep_aspect_ratio)


def _slice_picture(pixels: np.ndarray, crop: Crop) -> np.ndarray:
    height, width, _ = pixels.shape
    rows = slice(round(crop.top * height), height - round(crop.bottom * height))
    columns = slice(round(crop.left * width), width - round(crop.right * width))
    return pixels[rows, columns]


def _has_black_edge_rows(pixels: np.ndarray) -> bool:
    offset = int(len(pixels) * _MIN_BAR_FRACTION / 2)
    for row in (pixels[offset], pixels[-1 - offset]):
        color = (np.full(len(row), 1 / len(row), np.float32) @ row).tolist()
        if max(color) > MAX_BLACK_LEVEL or max(color) - min(color) > _MAX_BAR_CHANNEL_DIFFERENCE:
            return False
    return True


def _average_segments(luma: np.ndarray) -> np.ndarray:
    """Return the mean of each of _SEGMENT_COUNT parts of each row."""
    image = Image.fromarray(luma).resize((_SEGMENT_COUNT, len(luma)), Image.Resampling.BOX)
    return np.asarray(image, np.float32)


def _measure_excess(peak_luma: np.ndarray) -> np.ndarray:
    """Return the level of each row's segments above the black level of the outermost rows."""
    segments = _average_segments(peak_luma)
    offset = int(len(segments) * _MIN_BAR_FRACTION / 2)
    return segments - np.median(segments[[offset, -1 - offset]])


def _find_lit_range(peak_luma: np.ndarray) -> range:
    row_peaks = _measure_excess(peak_luma).max(axis=1)
    lit_indices = np.flatnonzero(row_peaks > max(_MAX_BAR_EXCESS, _MAX_RINGING_RATIO * row_peaks.max()))
    return range(lit_indices[0], lit_indices[-1] + 1) if len(lit_indices) else range(0)


def _is_picture_window(frames: Sequence[np.ndarray], rows: range, columns: range) -> bool:
    """Return whether the lit area is the picture, and not a logo on black."""
    height, width, _ = frames[0].shape
    area = len(rows) * len(columns) / (width * height)
    if area < _MIN_PICTURE_AREA:
        return False
    if area >= _MIN_STATIC_WINDOW_AREA or len(rows) == height or len(columns) == width:
        return True
    box = (columns.start, rows.start, columns.stop, rows.stop)
    lumas = [Image.fromarray(pixels).convert("L") for pixels in frames]
    windows = [luma.resize((_SEGMENT_COUNT, _SEGMENT_COUNT), Image.Resampling.BOX, box) for luma in lumas]
    levels = np.stack([np.asarray(window) for window in windows])
    moving_mask = np.abs(levels - np.median(levels, axis=0)) > _MIN_MOTION_LEVEL
    return bool(np.median(moving_mask.mean(axis=(1, 2))) >= _MIN_MOVING_FRACTION)


def _measure_bars(peak_luma: np.ndarray, lit_rows: range) -> tuple[int, int]:
    """Return the row counts of the top and the bottom bar, or zeros unless both are bars."""
    if len(lit_rows) == len(peak_luma):
        return 0, 0
    excess = _measure_excess(peak_luma)
    top = _find_edge(excess, lit_rows.start)
    bottom = _find_edge(excess[::-1], len(excess) - lit_rows.stop)
    if not top or not bottom:  # the picture is dark at one edge, or has a caption there, so the other edge is mirrored
        top = bottom = min(max(top, bottom), lit_rows.start, len(excess) - lit_rows.stop)
    if min(top, bottom) < _MIN_BAR_FRACTION * len(excess) or max(top, bottom) > _MAX_BAR_RATIO * min(top, bottom):
        return 0, 0
    return top, bottom


def _find_edge(excess: np.ndarray, first_lit_index: int) -> int:
    """Return the index of the first row at the picture's full level, or 0 if there is no straight and sharp edge."""
    edge_width = math.ceil(_EDGE_WIDTH_FRACTION * len(excess))
    levels = excess[first_lit_index:].mean(axis=1)[: _INTERIOR_DEPTH_EDGE_WIDTHS * edge_width + 1]
    edge_level = levels[: edge_width + 1].max()
    edge_index = first_lit_index + int((levels >= _FULL_LEVEL_RATIO * edge_level).argmax())
    coverage = (excess[edge_index] > _MAX_BAR_EXCESS).mean()
    outside_level = excess[max(0, first_lit_index - edge_width)].mean()
    is_sharp = (
        outside_level <= _MAX_OUTSIDE_LEVEL_RATIO * edge_level and edge_level >= _MIN_EDGE_CONTRAST_RATIO * levels.max()
    )
    return edge_index if is_sharp and coverage >= _MIN_EDGE_COVERAGE else 0

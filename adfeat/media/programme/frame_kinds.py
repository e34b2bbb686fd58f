"""Classification of RGB frames as black, color bars or picture, and of a sequence of frames as a slate."""

from bisect import bisect_left
from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby

import numpy as np
from PIL import Image

# Levels are 8-bit RGB values.
MAX_BLACK_LEVEL = 32  # covers analog setup, and limited-range video that is tagged as full range
_MAX_BLACK_CHANNEL_DIFFERENCE = 8
_THUMBNAIL_SIZE = (96, 96)
_MAX_EXCESS_BY_BLOCK_SIZE = {2: 12, 8: 4}  # of a block's luma over the median; a larger block has less noise
_DARK_CHECK_STRIDE = 8  # pixels
_MAX_BLACK_NOISE_PEAK = 140
_MARGIN_PIXELS = 2  # of a thumbnail; analog captures have artifacts there

_BAR_COLORS = [0b110, 0b011, 0b010, 0b101, 0b100, 0b001]  # RGB bits: yellow, cyan, green, magenta, red, blue
_CHANNEL_BITS = np.array([0b100, 0b010, 0b001])
_MIN_BAR_LEVEL = 100
_BAR_ROW_COUNT = 12
_MIN_MATCHING_ROW_COUNT = 2
_BAR_COLUMN_COUNT = 96
_MIN_BAR_COLUMN_COUNT = 3
_MAX_BAR_WIDTH_RATIO = 1.6

_MIN_CHANGE_LEVEL = 16
_MAX_FLAT_GRADIENT = 2
_MIN_FLAT_FRACTION = 0.5
_MAX_MOVING_FRACTION = 0.25  # of a slate's pixels, between typical consecutive samples
_MIN_STEP_FRACTION = 0.001  # of the pixels, when a countdown's digit changes
_MIN_COUNTDOWN_STEP_COUNT = 2
_MAX_STEP_JITTER_SECONDS = 0.3
_MIN_SLATE_LINE_COUNT = 3
_MIN_TITLE_BLACK_FRACTION = 0.6
_FADE_SECONDS = 2
_MAX_FADED_RATIO = 0.6
_PEAK_QUANTILE = 0.999


class FrameKind(Enum):
    BLACK = auto()
    BARS = auto()
    PICTURE = auto()


def create_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return a small RGB copy of a frame, with less noise."""
    return np.asarray(Image.fromarray(pixels).resize(_THUMBNAIL_SIZE, Image.Resampling.BOX))


def classify_thumbnail(thumbnail: np.ndarray) -> FrameKind:
    if _is_black(thumbnail):
        return FrameKind.BLACK
    return FrameKind.BARS if _has_color_bars(thumbnail) else FrameKind.PICTURE


def may_be_black_or_bars(pixels: np.ndarray) -> bool:
    """Return whether a frame is black or color bars, with a margin for the differences between decoders."""
    interior = slice(_DARK_CHECK_STRIDE, -_DARK_CHECK_STRIDE, _DARK_CHECK_STRIDE)
    is_dark = pixels[interior, interior].max(initial=0) <= _MAX_BLACK_NOISE_PEAK
    return _is_black(create_thumbnail(pixels), tolerance_scale=2) if is_dark else _has_color_bars(pixels)


def is_static_graphic(thumbnails: Sequence[np.ndarray]) -> bool:
    """Return whether consecutive samples consist mostly of flat areas that do not move, unlike camera footage."""
    lumas = _stack_lumas(thumbnails)
    flat_fraction = (np.abs(np.diff(lumas, axis=2)) <= _MAX_FLAT_GRADIENT).mean()
    moving_fraction = np.median(_measure_changed_fractions(lumas)) if len(lumas) > 1 else 0
    return bool(flat_fraction >= _MIN_FLAT_FRACTION and moving_fraction <= _MAX_MOVING_FRACTION)


def has_constant_background(thumbnails: Sequence[np.ndarray]) -> bool:
    """Return whether most pixels keep their level in all samples. Slow camera footage changes them cumulatively."""
    return bool((np.ptp(_stack_lumas(thumbnails), axis=0) > _MIN_CHANGE_LEVEL).mean() <= _MAX_MOVING_FRACTION)


def is_countdown(thumbnails: Sequence[np.ndarray], sample_seconds: Sequence[float]) -> bool:
    """Return whether a small area changes once a second, and nothing changes in between."""
    changed_fractions = _measure_changed_fractions(_stack_lumas(thumbnails))
    step_seconds = np.array(sample_seconds[1:])[changed_fractions > _MIN_STEP_FRACTION]
    return bool(
        len(step_seconds) >= _MIN_COUNTDOWN_STEP_COUNT
        and changed_fractions.max() <= _MAX_MOVING_FRACTION
        and np.abs(np.diff(step_seconds) - 1).max() <= _MAX_STEP_JITTER_SECONDS
    )


def is_title_card(thumbnails: Sequence[np.ndarray]) -> bool:
    """Return whether each sample is a logo, or fewer lines of text than a slate has, on black."""
    for thumbnail in thumbnails:
        lit_mask = thumbnail.max(axis=2) > MAX_BLACK_LEVEL
        line_count = sum(is_lit for is_lit, _ in groupby(lit_mask.any(axis=1).tolist()))
        if 1 - lit_mask.mean() < _MIN_TITLE_BLACK_FRACTION or line_count >= _MIN_SLATE_LINE_COUNT:
            return False
    return True


def is_fade_out(thumbnails: Sequence[np.ndarray], sample_seconds: Sequence[float]) -> bool:
    """Return whether the highlights of the last sample are much darker than those of a recent one."""
    start_index = bisect_left(sample_seconds, sample_seconds[-1] - _FADE_SECONDS)
    peak_levels = np.quantile(_stack_lumas(thumbnails[start_index:]), _PEAK_QUANTILE, axis=(1, 2))
    return bool(peak_levels[-1] < _MAX_FADED_RATIO * peak_levels.max())


def _is_black(thumbnail: np.ndarray, tolerance_scale: int = 1) -> bool:
    color = thumbnail.reshape(-1, 3).mean(axis=0)
    if (
        color.max() > tolerance_scale * MAX_BLACK_LEVEL
        or np.ptp(color) > tolerance_scale * _MAX_BLACK_CHANNEL_DIFFERENCE
    ):
        return False
    interior = slice(_MARGIN_PIXELS, -_MARGIN_PIXELS)
    luma = Image.fromarray(thumbnail[interior, interior]).convert("L")
    for block_size, max_excess in _MAX_EXCESS_BY_BLOCK_SIZE.items():
        blocks = np.asarray(luma.reduce(block_size))
        if blocks.max() - np.median(blocks) > tolerance_scale * max_excess:
            return False
    return True


def _has_color_bars(pixels: np.ndarray) -> bool:
    """Return whether several rows cross the sequence of colors that SMPTE, EBU and HD bars share."""
    height, width, _ = pixels.shape
    row_indices = (2 * np.arange(_BAR_ROW_COUNT) + 1) * height // (2 * _BAR_ROW_COUNT)
    column_indices = (2 * np.arange(_BAR_COLUMN_COUNT) + 1) * width // (2 * _BAR_COLUMN_COUNT)
    rows = (pixels[row_indices][:, column_indices] > _MIN_BAR_LEVEL) @ _CHANNEL_BITS
    return sum(_has_bar_sequence(row) for row in rows.tolist()) >= _MIN_MATCHING_ROW_COUNT


def _has_bar_sequence(row: list[int]) -> bool:
    if not set(_BAR_COLORS) <= set(row):
        return False
    runs = [(color, len(list(group))) for color, group in groupby(row)]
    runs = [(color, width) for color, width in runs if width >= _MIN_BAR_COLUMN_COUNT]
    for start_index in range(len(runs)):
        colors, widths = zip(*runs[start_index : start_index + len(_BAR_COLORS)])
        if list(colors) == _BAR_COLORS and max(widths) <= _MAX_BAR_WIDTH_RATIO * min(widths):
            return True
    return False


def _stack_lumas(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(thumbnail).convert("L"), np.int16) for thumbnail in thumbnails])


def _measure_changed_fractions(lumas: np.ndarray) -> np.ndarray:
    return (np.abs(np.diff(lumas, axis=0)) > _MIN_CHANGE_LEVEL).mean(axis=(1, 2))

"""Conversion of HDR and wide-gamut RGB to SDR with BT.709 primaries.

swscale can do this too, but takes seconds to build its lookup table for each clip.
"""

from functools import cache

import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

from adfeat.media.color_tags import UNSPECIFIED, ColorTags

TONE_MAPPING_NOTE = "tone-mapped HDR to SDR"

# CIE xy chromaticities. Every white point is mapped to white, so DCI-P3 is treated like Display P3.
_D65_WHITE = (0.3127, 0.3290)
_BT709_PRIMARIES = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))
_P3_PRIMARIES = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_WIDE_GAMUT_PRIMARIES: dict[int, tuple[tuple[float, float], ...]] = {
    ColorPrimaries.BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    ColorPrimaries.SMPTE431: _P3_PRIMARIES,
    ColorPrimaries.SMPTE432: _P3_PRIMARIES,
}

_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408: the level of SDR white in HDR
_KNEE_LEVEL = 0.75  # of reference white; darker colors keep their level, and brighter ones are compressed
_SDR_GAMMA = 2.4  # ITU-R BT.1886

# ITU-R BT.2100
_PQ_PEAK_NITS = 10_000
_PQ_M1 = 2610 / 16384
_PQ_M2 = 2523 / 32
_PQ_C1 = 107 / 128
_PQ_C2 = 2413 / 128
_PQ_C3 = 2392 / 128
_HLG_PEAK_NITS = 1000
_HLG_SYSTEM_GAMMA = 1.2  # at _HLG_PEAK_NITS
_HLG_A = 0.17883277
_HLG_B = 0.28466892
_HLG_C = 0.55991073

# IEC 61966-2-1
_SRGB_OFFSET = 0.055
_SRGB_EXPONENT = 2.4
_SRGB_LINEAR_SLOPE = 12.92
_SRGB_MAX_LINEAR_SIGNAL = 0.04045


def needs_sdr_conversion(tags: ColorTags) -> bool:
    """Return whether pixels with these tags are HDR or wide-gamut."""
    return tags.is_hdr or tags.primaries in _WIDE_GAMUT_PRIMARIES


def convert_to_sdr(pixels: np.ndarray, tags: ColorTags) -> np.ndarray:
    """Return (height, width, 3) uint8 or uint16 RGB `pixels` as uint8 SDR. Colors outside BT.709 are clipped.

    The tone curve is fixed, so the result depends neither on other frames nor on mastering metadata.
    """
    primaries = ColorPrimaries.BT2020 if tags.primaries == UNSPECIFIED else tags.primaries
    rgb_to_xyz = _build_rgb_to_xyz_matrix(_WIDE_GAMUT_PRIMARIES.get(primaries, _BT709_PRIMARIES))
    linear_table = _build_linear_table(tags.transfer, np.iinfo(pixels.dtype).max)
    linear = linear_table.take(pixels.reshape(-1, 3).T)  # (3, pixel_count)
    if tags.transfer == ColorTrc.ARIB_STD_B67:  # HLG encodes scene light, to which the display applies a gamma
        luminance = rgb_to_xyz[1] @ linear
        linear *= luminance ** (_HLG_SYSTEM_GAMMA - 1) * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
    linear = np.linalg.solve(_build_rgb_to_xyz_matrix(_BT709_PRIMARIES), rgb_to_xyz) @ linear
    if tags.is_hdr:
        linear *= _compute_highlight_gain(linear.max(axis=0))
    signal = _encode_sdr(linear.clip(0, 1), tags.transfer)
    return np.stack((signal * 255).round().astype(np.uint8), axis=-1).reshape(pixels.shape)


def _compute_highlight_gain(levels: np.ndarray) -> np.ndarray:
    """Return the gain that maps [_KNEE_LEVEL, ∞) smoothly to [_KNEE_LEVEL, 1). One gain per pixel preserves hue."""
    levels = np.maximum(levels, _KNEE_LEVEL)
    headroom = 1 - _KNEE_LEVEL
    excess = levels - _KNEE_LEVEL
    return (_KNEE_LEVEL + headroom * excess / (excess + headroom)) / levels


@cache
def _build_rgb_to_xyz_matrix(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    xyz_columns = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65_WHITE)]).T
    primary_columns = xyz_columns[:, :3]
    return (primary_columns * np.linalg.solve(primary_columns, xyz_columns[:, 3])).astype(np.float32)


@cache
def _build_linear_table(transfer: int, max_code: int) -> np.ndarray:
    """Return the linear light for each code value: relative to SDR white, or for HLG to the scene's peak."""
    signal = np.linspace(0, 1, max_code + 1)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / _PQ_M2)
        nits = _PQ_PEAK_NITS * (np.maximum(power - _PQ_C1, 0) / (_PQ_C2 - _PQ_C3 * power)) ** (1 / _PQ_M1)
        linear = nits / _REFERENCE_WHITE_NITS
    elif transfer == ColorTrc.ARIB_STD_B67:
        linear = np.where(signal <= 1 / 2, signal**2 / 3, (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)
    elif transfer == ColorTrc.IEC61966_2_1:
        power_segment = ((signal + _SRGB_OFFSET) / (1 + _SRGB_OFFSET)) ** _SRGB_EXPONENT
        linear = np.where(signal <= _SRGB_MAX_LINEAR_SIGNAL, signal / _SRGB_LINEAR_SLOPE, power_segment)
    else:
        linear = signal**_SDR_GAMMA
    return linear.astype(np.float32)


def _encode_sdr(linear: np.ndarray, source_transfer: int) -> np.ndarray:
    """Return the signal in [0, 1], with the sRGB curve if the source has it, and otherwise with BT.1886's."""
    if source_transfer != ColorTrc.IEC61966_2_1:
        return linear ** (1 / _SDR_GAMMA)
    linear_segment = linear * _SRGB_LINEAR_SLOPE
    power_segment = (1 + _SRGB_OFFSET) * linear ** (1 / _SRGB_EXPONENT) - _SRGB_OFFSET
    return np.where(linear_segment <= _SRGB_MAX_LINEAR_SIGNAL, linear_segment, power_segment)

"""The color tags of a picture, as ITU-T H.273 code points, and the YUV matrix that they select."""

from typing import NamedTuple

import av
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc

from adfeat.errors import ClipError

UNSPECIFIED = 2  # for each of the three tags


class ColorMatrix(NamedTuple):
    """A YUV matrix: its identifier in swscale, and the weights of red and blue in luma."""

    swscale_colorspace: Colorspace
    red_weight: float
    blue_weight: float


BT601 = ColorMatrix(Colorspace.ITU601, 0.299, 0.114)
_BT709 = ColorMatrix(Colorspace.ITU709, 0.2126, 0.0722)
_BT2020 = ColorMatrix(Colorspace.BT2020, 0.2627, 0.0593)
_COLOR_MATRICES = {1: _BT709, 5: BT601, 6: BT601, 9: _BT2020, 10: _BT2020}
_UNSUPPORTED_MATRIX_NAMES = {8: "YCgCo", 14: "ICtCp", 15: "IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}
_MIN_HD_WIDTH = 1280  # pixels
_MAX_SD_HEIGHT = 576  # pixels
_SD_SIZE_WITH_VBI = (720, 608)  # pixels


class ColorTags(NamedTuple):
    """The color primaries, transfer function and YUV matrix that a file declares."""

    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED

    @classmethod
    def from_video(cls, source: av.VideoFrame | av.VideoCodecContext) -> "ColorTags":
        return cls(source.color_primaries, source.color_trc, source.colorspace)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

    def fill_unspecified(self, defaults: "ColorTags") -> "ColorTags":
        """Return these tags, with the value from `defaults` for each one that is unspecified."""
        tags = ColorTags(*(default if tag == UNSPECIFIED else tag for tag, default in zip(self, defaults)))
        if self.transfer == ColorTrc.BT2020_10 and defaults.transfer == ColorTrc.ARIB_STD_B67:
            return tags._replace(transfer=defaults.transfer)  # broadcast HLG declares this transfer for SDR receivers
        return tags


def get_color_matrix(tags: ColorTags, width: int, height: int) -> ColorMatrix:
    """Return the matrix for a frame of the given size. Raises ClipError for one that swscale cannot apply.

    As in players, an unspecified matrix is BT.2020 with those primaries, BT.709 for HD, and BT.601 for SD.
    """
    if tags.matrix in _UNSUPPORTED_MATRIX_NAMES:
        matrix_name = _UNSUPPORTED_MATRIX_NAMES[tags.matrix]
        raise ClipError(f"its color matrix is {matrix_name}, which is not supported. Export it as YCbCr or RGB")
    if tags.matrix in _COLOR_MATRICES:
        return _COLOR_MATRICES[tags.matrix]
    if tags.primaries == ColorPrimaries.BT2020 or tags.is_hdr:
        return _BT2020
    is_sd = (width < _MIN_HD_WIDTH and height <= _MAX_SD_HEIGHT) or (width, height) == _SD_SIZE_WITH_VBI
    return BT601 if is_sd else _BT709

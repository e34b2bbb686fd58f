"""Conversion of a Pillow image to sRGB, according to its ICC profile or its color tags."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from adfeat.errors import ClipError
from adfeat.media.color_tags import ColorTags
from adfeat.media.tone_mapping import TONE_MAPPING_NOTE, convert_to_sdr, needs_sdr_conversion

_MODES_BY_COLOR_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}  # by ICC signature
_GRAYSCALE_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L")
_MAX_CACHED_TRANSFORMS = 8
_PROBE_LEVELS = range(0, 256, 17)
_MAX_SRGB_DIFFERENCE = 2  # of 255; variants of the sRGB profile differ by rounding


class ImageConverter:
    """Converts a still image, or each frame of an animation.

    Attributes:
        notes: Phrases for `Adjustments.notes`.
    """

    def __init__(self, mode: str, icc_profile: bytes | None, tags: ColorTags) -> None:
        """Prepare for images in Pillow's `mode`. A usable `icc_profile` overrides `tags`, unless they declare HDR.

        Raises ClipError for a CMYK image with an unusable profile. For other images, as in browsers, it is ignored.
        """
        self.notes: list[str] = []
        self._tags = tags
        self._transform: ImageCms.ImageCmsTransform | None = None
        if tags.is_hdr:
            self.notes.append(TONE_MAPPING_NOTE)
        elif icc_profile and mode != "LAB":  # Pillow converts Lab with a built-in profile
            self._load_profile(mode, icc_profile)
        elif mode == "CMYK":
            self.notes.append("approximated the colors of CMYK without an ICC profile")

    def convert_image(self, image: Image.Image, output_size: tuple[int, int]) -> np.ndarray:
        """Return `image` at `output_size` as (height, width, 3) uint8 RGB. Transparency is composited over white."""
        if not (self._transform and image.mode == "CMYK"):
            image = _convert_to_rgb(image)
        image = image.resize(output_size, Image.Resampling.BILINEAR)
        if self._transform:
            return np.array(self._transform.apply(image.convert(self._transform.input_mode)))
        pixels = np.array(image)
        return convert_to_sdr(pixels, self._tags) if needs_sdr_conversion(self._tags) else pixels

    def _load_profile(self, mode: str, icc_profile: bytes) -> None:
        try:
            self._transform = _build_transform(icc_profile, mode)
        except (OSError, ValueError, ImageCms.PyCMSError) as error:
            if mode == "CMYK":
                raise ClipError(f"it is CMYK, and its ICC profile is invalid ({error}). Export it as sRGB") from error
            self.notes.append("ignored an invalid ICC profile")
        else:
            self._tags = ColorTags()


@lru_cache(_MAX_CACHED_TRANSFORMS)
def _build_transform(icc_profile: bytes, image_mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the perceptual transform to sRGB, or None if the profile is equivalent to sRGB."""
    profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
    color_space = profile.profile.xcolor_space
    input_mode = _MODES_BY_COLOR_SPACE.get(color_space, "")
    expected_mode = "CMYK" if image_mode == "CMYK" else "RGB"
    if input_mode != expected_mode and not (input_mode == "L" and image_mode in _GRAYSCALE_MODES):
        raise ValueError(f"its color space is {color_space.strip()}")
    transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), input_mode, "RGB")
    return None if input_mode != "CMYK" and _is_identity(transform) else transform


def _is_identity(transform: ImageCms.ImageCmsTransform) -> bool:
    probe_colors = np.array([list(product(_PROBE_LEVELS, repeat=3))], np.uint8)
    probe = Image.fromarray(probe_colors).convert(transform.input_mode)
    differences = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return np.abs(differences).max() <= _MAX_SRGB_DIFFERENCE


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return `image` as 8-bit RGB, with any transparency composited over white."""
    if image.mode.startswith("I"):  # 16-bit grayscale, which Pillow would clip instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")

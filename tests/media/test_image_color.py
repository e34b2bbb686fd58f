"""ICC profiles and color tags of still images."""

import struct
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from adfeat.errors import ClipError
from tests.media.pictures import (
    BT2020,
    COLORS,
    DISPLAY_P3,
    PQ,
    SRGB,
    build_display_p3_profile,
    build_icc_profile,
    decode_picture,
    draw_quadrants,
    encode_bt2020,
    encode_display_p3,
    encode_icc_numbers,
    read_quadrants,
)

MAX_COLOR_ERROR = 4  # of 255
MAX_8_BIT_PQ_ERROR = 8  # of 255; one step of PQ is about four of SDR
SRGB_LEVEL_OF_HALF_LIGHT = 188
MUTED_COLORS = COLORS // 2 + 80  # 8-bit PQ is too coarse for the weakest channel of a saturated color


def build_cmyk_profile():
    """Return a profile in which only black ink has an effect: at 100%, it reflects half of the light."""
    identity_curve = struct.pack(">HH", 0, 65535)
    table = [np.array([0.9642, 1, 0.8249]) * (1 - black / 2) * 32768 for *_, black in product((0, 1), repeat=4)]
    header = b"mft2\0\0\0\0\4\3\2\0" + encode_icc_numbers(*np.eye(3).ravel()) + struct.pack(">HH", 2, 2)
    lookup = header + identity_curve * 4 + np.array(table, ">u2").tobytes() + identity_curve * 3
    return build_icc_profile(b"CMYK", {b"A2B0": lookup}, b"scnr")


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tiff", "avif"])
def test_rgb_profile_is_applied(extension):
    image = Image.fromarray(draw_quadrants(encode_display_p3(COLORS)))
    image.save(f"a.{extension}", icc_profile=build_display_p3_profile())
    assert np.abs(read_quadrants(decode_picture(f"a.{extension}").frames[0]) - COLORS).max() <= MAX_COLOR_ERROR


def test_gray_profile_is_applied_and_transparency_stays_white():
    linear_profile = build_icc_profile(b"GRAY", {b"kTRC": b"curv" + bytes(8)})
    pixels = draw_quadrants(np.uint8([(128, 255), (0, 0), (0, 255), (255, 255)]))
    Image.fromarray(pixels).save("a.png", icc_profile=linear_profile)
    levels = read_quadrants(decode_picture("a.png").frames[0])[:, 1]
    assert levels == pytest.approx([SRGB_LEVEL_OF_HALF_LIGHT, 255, 0, 255], abs=1)


@pytest.mark.parametrize("extension", ["jpg", "tiff"])
def test_cmyk_profile_is_applied(extension):
    Image.new("CMYK", (16, 16), (200, 0, 0, 0)).save(f"a.{extension}", icc_profile=build_cmyk_profile())
    assert decode_picture(f"a.{extension}").frames.min() >= 255 - MAX_COLOR_ERROR


def test_srgb_profile_changes_no_pixel():
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    gamma_offset = profile.index(b"para") + 12
    profile[gamma_offset : gamma_offset + 4] = encode_icc_numbers(2.42)  # published variants differ by this much
    Image.fromarray(pixels).save("a.png", icc_profile=bytes(profile))
    assert np.array_equal(decode_picture("a.png").frames[0], pixels)


@pytest.mark.parametrize("profile", [b"no profile", build_display_p3_profile()[:200], build_cmyk_profile()], ids=len)
def test_invalid_profile_of_an_rgb_image_is_ignored_with_a_note(profile):
    Image.fromarray(draw_quadrants()).save("a.png", icc_profile=profile)
    clip = decode_picture("a.png")
    assert np.array_equal(clip.frames[0], draw_quadrants())
    assert clip.adjustments.notes == ("ignored an invalid ICC profile",)


def test_cmyk_image_with_an_invalid_profile_is_rejected():
    Image.new("CMYK", (16, 16)).save("a.jpg", icc_profile=build_cmyk_profile()[:200])
    with pytest.raises(ClipError, match="CMYK, and its ICC profile is invalid"):
        decode_picture("a.jpg")


@pytest.mark.parametrize(
    ("primaries", "transfer", "colors"),
    [
        (DISPLAY_P3, SRGB, encode_display_p3(MUTED_COLORS)),
        (BT2020, PQ, (encode_bt2020(MUTED_COLORS, PQ) * 255).round()),
    ],
)
def test_avif_color_tags_are_applied(primaries, transfer, colors):
    path = Path("a.avif")
    Image.fromarray(draw_quadrants(colors.astype(np.uint8))).save(path, quality=100)
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"nclx") + 4, primaries, transfer)
    path.write_bytes(content)
    assert np.abs(read_quadrants(decode_picture(path).frames[0]) - MUTED_COLORS).max() <= MAX_8_BIT_PQ_ERROR

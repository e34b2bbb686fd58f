"""Animated WebP, PNG and AVIF images."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from PIL.PngImagePlugin import Blend, Disposal

from adfeat.errors import ClipError
from adfeat.media import animation
from tests.media.pictures import COLORS, build_display_p3_profile, decode_picture, encode_display_p3
from tests.media.test_formats import EXIF_ROTATE_90_CLOCKWISE, import_decord_backend

MAX_COLOR_ERROR = 4  # of 255
EXTENSIONS = ["webp", "png", "avif"]


def write_animation(extension, colors, duration, **options):
    images = [Image.new("RGBA", (33, 20), tuple(color)) for color in colors]
    images[0].save(f"a.{extension}", save_all=True, append_images=images[1:], duration=duration, **options)
    return Path(f"a.{extension}")


def assert_sampled_colors(clip, expected_colors):
    colors = clip.frames[list(clip.frame_indices), 10, 10].astype(int)
    assert np.abs(colors - expected_colors).max() <= MAX_COLOR_ERROR


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_each_frame_is_displayed_for_its_own_duration(extension):
    clip = decode_picture(write_animation(extension, COLORS[:3], [400, 1000, 1600], loop=3))
    assert clip.duration == 3
    assert clip.waveform is None
    assert_sampled_colors(clip, COLORS[:3].repeat([2, 5, 8], axis=0))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_delay_of_at_most_10_milliseconds_becomes_100(extension):
    clip = decode_picture(write_animation(extension, COLORS[:3], [0, 10, 0]))
    assert clip.duration == pytest.approx(0.3)
    assert_sampled_colors(clip, COLORS[:3].repeat(5, axis=0))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_transparency_profile_and_orientation_apply_to_every_frame(extension):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATE_90_CLOCKWISE
    colors = [(0, 0, 0, 128), (0, 0, 0, 0), encode_display_p3(COLORS)[0]]
    path = write_animation(extension, colors, 1000, exif=exif, icc_profile=build_display_p3_profile(), lossless=True)
    clip = decode_picture(path)
    assert clip.frames.shape[1:3] == (33, 20)
    assert_sampled_colors(clip, np.repeat([(127, 127, 127), (255, 255, 255), COLORS[0]], 5, axis=0))


@pytest.mark.parametrize(
    ("disposal", "expected_color"),
    [
        (Disposal.OP_NONE, (0, 127, 128)),
        (Disposal.OP_PREVIOUS, (127, 0, 128)),
        (Disposal.OP_BACKGROUND, (127, 127, 255)),
    ],
)
def test_png_frame_is_blended_over_the_disposed_canvas(disposal, expected_color):
    colors = [(255, 0, 0), (0, 255, 0), (0, 0, 255, 128)]
    disposals = [Disposal.OP_NONE, disposal, Disposal.OP_NONE]
    clip = decode_picture(write_animation("png", colors, 1000, disposal=disposals, blend=Blend.OP_OVER))
    assert_sampled_colors(clip, np.repeat([*colors[:2], expected_color], 5, axis=0))


def test_png_default_image_is_not_a_frame():
    clip = decode_picture(write_animation("png", COLORS, 1000, default_image=True))
    assert_sampled_colors(clip, COLORS[1:].repeat(5, axis=0))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_truncated_animation_is_rejected(extension):
    path = write_animation(extension, COLORS, 1000)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ClipError, match=r"(?i)truncated"):
        decode_picture(path)


@pytest.mark.parametrize(("limit_name", "limit"), [("_MAX_FRAME_COUNT", 3), ("_MAX_TOTAL_PIXELS", 3 * 33 * 20)])
def test_animation_above_a_size_limit_is_rejected(limit_name, limit, monkeypatch):
    monkeypatch.setattr(animation, limit_name, limit)
    with pytest.raises(ClipError, match="4 frames of 33×20, above"):
        decode_picture(write_animation("webp", COLORS, 100))


def test_animation_above_the_duration_limit_is_rejected():
    with pytest.raises(ClipError, match="longer than the limit"):
        decode_picture(write_animation("webp", COLORS, 200_000))


def test_animation_is_read_when_decord_is_selected():
    clip = decode_picture(write_animation("webp", COLORS[:3], 1000), import_decord_backend())
    assert_sampled_colors(clip, COLORS[:3].repeat(5, axis=0))


def test_start_and_end_select_a_part_of_an_animation():
    clip = decode_picture(write_animation("webp", COLORS, 1000), start_seconds=1.5, end_seconds=3)
    assert_sampled_colors(clip, COLORS[1:3].repeat([5, 10], axis=0))
    assert (clip.adjustments.start, clip.adjustments.end, clip.adjustments.file_duration) == (1.5, 3, 4)

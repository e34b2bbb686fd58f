"""Cropping constant black bars."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.media.programme import deliveries as parts
from tests.media.programme.deliveries import AD, BARS, HEIGHT, WIDTH, write_delivery
from tests.media.timecoded import decode_file


def pad_frame(pixels, row_count, column_count):
    return np.pad(pixels, ((row_count, row_count), (column_count, column_count), (0, 0)))


def decode_drawn_frames(draw, **request_fields):
    path = write_delivery("a.mov", [AD._replace(draw=draw, seconds=0.5)])
    return decode_file(path, isolate_programme=True, **request_fields)


@pytest.mark.parametrize(("row_count", "column_count"), [(12, 0), (0, 16), (0, 90), (12, 16), (30, 40)])
def test_bars_are_cropped_exactly_and_the_aspect_ratio_follows(row_count, column_count):
    def draw_gray_footage(index):
        return parts.draw_footage(index)[..., [0, 0, 0]] // 4 + 20 * index + 60

    clip = decode_drawn_frames(lambda index: pad_frame(draw_gray_footage(index), row_count, column_count))
    assert np.array_equal(clip.frames, decode_drawn_frames(draw_gray_footage).frames)
    assert clip.aspect_ratio == pytest.approx(WIDTH / HEIGHT)


def test_raised_noisy_bars_with_soft_edges_are_cropped():
    def draw_analog_letterbox(index):
        image = Image.fromarray(pad_frame(np.full((180, 320, 3), 150, np.uint8), 30, 0))
        noise = np.random.default_rng(index).integers(10, 28, (240, 320, 1), np.uint8)
        return np.asarray(image.filter(ImageFilter.GaussianBlur(1))) + noise

    assert decode_drawn_frames(draw_analog_letterbox).adjustments.crop == pytest.approx((0, 1 / 8, 0, 1 / 8), abs=0.01)


def draw_vignette(index):
    rows, columns = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    return (parts.draw_footage(index) * np.clip(2.7 - 3 * np.hypot(rows, columns), 0, 1)[..., np.newaxis]).astype(
        np.uint8
    )


def draw_dark_floor(index):
    return np.pad(parts.draw_footage(index), ((0, 20), (0, 0), (0, 0)))


def draw_rectangular_logo(index):
    return pad_frame(np.full((40, 60, 3), 255, np.uint8), 16, 18)


def draw_letterbox_with_one_full_frame(index):
    return parts.draw_footage(index) if index == 4 else pad_frame(parts.draw_footage(index)[12:-12], 12, 0)


@pytest.mark.parametrize(
    "draw", [parts.draw_logo, draw_rectangular_logo, draw_vignette, draw_dark_floor, draw_letterbox_with_one_full_frame]
)
def test_black_areas_that_are_not_constant_bars_are_kept(draw):
    assert not any(decode_drawn_frames(draw, frame_count=1).adjustments.crop)


def test_bars_are_judged_without_the_leader():
    letterboxed_ad = AD._replace(draw=lambda index: pad_frame(parts.draw_footage(index)[12:-12], 12, 0), seconds=1)
    clip = decode_file(write_delivery("a.mov", [BARS, letterboxed_ad]), isolate_programme=True)
    assert clip.adjustments.crop == pytest.approx((0, 1 / 6, 0, 1 / 6), abs=0.015)


def test_large_frame_is_cropped_before_it_is_reduced():
    def draw_pillarboxed_stripes(index):  # the whole frame at 224 pixels could not resolve their period of 8 pixels
        stripes = np.resize(np.repeat(np.array([60, 250], np.uint8), 4), 400)
        return pad_frame(np.tile(stripes[:, np.newaxis], (540, 1, 3)), 0, 280)

    clip = decode_drawn_frames(draw_pillarboxed_stripes)
    assert clip.frames.shape[1:] == (224, 224, 3)
    assert clip.frames[0, 112].std() > 55
    assert clip.aspect_ratio == pytest.approx(400 / 540, abs=0.02)
    caption_clip = decode_file("a.mov", isolate_programme=True, keep_aspect_ratio=True)
    assert caption_clip.adjustments.crop == clip.adjustments.crop


def test_still_image_is_not_cropped():
    Image.fromarray(pad_frame(parts.draw_footage(0), 12, 0)).save("a.png")
    assert decode_file("a.png", isolate_programme=True).frames.shape == (1, HEIGHT + 24, WIDTH, 3)

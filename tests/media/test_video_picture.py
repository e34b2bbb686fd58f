"""Tone mapping, cropping and transparency of video."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from adfeat.errors import ClipError
from adfeat.media.aperture import Aperture
from adfeat.media.color_tags import ColorTags
from adfeat.media.frame_conversion import FrameConverter
from adfeat.media.nvdec import NvdecDecoder
from adfeat.media.picture import PictureProperties
from adfeat.media.protocol import NvdecStatus
from adfeat.media.tone_mapping import convert_to_sdr
from tests.media.pictures import (
    BT2020,
    COLORS,
    HLG,
    PQ,
    add_sample_entry_box,
    build_box,
    build_clap_box,
    build_nclx_box,
    decode_picture,
    draw_quadrants,
    encode_bt2020,
    encode_pq,
    read_quadrants,
    write_frames,
)
from tests.media.test_formats import INTERLACED_OPTIONS, import_decord_backend

MAX_COLOR_ERROR = 4  # of 255
BT709_TRANSFER = 1
GREEN = (32, 176, 64)
HEVC_OPTIONS = {"preset": "ultrafast", "x265-params": "log-level=none:qp=4:pools=none"}
LOSSLESS_OPTIONS = {"preset": "ultrafast", "qp": "0"}
MATROSKA_UNKNOWN_DISPLAY_UNIT = b"\x54\xb2\x81\x04"
MATROSKA_PIXEL_CROP_TOP_PREFIX = b"\x54\xbb\x81"


def write_bt2020_clip(path, transfer, has_stream_tags=True, width=96, height=64):
    pixels = draw_quadrants((encode_bt2020(COLORS, transfer) * 65535).astype(np.uint16), width, height)
    frame = av.VideoFrame.from_ndarray(pixels, "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace=BT2020, dst_color_range="MPEG")
    tags = {"color_primaries": BT2020, "color_trc": transfer, "colorspace": BT2020} if has_stream_tags else {}
    path = write_frames(path, [frame], "libx265", HEVC_OPTIONS, **tags)
    if not has_stream_tags:
        add_sample_entry_box(path, build_nclx_box(BT2020, transfer, BT2020))
    return path


def create_bordered_frame(size, rectangle, pixel_format="yuv422p"):
    """Return a white frame of `size`, in which `rectangle` (left, top, width and height) is GREEN."""
    left, top, width, height = rectangle
    pixels = np.full((size[1], size[0], 3), 255, np.uint8)
    pixels[top : top + height, left : left + width] = GREEN
    return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=pixel_format, interpolation="POINT")


def assert_all_green(clip):
    assert np.abs(clip.frames.astype(int) - GREEN).max() <= MAX_COLOR_ERROR


def write_clean_aperture_clip(rotation_degrees=0, options=None):
    frame = create_bordered_frame((128, 96), (32, 8, 80, 48))
    path = write_frames("a.mov", [frame], options=LOSSLESS_OPTIONS | (options or {}), rotation_degrees=rotation_degrees)
    add_sample_entry_box(path, build_clap_box(80, 48, x_offset=8, y_offset=-16))
    return path


def write_webm_with_alpha(codec, opaque_quadrants):
    """Write a frame for each index in `opaque_quadrants`. Only the colors change completely, every ninth frame."""
    frames = []
    for index, quadrant in enumerate(opaque_quadrants):
        pixels = draw_quadrants(np.uint8([(0, 0, 0, 255 * (other == quadrant)) for other in range(4)]))
        pixels[..., :3] = np.random.default_rng(index // 9).integers(60, size=(64, 96, 1))
        frames.append(av.VideoFrame.from_ndarray(pixels, "rgba").reformat(format="yuva420p"))
    return write_frames("a.webm", frames, codec, {"auto-alt-ref": "0", "cpu-used": "2", "crf": "10", "b": "2M"})


@pytest.mark.parametrize(
    ("transfer", "has_stream_tags"), [(PQ, True), (HLG, True), (BT709_TRANSFER, True), (PQ, False), (HLG, False)]
)
def test_bt2020_video_has_the_colors_of_its_sdr_grade_with_each_decoder(transfer, has_stream_tags):
    path = write_bt2020_clip("a.mp4", transfer, has_stream_tags)
    clip = decode_picture(path)
    assert np.abs(read_quadrants(clip.frames[0]) - COLORS).max() <= MAX_COLOR_ERROR
    decoder = NvdecDecoder(hwaccel=None)
    decode_picture(path, decoder.decode_video)
    assert decoder.pop_report().status == NvdecStatus.DECODED  # its frames equal software's


def test_downscaled_hdr_video_has_the_colors_of_its_sdr_grade():
    clip = decode_picture(write_bt2020_clip("a.mkv", HLG, width=640, height=360))
    assert clip.frames.shape[1:3] == (224, 224)
    assert np.abs(read_quadrants(clip.frames[0]) - COLORS).max() <= MAX_COLOR_ERROR


def test_highlights_above_reference_white_remain_distinct():
    codes = (encode_pq([0, 203, 400, 1000, 10_000]) * 65535).astype(np.uint16)
    levels = convert_to_sdr(np.tile(codes[:, np.newaxis], (1, 1, 3)), ColorTags(BT2020, PQ))[0, :, 0].astype(int)
    assert levels[0] == 0
    assert levels[1] >= 235
    assert (np.diff(levels) > 0).all()


def test_dolby_vision_is_rejected_only_without_a_compatible_base_layer():
    def write_dolby_vision_clip(profile, compatibility_id):
        path = write_bt2020_clip("a.mp4", PQ)
        record = struct.pack(">BBHB19x", 1, 0, profile << 9 | 0b101, compatibility_id << 4)
        add_sample_entry_box(path, build_box(b"dvcC", record))
        return path

    assert decode_picture(write_dolby_vision_clip(8, 1)).frames is not None
    with pytest.raises(ClipError, match="Dolby Vision without a compatible base layer"):
        decode_picture(write_dolby_vision_clip(5, 0))


def test_unsupported_color_matrix_is_rejected():
    frame = create_bordered_frame((64, 64), (0, 0, 64, 64))
    with pytest.raises(ClipError, match="color matrix is ICtCp"):
        decode_picture(write_frames("a.mp4", [frame], colorspace=14))


@pytest.mark.parametrize(
    ("rotation_degrees", "options", "expected_shape"),
    [(0, {}, (48, 80)), (90, {}, (80, 48)), (90, {"x264-params": "tff=1", **INTERLACED_OPTIONS}, (80, 48))],
)
def test_clean_aperture_is_applied_before_rotation(rotation_degrees, options, expected_shape):
    clip = decode_picture(write_clean_aperture_clip(rotation_degrees, options))
    assert clip.frames.shape[1:3] == expected_shape
    assert clip.aspect_ratio == pytest.approx(expected_shape[1] / expected_shape[0])
    assert_all_green(clip)


def test_matroska_pixel_crop_is_applied():
    path = write_frames("a.mkv", [create_bordered_frame((128, 96), (0, 21, 128, 75))], options=LOSSLESS_OPTIONS)
    path.write_bytes(path.read_bytes().replace(MATROSKA_UNKNOWN_DISPLAY_UNIT, MATROSKA_PIXEL_CROP_TOP_PREFIX + b"\x15"))
    clip = decode_picture(path)
    assert clip.frames.shape[1:3] == (75, 128)
    assert_all_green(clip)


@pytest.mark.parametrize("field_count", [1, 2])
def test_mxf_display_rectangle_is_applied(field_count):
    frame = create_bordered_frame((160, 128), (16, 32, 128, 64))
    options = {"qmax": "2", **(INTERLACED_OPTIONS if field_count == 2 else {})}
    field_order = 1 if field_count == 1 else 2
    path = write_frames("a.mxf", [frame], "mpeg2video", options, field_order=field_order)
    content = bytearray(path.read_bytes())
    descriptor_offset = content.index(struct.pack(">HHI", 0x3202, 4, 128 // field_count))
    for tag, value in {0x3209: 128, 0x3208: 64 // field_count, 0x320A: 16, 0x320B: 32 // field_count}.items():
        struct.pack_into(">I", content, content.index(struct.pack(">HH", tag, 4), descriptor_offset) + 4, value)
    path.write_bytes(content)
    clip = decode_picture(path)
    assert clip.frames.shape[1:3] == (64, 128)
    assert_all_green(clip)


@pytest.mark.parametrize(("filename", "height"), [("a.mxf", 608), ("a.mxf", 512), ("a.mov", 608)])
def test_vbi_lines_are_removed_and_the_rest_is_sd(filename, height):
    frame = create_bordered_frame((720, height), (0, 32, 720, height - 32))
    sample_aspect_ratio = Fraction(16, 9) * height / 720
    options = {"qmax": "2", **INTERLACED_OPTIONS}
    clip = decode_picture(
        write_frames(filename, [frame], "mpeg2video", options, sample_aspect_ratio=sample_aspect_ratio)
    )
    assert_all_green(clip)
    assert clip.aspect_ratio == pytest.approx(16 / 9)


@pytest.mark.parametrize(
    ("filename", "codec", "size"), [("a.mp4", "libx264", (720, 608)), ("a.mxf", "mpeg2video", (512, 512))]
)
def test_other_video_with_the_height_of_d10_is_not_cropped(filename, codec, size):
    path = write_frames(filename, [create_bordered_frame(size, (0, 32, *size))], codec)
    frame = decode_picture(path, keep_aspect_ratio=True).frames[0]
    assert frame.shape[:2] == size[::-1]
    assert np.abs(frame[-1, 0].astype(int) - GREEN).max() <= MAX_COLOR_ERROR


def test_frame_can_be_converted_again_after_cropping():
    frame = create_bordered_frame((128, 96), (32, 8, 80, 48))
    frame.time_base = Fraction(1, 25)
    converter = FrameConverter(False, PictureProperties(aperture=Aperture((128, 96), 32, 8, 80, 48)))
    assert np.array_equal(converter.convert_frame(frame), converter.convert_frame(frame))


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_webm_alpha_is_composited_over_white(codec):
    opaque_quadrants = [index // 7 % 4 for index in range(75)]
    clip = decode_picture(write_webm_with_alpha(codec, opaque_quadrants))
    for row_index, quadrant in zip(clip.frame_indices, opaque_quadrants[2::5], strict=True):
        levels = read_quadrants(clip.frames[row_index]).mean(axis=1)
        assert levels[quadrant] < 80
        assert np.delete(levels, quadrant).min() > 245


@pytest.mark.parametrize(
    ("write_clip", "expected_message"),
    [
        (lambda: write_bt2020_clip("a.mp4", HLG, has_stream_tags=False), "HDR"),
        (write_clean_aperture_clip, "clean aperture"),
        (lambda: write_webm_with_alpha("libvpx", [0, 1]), "transparency"),
    ],
)
def test_decord_rejects_video_that_it_would_display_wrongly(write_clip, expected_message):
    with pytest.raises(ClipError, match=f"{expected_message}.*--decoder pyav"):
        decode_picture(write_clip(), import_decord_backend())

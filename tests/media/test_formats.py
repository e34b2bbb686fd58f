"""The sampled frames, colors and audio timing of each supported format."""

import io
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from PIL import ExifTags, Image

from adfeat.errors import ClipError
from adfeat.media import container
from adfeat.media.clip import SAMPLE_RATE
from tests.media.timecoded import (
    EXPECTED_FRAME_NUMBERS,
    FRAME_RATE,
    SOURCE_FRAME_COUNT,
    TONE,
    TS_PACKET_BYTES,
    decode_file,
    draw_frame,
    measure_color_error,
    measure_tone,
    read_frame_numbers,
    write_timecoded_clip,
)

MAX_COLOR_ERROR = 5  # of 255
EXPECTED_TONE = pytest.approx(TONE, abs=0.06)
MATROSKA_DURATION_PREFIX = b"\x44\x89\x88"  # the element's ID and size; a big-endian float64 follows
EXIF_ROTATE_90_CLOCKWISE = 6

INTERLACED_OPTIONS = {"flags": "+ilme+ildct"}
HD_SETTINGS = {"size": (1280, 720), "codec_options": {"preset": "ultrafast"}}
FORMATS = {  # the keywords of write_timecoded_clip, by filename
    "plain.mp4": {},
    "新 CM 100%d: 15秒.mp4": {"sample_rate": 22_050, "layout": "mono"},
    "open gop.mp4": {
        "codec_options": {"x264-params": "open-gop=1:keyint=9:min-keyint=9:bframes=3:b-adapt=0:scenecut=0"}
    },
    "start offset.ts": {"start_seconds": 3600},
    "surround.m2ts": {"video_codec": "mpeg2video", "audio_codec": "ac3", "layout": "5.1", "codec_options": {"bf": "2"}},
    "interlaced h264.ts": {"codec_options": INTERLACED_OPTIONS},
    "mpeg1.mpg": {"video_codec": "mpeg1video", "audio_codec": "mp2", "codec_options": {"bf": "2"}},
    "mpeg2.vob": {"video_codec": "mpeg2video", "audio_codec": "ac3", "codec_options": INTERLACED_OPTIONS},
    "six mono tracks.mxf": {
        "video_codec": "mpeg2video",
        "audio_codec": "pcm_s24le",
        "layout": "mono",
        "track_gains": (1, 1, 0, 0, 0, 0),
    },
    "windows.wmv": {"video_codec": "wmv2", "audio_codec": "wmav2"},
    "b frames.avi": {"video_codec": "mpeg4", "audio_codec": "pcm_u8", "codec_options": {"bf": "2"}},
    "vp9.webm": {"video_codec": "libvpx-vp9", "audio_codec": "libopus", "codec_options": {"deadline": "realtime"}},
    "av1.mkv": {"video_codec": "libsvtav1", "audio_codec": "flac", "codec_options": {"preset": "12"}},
    "prores.mov": {"video_codec": "prores_ks", "audio_codec": "pcm_s16le", "pixel_format": "yuv422p10le"},
    "ten bits.mp4": {"video_codec": "libx265", "pixel_format": "yuv420p10le", "codec_options": {"preset": "ultrafast"}},
    "full range.mp4": {"is_full_range": True},
    "bt709.mp4": {"colorspace": "ITU709"},
    "untagged hd.mp4": {"colorspace": "ITU709", "has_colorspace_tag": False, **HD_SETTINGS},
    "bt601 hd.mp4": {"colorspace": "ITU601", **HD_SETTINGS},
    "start offset.mkv": {"start_seconds": 700, "audio_codec": "flac"},
    "delayed audio.mkv": {"audio_codec": "flac", "audio_start_seconds": 0.75},
}


def import_decord_backend():
    """Return the decord backend's decode function, or skip the test if decord is not installed."""
    pytest.importorskip("decord")
    from adfeat.media.decord_backend import decode_with_decord

    return decode_with_decord


def build_cover_art_tag():
    """Return an ID3v2.3 tag with one JPEG front cover."""
    buffer = io.BytesIO()
    Image.fromarray(draw_frame(1)).save(buffer, "JPEG")
    payload = b"\0image/jpeg\0\3\0" + buffer.getvalue()
    tag_frame = b"APIC" + len(payload).to_bytes(4) + b"\0\0" + payload
    synchsafe_size = bytes((len(tag_frame) >> shift) & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + synchsafe_size + tag_frame


@pytest.mark.parametrize("filename", FORMATS)
def test_every_format_gives_the_same_frames_color_and_audio(filename):
    # FFmpeg's muxer would parse a colon in `filename` as a protocol prefix.
    path = write_timecoded_clip("temporary" + Path(filename).suffix, **FORMATS[filename]).rename(filename)
    clip = decode_file(path)
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS
    assert measure_color_error(clip) <= MAX_COLOR_ERROR
    assert clip.duration == 3
    assert len(clip.waveform) == 3 * 44_100
    assert measure_tone(clip) == EXPECTED_TONE


def test_sample_time_on_a_frame_boundary_selects_the_later_frame_at_ntsc_rate():
    path = write_timecoded_clip("a.mp4", frame_numbers=range(90), frame_rate=Fraction(30_000, 1001))
    assert read_frame_numbers(decode_file(path)) == [6 * index + 3 for index in range(15)]


def test_variable_frame_rate_selects_the_latest_frame_at_each_sample_time():
    clip = decode_file(write_timecoded_clip("a.mkv", frame_numbers=[0, 1, 2, 20, 21, 50, 60, 73, 74]))
    assert read_frame_numbers(clip) == [2, 2, 2, 2, 21, 21, 21, 21, 21, 21, 50, 50, 60, 60, 60]
    assert len(clip.frames) == 4


@pytest.mark.parametrize("frame_numbers", [[0], [0, 25], [0, 1, 2, 20, 21, 50]])
def test_last_frame_of_a_sparse_video_lasts_until_the_audio_ends(frame_numbers):
    path = write_timecoded_clip("a.mkv", audio_codec="flac", frame_numbers=frame_numbers, audio_end_seconds=3)
    clip = decode_file(path)
    assert clip.duration == pytest.approx(3, abs=0.01)
    assert read_frame_numbers(clip)[-1] == frame_numbers[-1]


def test_audio_after_the_end_of_a_constant_rate_video_is_trimmed():
    assert decode_file(write_timecoded_clip("a.mp4", audio_end_seconds=5)).duration == 3


def test_frames_before_the_start_of_an_edit_list_are_excluded():
    path = write_timecoded_clip("a.mp4", audio_codec=None, frame_numbers=range(85), start_seconds=-0.4)
    assert read_frame_numbers(decode_file(path)) == [number + 10 for number in EXPECTED_FRAME_NUMBERS]


@pytest.mark.parametrize(
    ("filename", "settings"), [("a.ts", {}), ("a.mpg", {"video_codec": "mpeg1video", "audio_codec": "mp2"})]
)
def test_video_above_the_packet_cache_limit_is_demuxed_again(filename, settings, monkeypatch):
    monkeypatch.setattr(container, "_MAX_CACHED_PACKET_BYTES", 100)
    clip = decode_file(write_timecoded_clip(filename, **settings))
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS


@pytest.mark.parametrize(
    ("rotation_degrees", "is_mirrored", "expected_aspect_ratio"),
    [(90, False, 3 / 4), (180, False, 4 / 3), (-90, False, 3 / 4), (0, True, 4 / 3)],
)
def test_display_matrix_is_applied(rotation_degrees, is_mirrored, expected_aspect_ratio):
    path = write_timecoded_clip("a.mp4", audio_codec=None, rotation_degrees=rotation_degrees, is_mirrored=is_mirrored)
    expected_frame = np.rot90(draw_frame(EXPECTED_FRAME_NUMBERS[0]), rotation_degrees // 90).astype(int)
    if is_mirrored:
        expected_frame = np.fliplr(expected_frame)
    clip = decode_file(path)
    assert np.abs(clip.frames[0] - expected_frame).mean() < MAX_COLOR_ERROR
    assert clip.aspect_ratio == pytest.approx(expected_aspect_ratio)


def test_aspect_ratio_includes_the_sample_aspect_ratio():
    path = write_timecoded_clip("a.mp4", codec_options={"x264-params": "sar=4/3"})
    assert decode_file(path).aspect_ratio == pytest.approx(16 / 9)


def test_interlaced_frame_is_reduced_to_one_field():
    def draw_contrasting_fields(_, width, height):
        pixels = np.full((height, width, 3), 200, np.uint8)
        pixels[1::2] = 40
        return pixels

    codec_options = {"x264-params": "tff=1", **INTERLACED_OPTIONS}
    clip = decode_file(write_timecoded_clip("a.ts", draw_frame=draw_contrasting_fields, codec_options=codec_options))
    assert clip.frames[:, 8:-8].std() < MAX_COLOR_ERROR


def test_frame_size_channel_layout_and_timestamps_may_change_at_a_splice():
    first_path = write_timecoded_clip(
        "1.ts", audio_codec="ac3", layout="5.1", frame_numbers=range(25), start_seconds=100
    )
    second_path = write_timecoded_clip(
        "2.ts", audio_codec="ac3", frame_numbers=range(25, 75), audio_start_seconds=1, size=(256, 144), start_seconds=7
    )
    Path("spliced.ts").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    clip = decode_file("spliced.ts")
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS
    assert measure_tone(clip) == EXPECTED_TONE


def test_recording_that_begins_inside_a_gop_starts_at_the_next_key_frame():
    path = write_timecoded_clip(
        "a.ts", audio_codec=None, frame_numbers=range(100), codec_options={"x264-params": "keyint=25:scenecut=0"}
    )
    path.write_bytes(path.read_bytes()[20 * TS_PACKET_BYTES :])
    assert read_frame_numbers(decode_file(path)) == [number + 25 for number in EXPECTED_FRAME_NUMBERS]


@pytest.mark.parametrize("header_milliseconds", [1000.0, 3100.0])
def test_incorrect_header_duration_is_ignored(header_milliseconds):
    path = write_timecoded_clip("a.mkv", audio_codec=None)
    content = bytearray(path.read_bytes())
    offset = content.index(MATROSKA_DURATION_PREFIX) + len(MATROSKA_DURATION_PREFIX)
    struct.pack_into(">d", content, offset, header_milliseconds)
    path.write_bytes(content)
    assert read_frame_numbers(decode_file(path)) == EXPECTED_FRAME_NUMBERS


def test_cover_art_is_not_decoded_as_video():
    wav_path = write_timecoded_clip("a.wav", video_codec=None, audio_codec="pcm_s16le")
    mp3_path = Path("a.mp3")
    soundfile.write(mp3_path, decode_file(wav_path).waveform, SAMPLE_RATE)
    mp3_path.write_bytes(build_cover_art_tag() + mp3_path.read_bytes())
    with av.open(mp3_path) as demuxer:
        assert demuxer.streams.video
    clip = decode_file(mp3_path)
    assert clip.frames is None
    assert measure_tone(clip) == EXPECTED_TONE


def test_animated_gif_is_a_video_without_audio():
    images = [Image.fromarray(draw_frame(number)) for number in range(SOURCE_FRAME_COUNT)]
    images[0].save("a.gif", save_all=True, append_images=images[1:], duration=1000 // FRAME_RATE)
    clip = decode_file("a.gif")
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS
    assert clip.waveform is None


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "bmp", "tiff", "gif", "avif"])
def test_still_image_is_one_frame_at_every_sample_time(extension):
    Image.fromarray(draw_frame(77)).save(f"a.{extension}")
    clip = decode_file(f"a.{extension}")
    assert read_frame_numbers(clip) == [77] * 15
    assert len(clip.frames) == 1
    assert np.isnan(clip.duration)


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATE_90_CLOCKWISE
    Image.fromarray(np.rot90(draw_frame(77))).save("a.jpg", exif=exif)
    assert read_frame_numbers(decode_file("a.jpg"))[0] == 77


def test_transparent_image_is_composited_over_white():
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save("a.png")
    assert decode_file("a.png").frames.min() == 255


def test_16_bit_image_is_scaled_to_8_bits():
    Image.fromarray(np.full((9, 9), 0x8000, np.uint16)).save("a.png")
    assert decode_file("a.png").frames.max() == 0x80


@pytest.mark.parametrize(
    "filename", ["plain.mp4", "mpeg1.mpg", "windows.wmv", "bt709.mp4", "untagged hd.mp4", "full range.mp4"]
)
def test_decord_gives_the_same_frames_and_color(filename):
    decode_with_decord = import_decord_backend()
    clip = decode_file(write_timecoded_clip(filename, **FORMATS[filename]), decode_with_decord)
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS
    assert measure_color_error(clip) <= MAX_COLOR_ERROR


@pytest.mark.parametrize("filename", ["av1.mkv", "start offset.ts", "mpeg2.vob"])
def test_decord_rejects_unsupported_clips_and_suggests_pyav(filename):
    decode_with_decord = import_decord_backend()
    path = write_timecoded_clip(filename, **FORMATS[filename])
    with pytest.raises(ClipError, match="--decoder pyav"):
        decode_file(path, decode_with_decord)

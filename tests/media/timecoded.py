"""Test clips in any format. Each frame encodes its own number, and the audio is a tone from 1.0 to 1.5 s."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange

from adfeat.media.clip import SAMPLE_RATE, DecodeRequest
from adfeat.media.frames import decode_sampled_frames
from adfeat.media.read import read_clip


class Tone(NamedTuple):
    start_seconds: float
    end_seconds: float
    amplitude: float


TONE = Tone(1.0, 1.5, 0.4)
FILL_COLOR = (220, 110, 30)
SOURCE_FRAME_COUNT = 75
FRAME_RATE = 25  # Hz
EXPECTED_FRAME_NUMBERS = [5 * index + 2 for index in range(15)]  # displayed at (index + 1/2) / 5 s
TS_PACKET_BYTES = 188

_BIT_COUNT = 8
_TONE_FREQUENCY_HZ = 1000
_TONE_DETECTION_AMPLITUDE = 0.08
_TONE_MARGIN_SECONDS = 0.15  # excluded from the amplitude at each end, where codecs overshoot
_AUDIO_BIT_RATE = 192_000
_AUDIO_FRAME_SAMPLES = 1024
_COLORSPACE_TAGS = {"ITU709": 1, "ITU601": 6}  # FFmpeg's AVColorSpace


def draw_frame(frame_number, width=128, height=96):
    """Return RGB pixels: the top half shows the bits of `frame_number` as 8 bars, and the rest is FILL_COLOR."""
    bar_values = np.unpackbits(np.uint8(frame_number)) * 255
    bar_indices = np.arange(width) * _BIT_COUNT // width
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[: height // 2] = bar_values[bar_indices, np.newaxis]
    pixels[height // 2 :] = FILL_COLOR
    return pixels


def draw_noisy_frame(frame_number, width, height):
    """Return a numbered frame that compresses poorly, so that every packet is large."""
    noise = np.random.default_rng(frame_number).integers(99, size=(height, width, 1), dtype=np.uint8)
    return draw_frame(frame_number, width, height) // 2 + noise


def read_frame_numbers(clip):
    """Return the number in the frame at each sample time."""
    _, height, width, _ = clip.frames.shape
    bar_centers = ((np.arange(_BIT_COUNT) + 0.5) * width / _BIT_COUNT).astype(int)
    green_values = clip.frames[:, height // 4, bar_centers, 1]
    frame_numbers = np.packbits(green_values > 128, axis=1)[:, 0]
    return frame_numbers[list(clip.frame_indices)].tolist()


def measure_color_error(clip):
    """Return the largest channel difference between FILL_COLOR and the first frame's bottom half."""
    _, height, width, _ = clip.frames.shape
    color = clip.frames[0, height * 3 // 4, width // 2].astype(int)
    return np.abs(color - FILL_COLOR).max()


def measure_tone(clip):
    magnitudes = np.abs(clip.waveform)
    tone_seconds = np.flatnonzero(magnitudes > _TONE_DETECTION_AMPLITUDE) / SAMPLE_RATE
    start_index = int((TONE.start_seconds + _TONE_MARGIN_SECONDS) * SAMPLE_RATE)
    end_index = int((TONE.end_seconds - _TONE_MARGIN_SECONDS) * SAMPLE_RATE)
    return Tone(tone_seconds[0], tone_seconds[-1], magnitudes[start_index:end_index].max())


def create_request(path, isolate_programme=False, **request_fields):
    """Return a request that by default keeps the whole file, at its own level."""
    return DecodeRequest(str(Path(path).resolve()), isolate_programme=isolate_programme, **request_fields)


def decode_file(path, decode_video=decode_sampled_frames, **request_fields):
    return read_clip(create_request(path, **request_fields), decode_video)


@dataclass(frozen=True)
class ClipSettings:
    video_codec: str | None = "libx264"
    audio_codec: str | None = "aac"
    container_options: dict[str, str] = field(default_factory=dict)
    start_seconds: float = 0  # added to every timestamp

    frame_numbers: Sequence[int] = range(SOURCE_FRAME_COUNT)  # each is also its frame's pts
    frame_rate: int | Fraction = FRAME_RATE
    size: tuple[int, int] = (128, 96)  # width and height
    draw_frame: Callable[[int, int, int], np.ndarray] = draw_frame
    pixel_format: str = "yuv420p"
    codec_options: dict[str, str] = field(default_factory=dict)
    colorspace: str | None = None
    has_colorspace_tag: bool = True
    is_full_range: bool = False
    rotation_degrees: int = 0  # counterclockwise, in the display matrix
    is_mirrored: bool = False  # in the display matrix

    audio_start_seconds: float = 0
    audio_end_seconds: float | None = None  # by default, the end of the last frame
    sample_rate: int = 48_000
    layout: str = "stereo"
    track_gains: Sequence[float] = (1,)  # one for each audio stream


def write_timecoded_clip(path, **setting_fields):
    """Write a clip in the format of `path`'s extension, and return its Path. Keywords are fields of ClipSettings."""
    settings = ClipSettings(**setting_fields)
    with av.open(path, "w", container_options=settings.container_options) as output:
        video_stream = _add_video_stream(output, settings) if settings.video_codec else None
        audio_streams = [_add_audio_stream(output, settings) for _ in settings.track_gains if settings.audio_codec]
        output.start_encoding()
        if video_stream is not None:
            _encode_video(output, video_stream, settings)
        for audio_stream, gain in zip(audio_streams, settings.track_gains):
            _encode_audio(output, audio_stream, _generate_tone(settings, gain), settings)
    return Path(path)


def _add_video_stream(output, settings):
    codec_options = dict(settings.codec_options)
    if not settings.video_codec.startswith("lib"):  # FFmpeg's native encoders default to a low bit rate
        codec_options.setdefault("qmax", "3")
    stream = output.add_stream(settings.video_codec, settings.frame_rate, codec_options)
    stream.cctx.width, stream.cctx.height = settings.size
    stream.cctx.pix_fmt = settings.pixel_format
    stream.cctx.time_base = 1 / Fraction(settings.frame_rate)
    stream.cctx.color_range = ColorRange.JPEG if settings.is_full_range else ColorRange.MPEG
    if settings.colorspace and settings.has_colorspace_tag:
        stream.cctx.colorspace = _COLORSPACE_TAGS[settings.colorspace]
    if settings.rotation_degrees or settings.is_mirrored:
        stream.set_display_rotation(settings.rotation_degrees, hflip=settings.is_mirrored)
    return stream


def _add_audio_stream(output, settings):
    return output.add_stream(
        settings.audio_codec, settings.sample_rate, layout=settings.layout, bit_rate=_AUDIO_BIT_RATE
    )


def _encode_video(output, stream, settings):
    start_pts = round(settings.start_seconds * settings.frame_rate)
    for frame_number in settings.frame_numbers:
        rgb_frame = av.VideoFrame.from_ndarray(settings.draw_frame(frame_number, *settings.size), "rgb24")
        frame = rgb_frame.reformat(
            format=settings.pixel_format, dst_colorspace=settings.colorspace, dst_color_range=stream.cctx.color_range
        )
        frame.pts = start_pts + frame_number
        frame.time_base = 1 / Fraction(settings.frame_rate)
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def _generate_tone(settings, gain):
    end_seconds = settings.audio_end_seconds or (max(settings.frame_numbers) + 1) / settings.frame_rate
    start_index = round(settings.audio_start_seconds * settings.sample_rate)
    end_index = round(end_seconds * settings.sample_rate)
    sample_times = np.arange(start_index, end_index) / settings.sample_rate
    tone_mask = (sample_times >= TONE.start_seconds) & (sample_times < TONE.end_seconds)
    sine_wave = TONE.amplitude * gain * np.sin(2 * np.pi * _TONE_FREQUENCY_HZ * sample_times)
    return np.where(tone_mask, sine_wave, 0)


def _encode_audio(output, stream, waveform, settings):
    """Encode `waveform` in the first two channels, and silence in any others."""
    channels = np.zeros((stream.cctx.layout.nb_channels, len(waveform)), np.float32)
    channels[:2] = waveform
    start_pts = round((settings.start_seconds + settings.audio_start_seconds) * settings.sample_rate)
    for offset in range(0, len(waveform), _AUDIO_FRAME_SAMPLES):
        samples = np.ascontiguousarray(channels[:, offset : offset + _AUDIO_FRAME_SAMPLES])
        frame = av.AudioFrame.from_ndarray(samples, "fltp", settings.layout)
        frame.sample_rate = settings.sample_rate
        frame.time_base = Fraction(1, settings.sample_rate)
        frame.pts = start_pts + offset
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))

"""Synthetic deliveries: segments of frames and audio, joined into one clip."""

from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw

from adfeat.media.clip import SAMPLE_RATE
from tests.media.timecoded import draw_frame

WIDTH = 96
HEIGHT = 72
FRAME_RATE = 10  # Hz
_BAR_COLORS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]


class Segment(NamedTuple):
    draw: Callable[[int], np.ndarray]  # takes the frame index within the segment
    synthesize: Callable[[np.ndarray], np.ndarray]  # takes the sample times within the segment
    seconds: float


def draw_numbered(index):
    return draw_frame(index + 1, WIDTH, HEIGHT)


def draw_black(index):
    return np.zeros((HEIGHT, WIDTH, 3), np.uint8)


def draw_noisy_black(index):
    return np.random.default_rng(index).integers(15, 24, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, axis=2)


def draw_bars(index):
    row = 191 * np.array(_BAR_COLORS, np.uint8)[np.arange(WIDTH) * len(_BAR_COLORS) // WIDTH]
    return np.tile(row, (HEIGHT, 1, 1))


def draw_text(text, font_size=10):
    image = Image.new("RGB", (WIDTH, HEIGHT))
    ImageDraw.Draw(image).text((WIDTH // 2, HEIGHT // 2), text, "white", anchor="mm", font_size=font_size, spacing=8)
    return np.asarray(image)


def draw_slate(index):
    return draw_text("CLIENT\nTITLE\n30 SEC")


def draw_logo(index):
    return draw_text("acme")


def draw_countdown(index):
    return draw_text(str(9 - index // FRAME_RATE), font_size=30)


def draw_fading_slate(index):
    return (draw_slate(index) * max(0, 1 - index / FRAME_RATE)).astype(np.uint8)


def draw_footage(index):
    return (
        np.random.default_rng(index)
        .integers(256, size=(HEIGHT // 2, WIDTH // 2, 3), dtype=np.uint8)
        .repeat(2, 0)
        .repeat(2, 1)
    )


def draw_slow_pan(index):
    """A smooth picture that barely changes from one frame to the next."""
    row = 128 + 100 * np.sin(2 * np.pi * (np.arange(WIDTH) / WIDTH / 2 + index / 200))
    return np.tile(row.astype(np.uint8)[:, None], (HEIGHT, 1, 3))


def draw_dim_footage(index):
    return draw_numbered(85) // 10


def synthesize_silence(times):
    return np.zeros(len(times))


def synthesize_hiss(times):
    return np.random.default_rng(0).normal(0, 0.001, len(times))


def synthesize_programme(times):
    return np.random.default_rng(1).normal(0, 0.05, len(times))


def synthesize_tone(times):
    return 0.1 * np.sin(2 * np.pi * 1000 * times)


def synthesize_interrupted_tone(times):
    return 0.1 * np.sin(2 * np.pi * 440 * times) * (times % 1.5 > 0.25)


def synthesize_pips(times):
    return synthesize_tone(times) * (times % 1 < 0.04)


def synthesize_pop(times):
    return synthesize_tone(times) * (times < 0.04)


def join_audio(segments):
    parts = [segment.synthesize(np.arange(round(segment.seconds * SAMPLE_RATE)) / SAMPLE_RATE) for segment in segments]
    return np.concatenate(parts).astype(np.float32)


def write_delivery(path, segments, has_audio=True, codecs=("libx264", "pcm_f32le"), frame_rate=FRAME_RATE):
    """Write the segments in the format of `path`'s extension, and return `path`. H.264 is lossless."""
    video_codec, audio_codec = codecs
    frames = [segment.draw(index) for segment in segments for index in range(round(segment.seconds * frame_rate))]
    options = {"preset": "ultrafast", "qp": "0", "g": "12"} if video_codec == "libx264" else {"qmax": "2"}
    with av.open(path, "w") as output:
        video_stream = output.add_stream(video_codec, frame_rate, options)
        video_stream.cctx.height, video_stream.cctx.width = frames[0].shape[:2]
        video_stream.cctx.pix_fmt = "yuv420p"
        video_stream.cctx.thread_count = 1
        audio_stream = output.add_stream(audio_codec, SAMPLE_RATE, layout="mono") if has_audio else None
        for pixels in frames:
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(video_stream.encode(None))
        if audio_stream is not None:
            audio_frame = av.AudioFrame.from_ndarray(join_audio(segments)[np.newaxis], "fltp", "mono")
            audio_frame.sample_rate = SAMPLE_RATE
            audio_frame.pts = 0
            output.mux(audio_stream.encode(audio_frame))
            output.mux(audio_stream.encode(None))
    return path


def create_black(seconds):
    return Segment(draw_black, synthesize_silence, seconds)


AD = Segment(draw_numbered, synthesize_programme, 3)
BARS = Segment(draw_bars, synthesize_tone, 1)
SLATE = Segment(draw_slate, synthesize_silence, 1)
BLACK = create_black(1)

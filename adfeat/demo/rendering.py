"""Renders the video and audio of a demo clip."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from adfeat.files import write_atomically
from adfeat.media.clip import DEFAULT_FRAME_COUNT, SAMPLE_RATE
from adfeat.media.write import write_clip

CLIP_SECONDS = DEFAULT_FRAME_COUNT  # one scene per second, so that extraction samples each scene once
_FRAME_RATE = 2  # frames per second
_RNG_STREAM_ID = 1  # makes the clip's random draws independent of those for the ad's table row

# Sizes and coordinates are in pixels.
_FRAME_WIDTH = 320
_FRAME_HEIGHT = 240
_CENTER_X = _FRAME_WIDTH // 2
_HORIZON_Y = 170
_MOUNTAIN_COUNT = 3
_MOUNTAIN_BASE_Y = 180
_MOUNTAIN_MINIMUMS = (0, 50, 60)  # peak x, peak y, half-width
_MOUNTAIN_MAXIMUMS = (_FRAME_WIDTH, 130, 160)
_SKY_COLOR = (140, 180, 215)
_MOUNTAIN_COLOR = (90, 110, 130)
_GROUND_COLOR = (80, 140, 80)
_MAX_COLOR_JITTER = 35
_LOGO_COLOR = "#d7263d"

_DRONE_AMPLITUDE_RANGE = (0.03, 0.1)
_DRONE_FREQUENCY_RANGE_HZ = (90, 220)
_TREMOLO_OFFSET = 1.2
_TREMOLO_RADIANS_PER_SECOND = 3
_JINGLE_FREQUENCIES_HZ = np.array([1047, 1319, 1568, 2093], np.float32)  # a C major arpeggio
_JINGLE_AMPLITUDE = 0.25
_JINGLE_NOTE_SECONDS = 0.25
_JINGLE_DECAY_PER_SECOND = 12
_JINGLE_PERIOD_SECONDS = 3


@dataclass(frozen=True)
class ClipSpec:
    seed: int
    logo_times_seconds: tuple[int, ...]  # the start of each one-second scene that shows the logo
    has_jingle: bool
    caption: str


def render_clip(spec: ClipSpec, path: Path) -> None:
    rng = np.random.default_rng([spec.seed, _RNG_STREAM_ID])
    frames = _render_frames(spec, rng)
    waveform = _synthesize_audio(spec, rng)
    with write_atomically(path) as temporary_path:
        write_clip(temporary_path, frames, _FRAME_RATE, waveform)


def _render_frames(spec: ClipSpec, rng: np.random.Generator) -> list[np.ndarray]:
    frames = []
    for time_seconds in range(CLIP_SECONDS):
        # Drawn even if the logo replaces it, so that cuts with the same seed share all other scenes.
        landscape = _draw_landscape(spec.caption, rng)
        scene = _draw_logo() if time_seconds in spec.logo_times_seconds else landscape
        frames.extend([np.asarray(scene)] * _FRAME_RATE)
    return frames


def _draw_landscape(caption: str, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (_FRAME_WIDTH, _FRAME_HEIGHT), _jitter_color(_SKY_COLOR, rng))
    draw = ImageDraw.Draw(image)
    mountains = rng.integers(_MOUNTAIN_MINIMUMS, _MOUNTAIN_MAXIMUMS, size=(_MOUNTAIN_COUNT, 3))
    for peak_x, peak_y, half_width in mountains.tolist():
        vertices = [(peak_x - half_width, _MOUNTAIN_BASE_Y), (peak_x, peak_y), (peak_x + half_width, _MOUNTAIN_BASE_Y)]
        draw.polygon(vertices, fill=_jitter_color(_MOUNTAIN_COLOR, rng))
    draw.rectangle((0, _HORIZON_Y, _FRAME_WIDTH, _FRAME_HEIGHT), fill=_jitter_color(_GROUND_COLOR, rng))
    draw.text(xy=(_CENTER_X, 210), text=caption, fill="white", anchor="mm", font_size=22)
    return image


def _jitter_color(color: tuple[int, int, int], rng: np.random.Generator) -> tuple[int, ...]:
    offsets = rng.integers(-_MAX_COLOR_JITTER, _MAX_COLOR_JITTER, size=len(color))
    return tuple((color + offsets).tolist())


def _draw_logo() -> Image.Image:
    image = Image.new("RGB", (_FRAME_WIDTH, _FRAME_HEIGHT), _LOGO_COLOR)
    draw = ImageDraw.Draw(image)
    draw.regular_polygon(bounding_circle=(_CENTER_X, 100, 70), n_sides=6, fill="white")
    draw.regular_polygon(bounding_circle=(_CENTER_X, 100, 40), n_sides=3, fill=_LOGO_COLOR)
    draw.text(xy=(_CENTER_X, 200), text="BRAND", fill="white", anchor="mm", font_size=40)
    return image


def _synthesize_audio(spec: ClipSpec, rng: np.random.Generator) -> np.ndarray:
    """Return a low-frequency drone with tremolo, plus the jingle if `spec` has one."""
    times = np.arange(CLIP_SECONDS * SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
    amplitude = rng.uniform(*_DRONE_AMPLITUDE_RANGE)
    frequency = rng.uniform(*_DRONE_FREQUENCY_RANGE_HZ)
    tremolo = _TREMOLO_OFFSET + np.sin(_TREMOLO_RADIANS_PER_SECOND * times)
    waveform = amplitude * np.sin(2 * np.pi * frequency * times) * tremolo
    if spec.has_jingle:
        waveform += _synthesize_jingle(times)
    return waveform


def _synthesize_jingle(times: np.ndarray) -> np.ndarray:
    note_count = len(_JINGLE_FREQUENCIES_HZ)
    note_indices = (times / _JINGLE_NOTE_SECONDS).astype(int) % note_count
    tones = np.sin(2 * np.pi * _JINGLE_FREQUENCIES_HZ[note_indices] * times)
    envelope = np.exp(-_JINGLE_DECAY_PER_SECOND * (times % _JINGLE_NOTE_SECONDS))
    active_mask = times % _JINGLE_PERIOD_SECONDS < note_count * _JINGLE_NOTE_SECONDS
    return _JINGLE_AMPLITUDE * tones * envelope * active_mask

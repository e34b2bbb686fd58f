"""The clips, stills and ads tables that the benchmarks extract."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from adfeat.media.clip import SAMPLE_RATE
from adfeat.media.write import write_clip
from adfeat.system import get_cpu_count
from bench.context import BenchmarkContext

FrameSize = tuple[int, int]  # width and height, in pixels

SIZE_240P = (320, 240)
SIZE_720P = (1280, 720)
SIZE_1080P = (1920, 1080)
CLIP_SECONDS = 15
CLIP_COUNT = 56  # the size of the tv-clips dataset
WORDS = ["new", "fresh", "taste", "for", "the", "family", "today", "only", "drive", "save", "more", "every", "morning"]

_FRAME_RATE = 30  # Hz
_FRAMES_PER_SCENE = 2 * _FRAME_RATE
_PAN_PIXELS_PER_FRAME = 2
_TEXTURE_HEIGHTS = (5, 90)  # pixels, before upscaling: a coarse layer and a fine one
_TEXTURE_LEVEL_COUNT = 256 // len(_TEXTURE_HEIGHTS)  # so that the sum of the layers fits in uint8
_AUDIO_NOISE_STD = 0.1
_X264_CRF = 20  # gives about the bits per pixel of a broadcast master

_STILL_COUNT = 50
_STILL_TEXTURE_SHAPE = (50, 60, 3)
_STILL_SIZE = (448, 373)

_TEXT_WORD_COUNT = 10
_NARRATION_WORD_COUNT = 30
_FREE_BOX_HEADER = b"\0\0\0\x10free"  # of a 16-byte MP4 box that decoders ignore
_FREE_BOX_PAYLOAD_BYTES = 8


def load_clip_table(context: BenchmarkContext, ad_count: int = CLIP_COUNT) -> pd.DataFrame:
    """Return a table of real clips with absolute paths or, without --data, of synthetic ones."""
    if context.data_directory is None:
        return generate_dataset(context.directory / "clips", ad_count)
    dataset_directory = context.data_directory / "tv-clips"
    table = pd.read_csv(dataset_directory / "ads.csv").fillna("-")[:ad_count]
    return table.assign(video=[str(dataset_directory / path) for path in table.video])


def load_still_paths(context: BenchmarkContext) -> list[Path]:
    """Return the paths of real still images or, without --data, of synthetic ones."""
    if context.data_directory is None:
        directory = context.directory / "stills"
        _write_synthetic_stills(directory)
    else:
        directory = context.data_directory / "rated-stills/images"
    return sorted(directory.iterdir())


def generate_dataset(
    directory: Path,
    ad_count: int,
    frame_size: FrameSize = SIZE_240P,
    duration_seconds: int = CLIP_SECONDS,
    distinct_count: int = 4,
) -> pd.DataFrame:
    """Write `distinct_count` synthetic clips, and return a table of `ad_count` copies of them."""
    directory.mkdir(parents=True)

    def write_source_clip(seed: int) -> Path:
        return write_synthetic_clip(directory / f"source{seed}.mp4", seed, frame_size, duration_seconds)

    with ThreadPoolExecutor(get_cpu_count()) as executor:
        source_paths = list(executor.map(write_source_clip, range(distinct_count)))
    return replicate_files(directory, source_paths, ad_count)


def replicate_files(directory: Path, source_paths: Sequence[str | Path], ad_count: int) -> pd.DataFrame:
    """Return a table of `ad_count` copies of `source_paths`, with random text and narration.

    Each copy ends in a few unique bytes that decoders ignore, so each is hashed, decoded and encoded.
    """
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    rows = []
    for ad_index in range(ad_count):
        source_path = Path(source_paths[ad_index % len(source_paths)])
        copy_path = directory / f"{ad_index}{source_path.suffix}"
        shutil.copyfile(source_path, copy_path)
        with copy_path.open("ab") as file:
            file.write(_FREE_BOX_HEADER + ad_index.to_bytes(_FREE_BOX_PAYLOAD_BYTES))
        text = " ".join(rng.choice(WORDS, _TEXT_WORD_COUNT))
        narration = " ".join(rng.choice(WORDS, _NARRATION_WORD_COUNT))
        rows.append({"id": ad_index, "video": str(copy_path), "text": text, "narration": narration})
    return pd.DataFrame(rows)


def write_synthetic_clip(path: Path, seed: int, frame_size: FrameSize, duration_seconds: int) -> Path:
    """Write a clip of panning textured scenes, with noise as its audio. Return `path`."""
    rng = np.random.default_rng(seed)
    waveform = rng.normal(0, _AUDIO_NOISE_STD, SAMPLE_RATE * duration_seconds)
    frames = _generate_frames(rng, frame_size, _FRAME_RATE * duration_seconds)
    write_clip(path, frames, _FRAME_RATE, waveform, crf=str(_X264_CRF), g=str(_FRAMES_PER_SCENE))
    return path


def _generate_frames(rng: np.random.Generator, frame_size: FrameSize, frame_count: int) -> Iterator[np.ndarray]:
    width, height = frame_size
    for start_index in range(0, frame_count, _FRAMES_PER_SCENE):
        scene = _generate_scene(rng, width + _PAN_PIXELS_PER_FRAME * _FRAMES_PER_SCENE, height)
        for frame_index in range(min(_FRAMES_PER_SCENE, frame_count - start_index)):
            offset = _PAN_PIXELS_PER_FRAME * frame_index
            yield np.ascontiguousarray(scene[:, offset : offset + width])


def _generate_scene(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    scene = np.zeros((height, width, 3), np.uint8)
    for texture_height in _TEXTURE_HEIGHTS:
        texture = rng.integers(_TEXTURE_LEVEL_COUNT, size=(texture_height, 2 * texture_height, 3), dtype=np.uint8)
        scene += np.asarray(Image.fromarray(texture).resize((width, height)))
    return scene


def _write_synthetic_stills(directory: Path) -> None:
    directory.mkdir(parents=True)
    for seed in range(_STILL_COUNT):
        texture = np.random.default_rng(seed).integers(256, size=_STILL_TEXTURE_SHAPE, dtype=np.uint8)
        Image.fromarray(texture).resize(_STILL_SIZE).save(directory / f"{seed}.jpg")

"""The lower bound on CPU extraction time: the encoders' arithmetic at the peak rate, plus decoding."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import pandas as pd
import torch
from tokenizers import Tokenizer

from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.hub import download_snapshot
from adfeat.encoders.registry import get_short_names
from adfeat.media.clip import DEFAULT_FRAME_COUNT, DecodeRequest
from adfeat.media.read import read_clip
from adfeat.modalities import TEXT_MODALITIES
from adfeat.system import get_cpu_count
from bench.datasets import CLIP_SECONDS
from bench.timing import Measurement, time_call

# By encoder preset.
GFLOP_PER_FRAME = {"standard": 8.18, "best": 35.4}
_GFLOP_PER_AUDIO_CLIP = {"standard": 4.4, "best": 36.9}  # of CLIP_SECONDS
_GFLOP_PER_TOKEN = {"standard": 0.17, "best": 0.042}

_MATRIX_SIZE = 2048
_GFLOP_PER_MATMUL = 2 * _MATRIX_SIZE**3 / 1e9
_MATMUL_REPEAT_COUNT = 20
_DECODE_SAMPLE_COUNT = 8  # clips, approximately


def build_bound_measurements(table: pd.DataFrame) -> dict[str, Measurement]:
    """Return the measurements for `get_best_timings` whose results `compute_bound_seconds` takes."""
    return {"gflop": measure_seconds_per_gflop, "decoding": partial(measure_decoding_seconds, table)}


def compute_bound_seconds(timings: Mapping[str, float], gflop_per_ad: float) -> float:
    """Return the minimum seconds per ad."""
    return gflop_per_ad * timings["gflop"] + timings["decoding"]


def estimate_gflop_per_clip(
    table: pd.DataFrame, preset: str = "standard", duration_seconds: int = CLIP_SECONDS
) -> float:
    """Return the arithmetic of the encoders of `preset` for one clip and the mean text and narration of `table`."""
    token_count = 0
    for column in TEXT_MODALITIES:
        token_count += sum(len(_load_tokenizer().encode(text)) for text in table.get(column, []))
    frames_gflop = DEFAULT_FRAME_COUNT * GFLOP_PER_FRAME[preset]
    audio_gflop = _GFLOP_PER_AUDIO_CLIP[preset] * duration_seconds / CLIP_SECONDS
    text_gflop = _GFLOP_PER_TOKEN[preset] * token_count / len(table)
    return frames_gflop + audio_gflop + text_gflop


def measure_seconds_per_gflop() -> float:
    """Run separate matrix products on every core, through the library and in the type that the encoders use."""
    matrix = torch.rand(_MATRIX_SIZE, _MATRIX_SIZE).to(choose_runtime("cpu").dtype)
    weight = torch.ops.mkldnn._reorder_linear_weight(matrix, _MATRIX_SIZE)
    multiply_matrices = partial(torch.ops.mkldnn._linear_pointwise, matrix, weight, None, "none", [], "")

    def measure_core_gflops(core_index: int) -> float:
        torch.set_num_threads(1)
        return _GFLOP_PER_MATMUL / min(time_call(multiply_matrices) for _ in range(_MATMUL_REPEAT_COUNT))

    default_thread_count = torch.get_num_threads()
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        gflop_per_second = sum(executor.map(measure_core_gflops, range(get_cpu_count())))
    torch.set_num_threads(default_thread_count)
    return 1 / gflop_per_second


def measure_decoding_seconds(table: pd.DataFrame) -> float:
    """Return the seconds per clip if every core does nothing but decode, from a sample of `table`."""
    stride = max(1, len(table) // _DECODE_SAMPLE_COUNT)
    paths = table.video[::stride]
    start_seconds = time.process_time()
    for path in paths:
        read_clip(DecodeRequest(path))
    return (time.process_time() - start_seconds) / len(paths) / get_cpu_count()


@cache
def _load_tokenizer() -> Tokenizer:
    return Tokenizer.from_file(str(download_snapshot(get_short_names()["bert"]) / "tokenizer.json"))

"""The commands that do not import torch."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from bench.context import BenchmarkContext, print_result
from bench.synthetic_cache import SMALL_SHAPES, build_synthetic_cache
from bench.timing import measure_cli, time_call, time_import

_CACHED_AD_COUNTS = (100, 14_490, 144_900)
_SYNTHETIC_ENCODER_OPTIONS = ("--frames", "synthetic/resnet", "--text", "synthetic/cls")
_ANSWER_COUNTS = (10_000, 1_000_000)
_ANSWERS_PER_AD = 100


def benchmark_cached_rerun(context: BenchmarkContext) -> None:
    """Measure `--help`, and `extract` and `status` on a complete cache."""
    help_seconds = measure_cli("adfit", "--help").seconds
    print_result("--help", f"{help_seconds:.2f} s; importing pandas {time_import('pandas'):.2f} s")
    for ad_count in _CACHED_AD_COUNTS:
        directory = context.directory / str(ad_count)
        cache_directory = directory / "cache"
        table = build_synthetic_cache(directory, ad_count, SMALL_SHAPES)  # the feature size does not affect a rerun
        clip_paths = [directory / path for path in table.video]
        extract_usage = measure_cli("adfeat", "extract", "--cache", cache_directory, *_SYNTHETIC_ENCODER_OPTIONS)
        stat_seconds = time_call(_stat_files, clip_paths)
        status_usage = measure_cli("adfeat", "status", "--cache", cache_directory)
        print_result(
            f"extract, {ad_count:,} unchanged ads",
            f"{extract_usage.seconds:.1f} s (stat calls alone: {stat_seconds:.2f} s); "
            f"status {status_usage.seconds:.1f} s",
        )


def _stat_files(paths: list[Path]) -> list[os.stat_result]:
    return list(map(os.stat, paths))


def benchmark_survey(context: BenchmarkContext) -> None:
    """Compare `adfit survey` with the time that pandas takes to read its input."""
    rng = np.random.default_rng(0)
    answers_path = context.directory / "answers.csv"
    options = ("--question", "liking=4,5", "--by", "sex,age", "--out", context.directory / "rates.csv")
    for answer_count in _ANSWER_COUNTS:
        _generate_answers(rng, answer_count).to_csv(answers_path, index=False)
        usage = measure_cli("adfit", "survey", answers_path, *options)
        read_seconds = time_call(pd.read_csv, answers_path)
        print_result(
            f"survey, {answer_count:,} answers", f"{usage.seconds:.1f} s (pandas reads them in {read_seconds:.2f} s)"
        )


def _generate_answers(rng: np.random.Generator, answer_count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "id": rng.choice(range(answer_count // _ANSWERS_PER_AD), answer_count),
            "sex": rng.choice(["M", "F"], answer_count),
            "age": rng.choice(range(13, 60), answer_count),
            "liking": rng.choice(range(1, 6), answer_count),
        }
    )

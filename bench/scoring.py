"""The latency of scoring new clips through the command line, the Python API and the web API."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import adfit
from bench.context import BenchmarkContext, print_result
from bench.datasets import load_clip_table
from bench.timing import measure_cli, time_call, time_import
from bench.upload import NO_PROXY_OPENER, build_upload_request

_TRAINING_AD_COUNT = 24
_NEW_AD_COUNT = 2
_PYTHON_REPEAT_COUNT = 2  # the first call also imports the modules
_URL_PREFIX = "Open "  # of the line in which the server prints its URL


def benchmark_scoring(context: BenchmarkContext) -> None:
    """Train a small model, and score clips with it without a cache."""
    table = load_clip_table(context, _TRAINING_AD_COUNT + _NEW_AD_COUNT)
    training_ads = table[:_TRAINING_AD_COUNT]
    new_ads = table[_TRAINING_AD_COUNT:]
    model_directory = _train_model(context.directory, training_ads)
    print_result("importing torch", f"{time_import('torch'):.1f} s")
    _benchmark_predict(context.directory, model_directory, new_ads[:1])
    _benchmark_compare(context.directory, model_directory, list(new_ads.video))
    with _start_server(model_directory) as server_url:
        _benchmark_endpoint(server_url, "compare?report=true", new_ads)
        _benchmark_endpoint(server_url, "predict", training_ads[:1])
        _benchmark_endpoint(server_url, "predict", training_ads)


def _train_model(directory: Path, table: pd.DataFrame) -> Path:
    """Train on random labels, and return the model directory."""
    table_path = directory / "ads.csv"
    cache_directory = directory / "cache"
    model_directory = directory / "run"
    table.assign(rate=np.random.default_rng(0).random(len(table))).to_csv(table_path, index=False)
    measure_cli("adfeat", "extract", table_path, "--cache", cache_directory)
    measure_cli("adfit", "train", table_path, "--cache", cache_directory, "--target", "rate", "--out", model_directory)
    return model_directory


def _benchmark_predict(directory: Path, model_directory: Path, single_ad: pd.DataFrame) -> None:
    table_path = directory / "single_ad.csv"
    single_ad.to_csv(table_path, index=False)
    input_paths = {"one new clip": single_ad.video.iloc[0], "one new clip with its texts": table_path}
    for label, input_path in input_paths.items():
        usage = measure_cli("adfit", "predict", model_directory, input_path, "--out", directory / "predictions.csv")
        print_result(f"{label}, from a cold start", f"{usage.seconds:.1f} s")


def _benchmark_compare(directory: Path, model_directory: Path, cut_paths: list[str]) -> None:
    output_directory = directory / "comparison"
    usage = measure_cli("adfit", "compare", model_directory, *cut_paths, "--out", output_directory)
    print_result("two new cuts and their report, from a cold start", f"{usage.seconds:.1f} s")
    python_seconds = min(
        time_call(adfit.compare, model_directory, cut_paths, output_directory) for _ in range(_PYTHON_REPEAT_COUNT)
    )
    print_result("the same from Python, once imported", f"{python_seconds:.1f} s")


@contextmanager
def _start_server(model_directory: Path) -> Iterator[str]:
    """Run `adfit serve` on a free local port, and yield its URL."""
    arguments = [sys.executable, "-m", "adfit", "serve", str(model_directory), "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            url_line = next(line for line in server.stderr if line.startswith(_URL_PREFIX))
            yield url_line.split()[1]
        finally:
            server.terminate()


def _benchmark_endpoint(server_url: str, endpoint: str, table: pd.DataFrame) -> None:
    files = [(f"{index}.mp4", Path(path).read_bytes()) for index, path in enumerate(table.video)]
    request = build_upload_request(f"{server_url}api/{endpoint}", files, narration=list(table.narration))
    seconds = time_call(lambda: NO_PROXY_OPENER.open(request).read())
    print_result(f"/api/{endpoint}, {len(table)} with narration", f"{seconds:.2f} s")

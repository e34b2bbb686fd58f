"""Timing one extraction into a new cache: by the command line, the Python API, an open Extractor or a peer."""

import shlex
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

import adfeat
from adfeat.encoders.resolve import cache_weights
from adfeat.extraction.contents import hash_table
from adfeat.extraction.plan import plan_jobs
from adfeat.extraction.worker import Extractor
from adfeat.store.fingerprint import EncoderSet
from adfeat.store.index import Index
from adfeat.store.shards import open_stores
from adfeat.system import get_cpu_count
from adfeat.table.ads import read_ads
from bench.timing import ResourceUsage, TimestampRecorder, measure_cli, measure_process

_WARMUP_FRACTION = 1 / 8  # of the clips
_run_indices = count()


def measure_extract_command(directory: Path, table: pd.DataFrame, *options: object) -> ResourceUsage:
    table_path, cache_directory = _prepare_run(directory, table)
    return measure_cli("adfeat", "extract", table_path, "--cache", cache_directory, *options)


def measure_peer_command(peer_command: str, directory: Path, table: pd.DataFrame) -> ResourceUsage:
    """Run the shell command `peer_command`, with its {list} and {out} placeholders replaced."""
    list_path = directory / "list.txt"
    list_path.write_text("\n".join(table.video))
    output_directory = directory / f"peer{next(_run_indices)}"
    shell_command = peer_command.format(list=shlex.quote(str(list_path)), out=shlex.quote(str(output_directory)))
    return measure_process("sh", "-c", shell_command)


def measure_steady_state(directory: Path, table: pd.DataFrame, **extract_options: Any) -> float:
    """Return the seconds per clip of `adfeat.extract`, without texts, from the end of its warm-up to its last clip."""
    table_path, cache_directory = _prepare_run(directory, table[["video"]])
    recorder = TimestampRecorder()
    adfeat.extract(table_path, cache_directory, progress=recorder, **extract_options)
    timestamps = recorder.timestamps
    warmup_clips_per_core = max(1, int(_WARMUP_FRACTION * len(timestamps)) // get_cpu_count())
    warmup_count = warmup_clips_per_core * get_cpu_count()
    return (timestamps[-1] - timestamps[warmup_count - 1]) / (len(timestamps) - warmup_count)


def time_extractor(
    extractor: Extractor,
    directory: Path,
    table: pd.DataFrame,
    encoders: EncoderSet,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the seconds of `clock` that an open `extractor` takes to encode `table`, excluding hashing."""
    table_path, cache_directory = _prepare_run(directory, table)
    stores = open_stores(cache_directory, encoders)
    cache_weights(stores)
    jobs = plan_jobs(hash_table(read_ads(table_path), Index()), stores)
    start_seconds = clock()
    failures = extractor.execute_jobs(jobs, stores)
    assert not failures, failures
    return clock() - start_seconds


def _prepare_run(directory: Path, table: pd.DataFrame) -> tuple[Path, Path]:
    """Write `table` as CSV. Return its path, and the path of a cache directory that does not exist yet."""
    cache_directory = directory / f"run{next(_run_indices)}"
    table_path = cache_directory.with_suffix(".csv")
    table.to_csv(table_path, index=False)
    return table_path, cache_directory

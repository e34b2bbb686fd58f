"""Extraction on a CPU, compared with the baseline script, a peer and the lower bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from adfeat import Choice
from adfeat.encoders.autodetect import choose_runtime
from adfeat.system import get_cpu_count
from bench.baseline import BaselineScript
from bench.context import BenchmarkContext, print_result
from bench.datasets import (
    CLIP_SECONDS,
    SIZE_240P,
    SIZE_720P,
    SIZE_1080P,
    generate_dataset,
    load_clip_table,
    load_still_paths,
    replicate_files,
)
from bench.extraction_timing import measure_extract_command, measure_peer_command, measure_steady_state
from bench.lower_bound import GFLOP_PER_FRAME, build_bound_measurements, compute_bound_seconds, estimate_gflop_per_clip
from bench.timing import Measurement, ResourceUsage, get_best_timings, time_call, time_import

_BASELINE_NAME = "baseline script"
_PEER_NAME = "peer"
_ADFEAT_OPTIONS = {"adfeat": ("--device", "cpu"), "adfeat --precision int8": ("--precision", "int8")}
# The baseline and the peer are slow, so they extract a sample of the clips.
_BASELINE_STRIDE = 7
_PEER_STRIDE = 5

_CLIP_FORMATS = {  # frame size, and duration in seconds
    "6 s": (SIZE_240P, 6),
    "60 s": (SIZE_240P, 60),
    "720p": (SIZE_720P, CLIP_SECONDS),
    "1080p": (SIZE_1080P, CLIP_SECONDS),
}
_CLIPS_PER_FORMAT = 32
_BEST_PRESET_CLIP_COUNT = 12
_STILL_COUNTS = (1, 100, 10_000)


@dataclass(frozen=True)
class _ExtractionCommand:
    """A command's throughput comes from the difference between a long run and a short one, which excludes startup."""

    name: str
    measure_table: Callable[[pd.DataFrame], ResourceUsage]
    table: pd.DataFrame  # of the long run; the short run has one clip per core

    def build_measurements(self) -> dict[str, Measurement]:
        return {
            f"{self.name}, short": lambda: self.measure_table(self.table[: get_cpu_count()]).seconds,
            f"{self.name}, long": lambda: self.measure_table(self.table).seconds,
        }

    def compute_seconds_per_clip(self, timings: Mapping[str, float]) -> float:
        extra_seconds = timings[f"{self.name}, long"] - timings[f"{self.name}, short"]
        return extra_seconds / (len(self.table) - get_cpu_count())

    def compute_startup_seconds(self, timings: Mapping[str, float]) -> float:
        return timings[f"{self.name}, short"] - get_cpu_count() * self.compute_seconds_per_clip(timings)


def benchmark_extraction(context: BenchmarkContext) -> None:
    """Measure the throughput and the startup time of `adfeat extract`."""
    table = load_clip_table(context)
    baseline_table = table[::_BASELINE_STRIDE]
    commands = _build_commands(context, table)
    measurements: dict[str, Measurement] = {}
    for command in commands.values():
        measurements |= command.build_measurements()
    measurements[_BASELINE_NAME] = partial(time_call, BaselineScript().extract_features, baseline_table)
    timings = get_best_timings(measurements | build_bound_measurements(table))

    print_result(f"matrix product in {choose_runtime('cpu').dtype}", f"{1 / timings['gflop']:,.0f} GFLOP/s")
    seconds_per_clip = {_BASELINE_NAME: timings[_BASELINE_NAME] / len(baseline_table)}
    for name, command in commands.items():
        seconds_per_clip[name] = command.compute_seconds_per_clip(timings)
    _report_throughputs(seconds_per_clip)
    bound_seconds = compute_bound_seconds(timings, estimate_gflop_per_clip(table))
    slowdown = seconds_per_clip["adfeat"] / bound_seconds
    print_result("bound", f"{1 / bound_seconds:.2f} clips/s; adfeat takes {slowdown:.2f}x its time")
    startup_seconds = commands["adfeat"].compute_startup_seconds(timings)
    print_result("startup", f"{startup_seconds:.1f} s; importing torch {time_import('torch'):.1f} s")


def _build_commands(context: BenchmarkContext, table: pd.DataFrame) -> dict[str, _ExtractionCommand]:
    def measure_adfeat(options: tuple[str, ...], rows: pd.DataFrame) -> ResourceUsage:
        return measure_extract_command(context.directory, rows, *options)

    commands = []
    if context.peer_command:
        measure_peer = partial(measure_peer_command, context.peer_command, context.directory)
        commands.append(_ExtractionCommand(_PEER_NAME, measure_peer, table[::_PEER_STRIDE]))
    for name, options in _ADFEAT_OPTIONS.items():
        commands.append(_ExtractionCommand(name, partial(measure_adfeat, options), table))
    return {command.name: command for command in commands}


def _report_throughputs(seconds_per_clip: Mapping[str, float]) -> None:
    reference_names = [name for name in seconds_per_clip if name not in _ADFEAT_OPTIONS]
    for name, seconds in seconds_per_clip.items():
        results = [f"{1 / seconds:.2f} clips/s"]
        if name in _ADFEAT_OPTIONS:
            for reference_name in reference_names:
                results.append(f"{seconds_per_clip[reference_name] / seconds:.2f}x the {reference_name}")
        print_result(name, ", ".join(results))


def benchmark_dask_overhead(context: BenchmarkContext) -> None:
    """Compare the throughput of one dask worker with that of extraction in this process."""
    measure_extraction = partial(measure_steady_state, context.directory, load_clip_table(context))
    timings = get_best_timings({"local": measure_extraction, "dask": partial(measure_extraction, workers=1)})
    speedup = timings["local"] / timings["dask"]
    print_result("one worker through dask", f"{1 / timings['dask']:.2f} clips/s, {speedup:.2f}x the rate without it")


def benchmark_input_sizes(context: BenchmarkContext) -> None:
    """Measure the steady-state throughput for other durations, frame sizes and encoders, and for stills."""
    directory = context.directory
    for name, (frame_size, duration_seconds) in _CLIP_FORMATS.items():
        table = generate_dataset(directory / name, _CLIPS_PER_FORMAT, frame_size, duration_seconds, distinct_count=1)
        table = table[["video"]]
        _compare_with_bound(name, directory, table, estimate_gflop_per_clip(table, duration_seconds=duration_seconds))
    table = load_clip_table(context, _BEST_PRESET_CLIP_COUNT)[["video"]]
    _compare_with_bound("--encoders best", directory, table, estimate_gflop_per_clip(table, "best"), Choice("best"))
    if context.data_directory:
        table = pd.DataFrame({"video": [str(path) for path in load_still_paths(context)]})
        _compare_with_bound("stills", directory, table, GFLOP_PER_FRAME["standard"])


def _compare_with_bound(
    label: str, directory: Path, table: pd.DataFrame, gflop_per_ad: float, encoders: Choice | None = None
) -> None:
    measure_extraction = partial(measure_steady_state, directory, table, encoders=encoders)
    timings = get_best_timings({"adfeat": measure_extraction, **build_bound_measurements(table)})
    slowdown = timings["adfeat"] / compute_bound_seconds(timings, gflop_per_ad)
    throughputs = f"{1 / timings['adfeat']:.2f} ads/s; decoding alone {1 / timings['decoding']:.1f}"
    print_result(label, f"{throughputs}; {slowdown:.2f}x the bound's time")


def benchmark_extraction_scaling(context: BenchmarkContext) -> None:
    """Measure time and memory against the number of ads. They are stills: as many clips take two cores 40 minutes."""
    table = replicate_files(context.directory / "copies", load_still_paths(context), max(_STILL_COUNTS))
    table = table[["id", "video"]]
    timings = get_best_timings(build_bound_measurements(table))
    bound_seconds = compute_bound_seconds(timings, GFLOP_PER_FRAME["standard"])
    import_seconds = time_import("torch")
    for still_count in _STILL_COUNTS:
        usage = measure_extract_command(context.directory, table[:still_count], "--device", "cpu")
        slowdown = usage.seconds / (import_seconds + still_count * bound_seconds)
        print_result(
            f"{still_count:,} stills",
            f"{usage.seconds:.1f} s, {slowdown:.2f}x importing torch and the bound; {usage.peak_gibibytes:.1f} GiB",
        )

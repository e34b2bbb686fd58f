"""Timing of subprocesses, function calls and progress steps."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from adfeat import Progress

Key = TypeVar("Key")
Measurement = Callable[[], float]  # returns seconds

_IMPORT_REPEAT_COUNT = 2
_STDERR_TAIL_LENGTH = 2000  # characters

# A direct child of the benchmark process would inherit its peak memory, so this small process starts each command.
_LAUNCHER_SOURCE = """
import os, sys, time
KIBIBYTES_PER_GIBIBYTE = 2**20
start_seconds = time.perf_counter()
process_id = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
_, exit_status, usage = os.wait4(process_id, 0)
print(f"\\n{time.perf_counter() - start_seconds} {usage.ru_maxrss / KIBIBYTES_PER_GIBIBYTE}")
sys.exit(exit_status != 0)
"""


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float  # wall time
    peak_gibibytes: float  # resident memory of the largest process


class TimestampRecorder(Progress):
    """Records the completion time of each step of the most recent stage."""

    def __init__(self) -> None:
        self.timestamps: list[float] = []

    def start(self, unit: str, total: int) -> None:
        self.timestamps = []

    def advance(self, steps: int = 1) -> None:
        self.timestamps += [time.perf_counter()] * steps


def measure_process(*arguments: object) -> ResourceUsage:
    """Run the command line `arguments`. If it fails, exit with the end of its stderr."""
    launcher_arguments = [sys.executable, "-c", _LAUNCHER_SOURCE, *map(str, arguments)]
    process = subprocess.run(launcher_arguments, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{arguments} failed:\n{process.stderr[-_STDERR_TAIL_LENGTH:]}")
    seconds, peak_gibibytes = process.stdout.split()[-2:]
    return ResourceUsage(float(seconds), float(peak_gibibytes))


def measure_cli(package: str, *arguments: object) -> ResourceUsage:
    """Run `python -m package` with `arguments`. The result includes the startup time."""
    return measure_process(sys.executable, "-m", package, *arguments)


def time_import(module_name: str) -> float:
    """Return the seconds that a new interpreter takes to start and import `module_name`."""
    measure_import = partial(measure_process, sys.executable, "-c", f"import {module_name}")
    return min(measure_import().seconds for _ in range(_IMPORT_REPEAT_COUNT))


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of `function(*arguments)`, in seconds."""
    start_seconds = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_seconds


def get_best_timings(measurements: Mapping[Key, Measurement], repeat_count: int = 3) -> dict[Key, float]:
    """Return each measurement's minimum. The runs are interleaved, so that a period of high load affects them all."""
    timings: dict[Key, list[float]] = {key: [] for key in measurements}
    for _ in range(repeat_count):
        for key, measure in measurements.items():
            timings[key].append(measure())
    return {key: min(seconds) for key, seconds in timings.items()}

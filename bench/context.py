"""The input and the output format that all benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

_LABEL_WIDTH = 59  # characters


@dataclass(frozen=True)
class BenchmarkContext:
    directory: Path  # initially empty, and deleted after the benchmark
    data_directory: Path | None  # --data
    peer_command: str | None  # --peer


def print_result(label: str, result: str) -> None:
    print(f"  {label:<{_LABEL_WIDTH}} {result}", flush=True)

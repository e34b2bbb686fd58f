"""The command line: `python -m bench [PARTS]`."""

import platform
import tempfile
from pathlib import Path
from pkgutil import resolve_name

import click

from adfeat.system import get_cpu_count
from bench.context import BenchmarkContext

# Each function takes a BenchmarkContext. It is named by a string so that a part imports only its own dependencies.
CPU_PARTS = {
    "extraction": "bench.extraction:benchmark_extraction",
    "placement": "bench.extraction:benchmark_dask_overhead",
    "sizes": "bench.extraction:benchmark_input_sizes",
    "many": "bench.extraction:benchmark_extraction_scaling",
    "host": "bench.host:benchmark_host_costs",
    "training": "bench.training:benchmark_training",
    "sharing": "bench.training:benchmark_multiple_fits",
    "growth": "bench.training:benchmark_training_scaling",
    "blanks": "bench.training:benchmark_missing_labels",
    "rerun": "bench.startup:benchmark_cached_rerun",
    "survey": "bench.startup:benchmark_survey",
    "scoring": "bench.scoring:benchmark_scoring",
    "accuracy": "bench.accuracy:benchmark_accuracy",
    "transcription": "bench.transcription:benchmark_transcription",
}
GPU_PARTS = {
    "gpu_archive": "bench.gpu:benchmark_gpu_extraction",
    "gpu_decoders": "bench.gpu:benchmark_gpu_decoders",
    "gpu_training": "bench.gpu:benchmark_gpu_training",
}
PARTS = CPU_PARTS | GPU_PARTS


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--gpu", "use_gpu", is_flag=True, help="Without PARTS, run the GPU parts.")
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="The directory of real datasets.",
)
@click.option(
    "--peer",
    "peer_command",
    help="Another extractor's command line. {list} is a file of clip paths, and {out} a new output directory.",
)
def main(parts: tuple[str, ...], use_gpu: bool, data_directory: Path | None, peer_command: str | None) -> None:
    """Run the benchmarks named by PARTS. Default: all the CPU parts."""
    print(f"{platform.machine()}, {get_cpu_count()} cores, Python {platform.python_version()}")
    default_parts = GPU_PARTS if use_gpu else CPU_PARTS
    for part in parts or default_parts:
        print(part, flush=True)
        run_benchmark = resolve_name(PARTS[part])
        with tempfile.TemporaryDirectory(prefix="adeffect-bench-") as directory:
            run_benchmark(BenchmarkContext(Path(directory), data_directory, peer_command))


if __name__ == "__main__":
    main()

"""Extraction and training on a GPU. They need no network and no data: clips are synthetic, and weights are random."""

import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import torch

from adfeat import Choice, Hardware
from adfeat.encoders.resolve import resolve_fingerprints
from adfeat.extraction.worker import Extractor
from adfeat.modalities import ENCODED_MODALITIES
from adfeat.store.fingerprint import EncoderSet
from adfeat.system import get_cpu_count
from bench.context import BenchmarkContext, print_result
from bench.dataloader import CLIP_BATCH_SIZE, DataLoaderScript
from bench.datasets import SIZE_1080P, WORDS, generate_dataset, load_clip_table, replicate_files
from bench.extraction_timing import measure_extract_command, time_extractor
from bench.random_encoders import save_bert, save_resnet
from bench.synthetic_cache import build_synthetic_cache
from bench.timing import time_import
from bench.training import PAPER_AD_COUNT, compare_recipes

_DEVICE = "cuda"
_DECODERS = ("auto", "pyav", "nvdec")
_ARCHIVE_AD_COUNT = 14_490
# Whole batches for every core keep all the DataLoader's workers busy to the end.
_BATCHES_PER_CORE_240P = 12
_BATCHES_PER_CORE_1080P = 2
_WARMUP_CLIPS_PER_CORE = 3


def benchmark_gpu_extraction(context: BenchmarkContext) -> None:
    """Measure one `adfeat extract` command on a whole archive."""
    _require_gpu()
    directory = context.directory
    resnet_directory, bert_directory = _save_encoders(directory)
    table = replicate_files(directory / "copies", list(load_clip_table(context).video), _ARCHIVE_AD_COUNT)
    options = ("--device", _DEVICE, "--frames", resnet_directory, "--text", bert_directory)
    usage = measure_extract_command(directory, table, *options)
    print_result(
        f"{_ARCHIVE_AD_COUNT:,} clips and their texts, startup included",
        f"{usage.seconds:.1f} s; {usage.peak_gibibytes:.1f} GiB",
    )
    print_result("importing torch", f"{time_import('torch'):.1f} s")


def benchmark_gpu_decoders(context: BenchmarkContext) -> None:
    """Compare each decoder with the DataLoader script, with all models loaded and warm."""
    _require_gpu()
    directory = context.directory
    resnet_directory, bert_directory = _save_encoders(directory)
    encoders = resolve_fingerprints(Choice(frames=resnet_directory, text=bert_directory), ENCODED_MODALITIES)
    global_batch_size = CLIP_BATCH_SIZE * get_cpu_count()
    source_paths = list(load_clip_table(context).video)
    table_240p = replicate_files(directory / "240p", source_paths, _BATCHES_PER_CORE_240P * global_batch_size)
    table_1080p = generate_dataset(directory / "1080p", _BATCHES_PER_CORE_1080P * global_batch_size, SIZE_1080P)
    tables = {"320x240": table_240p, "1080p, synthetic": table_1080p}

    script = DataLoaderScript(resnet_directory, bert_directory, _DEVICE)
    output_path = directory / "script.h5"
    script.extract_features(table_240p[:global_batch_size], output_path)  # warm-up
    script_seconds = {}
    for name, table in tables.items():
        script_seconds[name] = script.extract_features(table, output_path)
        print_result(f"{name}, the DataLoader script", f"{len(table) / script_seconds[name]:.1f} clips/s")
    for decoder in _DECODERS:
        _benchmark_decoder(decoder, directory, encoders, tables, script_seconds)


def _benchmark_decoder(
    decoder: str,
    directory: Path,
    encoders: EncoderSet,
    tables: Mapping[str, pd.DataFrame],
    script_seconds: Mapping[str, float],
) -> None:
    """`script_seconds` is the DataLoader script's time for each of `tables`."""
    with Extractor(Hardware(_DEVICE, decoder=decoder), get_cpu_count()) as extractor:
        for name, table in tables.items():
            warmup_table = table[: _WARMUP_CLIPS_PER_CORE * get_cpu_count()]
            time_extractor(extractor, directory, warmup_table, encoders)  # opens the decoders for this frame size
            extractor.decoders.nvdec_clip_count = 0
            seconds = time_extractor(extractor, directory, table, encoders)
            speedup = script_seconds[name] / seconds
            nvdec_fraction = extractor.decoders.nvdec_clip_count / len(table)
            print_result(
                f"{name}, --decoder {decoder}",
                f"{len(table) / seconds:.1f} clips/s, {speedup:.2f}x the script; {nvdec_fraction:.0%} by NVDEC",
            )


def benchmark_gpu_training(context: BenchmarkContext) -> None:
    """Measure each recipe."""
    _require_gpu()
    build_synthetic_cache(context.directory, PAPER_AD_COUNT)
    compare_recipes(context.directory, _DEVICE)


def _require_gpu() -> None:
    """Print the GPU's name, or exit if there is none."""
    if not torch.cuda.is_available():
        sys.exit("make bench-gpu needs a GPU, but torch.cuda.is_available() is False.")
    print_result("hardware", f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}; torch {torch.__version__}")


def _save_encoders(directory: Path) -> tuple[Path, Path]:
    """Return the directories of a ResNet-50 and a BERT with random weights."""
    return save_resnet(directory / "frames"), save_bert(directory / "text", WORDS)

"""Training and prediction on synthetic features of the real sizes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import adfit
from bench.context import BenchmarkContext, print_result
from bench.synthetic_cache import MODALITIES, build_synthetic_cache
from bench.synthetic_survey import generate_missing_masks, generate_survey_labels
from bench.timing import ResourceUsage, TimestampRecorder, measure_cli, time_call, time_import

PAPER_AD_COUNT = 11_373  # 9,373 of them are in the training split

_TARGET = "willingness"
_MODEL_DIRECTORY_NAME = "run"
_PAPER_EPOCH_COUNT = 150
_TIMED_EPOCH_COUNT = 3
_PREDICTED_AD_COUNTS = (1, 100, 1000, 10_000)
_EXPLAINED_AD_COUNT = 100
_SCALE_FACTORS = (1, 10)  # of PAPER_AD_COUNT

_SMALL_AD_COUNT = 500
_SINGLE_FIT_REPEAT_COUNT = 2
_FOLD_COUNT = 5
_ABLATION_VARIANT_COUNT = 13

_SURVEY_AD_COUNT = 4000


def benchmark_training(context: BenchmarkContext) -> None:
    """Measure each recipe on the CPU, then `predict` and `explain` with the default recipe's model."""
    table = build_synthetic_cache(context.directory, PAPER_AD_COUNT)
    compare_recipes(context.directory, "cpu")
    _benchmark_cached_scoring(context.directory, table)


def compare_recipes(directory: Path, device: str) -> None:
    """Train each recipe on the synthetic cache in `directory`. The default recipe's model is saved last."""
    paper_seconds = _estimate_paper_recipe_seconds(directory, device)
    for recipe_name in ("linear", "default"):
        usage = _measure_fit_command("train", directory, "--recipe", recipe_name, "--device", device)
        print_result(
            f"--recipe {recipe_name}",
            f"{usage.seconds:.1f} s, {paper_seconds / usage.seconds:.0f}x the paper's; "
            f"r {_read_test_correlation(directory):.3f}; {usage.peak_gibibytes:.1f} GiB",
        )
    total_seconds, epoch_durations = _time_train_function(directory, adfit.Recipe(device=device))
    epoch_seconds = epoch_durations[:_TIMED_EPOCH_COUNT].mean()
    print_result("the same from Python, once imported", f"{total_seconds:.1f} s; {epoch_seconds:.2f} s per epoch")
    print_result("importing torch", f"{time_import('torch'):.1f} s")


def _estimate_paper_recipe_seconds(directory: Path, device: str) -> float:
    """Extrapolate the time of the whole command from a few epochs, and print it."""
    recipe = adfit.Recipe("paper", epochs=_TIMED_EPOCH_COUNT, device=device)
    total_seconds, epoch_durations = _time_train_function(directory, recipe)
    epoch_seconds = epoch_durations.mean()
    remaining_seconds = (_PAPER_EPOCH_COUNT - _TIMED_EPOCH_COUNT) * epoch_seconds
    estimated_seconds = time_import("torch") + total_seconds + remaining_seconds
    print_result(
        "--recipe paper",
        f"{epoch_seconds:.2f} s per epoch, so an estimated {estimated_seconds:,.0f} s; "
        f"r {_read_test_correlation(directory):.3f} after {_TIMED_EPOCH_COUNT} epochs",
    )
    return estimated_seconds


def _benchmark_cached_scoring(directory: Path, table: pd.DataFrame) -> None:
    model_directory = directory / _MODEL_DIRECTORY_NAME
    cache_directory = directory / "cache"
    subset_path = directory / "subset.csv"
    arguments = (model_directory, subset_path, "--cache", cache_directory)
    for ad_count in _PREDICTED_AD_COUNTS:
        table[:ad_count].to_csv(subset_path, index=False)
        cli_seconds = measure_cli("adfit", "predict", *arguments, "--out", directory / "predictions.csv").seconds
        python_seconds = time_call(lambda: adfit.predict(model_directory, subset_path, cache=cache_directory))
        print_result(f"predict, {ad_count:,} cached ads", f"{cli_seconds:.1f} s; from Python {python_seconds:.2f} s")
    table[:_EXPLAINED_AD_COUNT].to_csv(subset_path, index=False)
    usage = measure_cli("adfit", "explain", *arguments, "--json")
    print_result(f"explain, {_EXPLAINED_AD_COUNT} cached ads", f"{usage.seconds:.1f} s")


def benchmark_multiple_fits(context: BenchmarkContext) -> None:
    """Compare the commands that fit many Gaussian processes with a `train` that fits one."""
    _compare_with_single_fit(context.directory, _SMALL_AD_COUNT, ablation_split_count=_FOLD_COUNT)
    _compare_with_single_fit(context.directory, PAPER_AD_COUNT, ablation_split_count=1)


def _compare_with_single_fit(parent_directory: Path, ad_count: int, ablation_split_count: int) -> None:
    """`ablation_split_count` is the number of splits that `ablate` chooses for `ad_count` ads."""
    directory = parent_directory / str(ad_count)
    build_synthetic_cache(directory, ad_count)
    single_fit_seconds = min(
        _measure_fit_command("train", directory, "--recipe", "linear").seconds for _ in range(_SINGLE_FIT_REPEAT_COUNT)
    )
    print_result(f"train, {ad_count:,} ads", f"{single_fit_seconds:.1f} s")

    def compare_command(command: str, *options: str, fit_count: int, target: str = _TARGET) -> None:
        usage = _measure_fit_command(
            command, directory, "--recipe", "linear", *options, target=target, output_name=command
        )
        label = " ".join([command, *options])
        slowdown = usage.seconds / single_fit_seconds
        print_result(f"  {label}: {fit_count} fits", f"{usage.seconds:.1f} s, {slowdown:.1f}x")

    compare_command("evaluate", fit_count=_FOLD_COUNT)
    compare_command("ablate", fit_count=_ABLATION_VARIANT_COUNT * ablation_split_count)
    compare_command("train", "--each", fit_count=len(MODALITIES), target="by_*")


def benchmark_training_scaling(context: BenchmarkContext) -> None:
    """Measure the default recipe's time and memory against the number of ads."""
    directory = context.directory / "ads"
    usages = []
    for scale_factor in _SCALE_FACTORS:
        ad_count = scale_factor * PAPER_AD_COUNT
        build_synthetic_cache(directory, ad_count)
        usage = _measure_fit_command("train", directory)
        usages.append(usage)
        shutil.rmtree(directory)
        print_result(
            f"default recipe, {ad_count:,} ads",
            f"{usage.seconds:.0f} s, {usage.seconds / usages[0].seconds:.1f}x; {usage.peak_gibibytes:.1f} GiB",
        )


def benchmark_missing_labels(context: BenchmarkContext) -> None:
    """Compare each pattern of missing labels with the complete table, for 253 targets. The ratio must be at most 2."""
    table = build_synthetic_cache(context.directory, _SURVEY_AD_COUNT)
    labels = generate_survey_labels(table)
    durations = []
    for name, missing_mask in generate_missing_masks(len(table)).items():
        table.join(labels.mask(missing_mask)).to_csv(context.directory / "ads.csv", index=False)
        usage = _measure_fit_command("train", context.directory, "--recipe", "linear", target="q*")
        durations.append(usage.seconds)
        correlations = pd.Series([result["model"]["r"] for result in _read_target_metrics(context.directory).values()])
        print_result(
            f"missing: {name}",
            f"{usage.seconds:.1f} s, {usage.seconds / durations[0]:.2f}x; mean r {correlations.mean():.3f}; "
            f"{usage.peak_gibibytes:.1f} GiB",
        )


def _measure_fit_command(
    command: str, directory: Path, *options: str, target: str = _TARGET, output_name: str = _MODEL_DIRECTORY_NAME
) -> ResourceUsage:
    """Run `adfit train`, `evaluate` or `ablate` on the synthetic cache in `directory`."""
    path_arguments = (directory / "ads.csv", "--cache", directory / "cache", "--out", directory / output_name)
    return measure_cli("adfit", command, *path_arguments, "--target", target, *options)


def _time_train_function(directory: Path, recipe: "adfit.Recipe") -> tuple[float, np.ndarray]:
    """Return the seconds of the whole `adfit.train` call, and those of each epoch after the first."""
    recorder = TimestampRecorder()
    arguments = (directory / "ads.csv", _TARGET, directory / _MODEL_DIRECTORY_NAME, directory / "cache")
    total_seconds = time_call(lambda: adfit.train(*arguments, recipe=recipe, progress=recorder))
    return total_seconds, np.diff(recorder.timestamps)


def _read_test_correlation(directory: Path) -> float:
    return _read_target_metrics(directory)[_TARGET]["model"]["r"]


def _read_target_metrics(directory: Path) -> dict:
    return json.loads((directory / _MODEL_DIRECTORY_NAME / "metrics.json").read_text())["targets"]

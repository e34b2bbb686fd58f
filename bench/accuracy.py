"""Cross-validated accuracy on real ratings, through the public API. No training table has its test fold's labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import adfeat
import adfit
from adfit.scoring.comparison import compute_win_probabilities
from adfit.scoring.scorer import Scorer
from adfit.scoring.table import read_scoring_table
from bench.context import BenchmarkContext, print_result


@dataclass(frozen=True)
class RatedDataset:
    name: str  # of its directory under --data
    targets: list[str]
    selection: adfit.Selection


@dataclass(frozen=True)
class Configuration:
    preset: str
    precision: str
    recipes: list[str]


@dataclass(frozen=True)
class CrossValidationResult:
    correlation: float  # Pearson r of the pooled predictions, averaged over the targets
    coverage: float  # the fraction of labels within their prediction intervals
    pairs: pd.DataFrame  # win_probability and is_correct, for each target and pair of ads within a fold


_DATASETS = [
    RatedDataset("rated-stills", ["rating", "entertaining", "like_product", "trustworthy"], adfit.Selection()),
    RatedDataset(
        "admeter",
        ["ad_meter"],
        adfit.Selection(
            meta="year,length_s,humor,animal,music,sex,child,cause,category,pattern,appeal",
            cast="celebrity,celebrity_lead",
        ),
    ),
]
_CONFIGURATIONS = [
    Configuration("standard", "auto", ["paper", "default"]),
    Configuration("best", "auto", ["default"]),
    Configuration("standard", "int8", ["default"]),
]
_CALIBRATION_PRESET = "best"
_PROBABILITY_BIN_EDGES = [0.5, 0.6, 0.7, 0.75, 0.85, 0.9, 0.95, 1.0]


def benchmark_accuracy(context: BenchmarkContext) -> None:
    """Measure correlation, interval coverage and the calibration of win probabilities."""
    if context.data_directory is None:
        print_result("skipped", "it needs DATA=, a directory with rated-stills/ and admeter/")
        return
    for dataset in _DATASETS:
        _evaluate_dataset(context.directory, context.data_directory / dataset.name / "ads.csv", dataset)


def _evaluate_dataset(directory: Path, table_path: Path, dataset: RatedDataset) -> None:
    table = pd.read_csv(table_path, dtype={"id": str})
    has_frames = "video" in table
    if has_frames:
        table["video"] = [str(table_path.parent / path) for path in table.video]
    cache_directory = directory / dataset.name
    for configuration in _CONFIGURATIONS:
        if configuration.precision == "int8" and not has_frames:  # int8 applies only to the frame encoder
            continue
        hardware = adfeat.Hardware(precision=configuration.precision)
        adfeat.extract(table_path, cache_directory, encoders=adfeat.Choice(configuration.preset), hardware=hardware)
        for recipe_name in configuration.recipes:
            result = cross_validate(directory, table, dataset, cache_directory, adfit.Recipe(recipe_name))
            print_result(
                f"{dataset.name}, {configuration.preset} encoders, {configuration.precision}, {recipe_name}",
                f"r {result.correlation:.3f}; intervals cover {result.coverage:.1%}",
            )
            if configuration.preset == _CALIBRATION_PRESET:
                _report_calibration(result.pairs)


def cross_validate(
    directory: Path, table: pd.DataFrame, dataset: RatedDataset, cache_directory: Path, recipe: adfit.Recipe
) -> CrossValidationResult:
    """Predict each value of the `fold` column of `table` with a model that is trained on the other folds."""
    train_path = directory / "train.csv"
    test_path = directory / "test.csv"
    model_directory = directory / "run"
    targets = dataset.targets
    fold_predictions = []
    pairs: list[tuple[float, bool]] = []
    for fold, test_rows in table.groupby("fold"):
        table[table.fold != fold].assign(split="train").to_csv(train_path, index=False)
        test_rows.drop(columns=targets).to_csv(test_path, index=False)
        adfit.train(train_path, targets, model_directory, cache_directory, selection=dataset.selection, recipe=recipe)
        predictions = adfit.predict(model_directory, test_path, cache=cache_directory).table.set_axis(test_rows.index)
        fold_predictions.append(predictions)
        centers, error_stds = _predict_under_link(model_directory, test_path, cache_directory)
        for target, target_centers, error_std in zip(targets, centers.T, error_stds):
            pairs += _compare_pairs(target_centers, test_rows[target].to_numpy(), error_std)
    pooled_predictions = pd.concat(fold_predictions).sort_index()
    return CrossValidationResult(
        correlation=float(np.mean([pooled_predictions[target].corr(table[target]) for target in targets])),
        coverage=float(np.mean([_compute_coverage(pooled_predictions, table, target) for target in targets])),
        pairs=pd.DataFrame(pairs, columns=["win_probability", "is_correct"]),
    )


def _predict_under_link(
    model_directory: Path, table_path: Path, cache_directory: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (ads, targets) values that `compare` ranks, and each target's RMSE in the same units."""
    with Scorer(model_directory, cache_directory) as scorer:
        ads = scorer.load_batch(read_scoring_table(scorer.model, table_path)).ads
    predictor = scorer.model.predictor
    return predictor.convert_to_centers(predictor.compute_predictions(ads)), scorer.model.calibration.rmse


def _compare_pairs(scores: np.ndarray, labels: np.ndarray, rmse: float) -> Iterator[tuple[float, bool]]:
    """For each pair with unequal labels, yield the higher score's win probability and whether its label is higher."""
    for higher_index, lower_index in combinations(np.argsort(-scores), 2):
        if labels[higher_index] != labels[lower_index]:
            win_probability = compute_win_probabilities(scores[[higher_index, lower_index]], rmse)[0]
            yield win_probability, labels[higher_index] > labels[lower_index]


def _compute_coverage(predictions: pd.DataFrame, table: pd.DataFrame, target: str) -> float:
    return table[target].between(predictions[f"{target}_low"], predictions[f"{target}_high"]).mean()


def _report_calibration(pairs: pd.DataFrame) -> None:
    bins = pd.cut(pairs.win_probability, _PROBABILITY_BIN_EDGES)
    for interval, rows in pairs.groupby(bins, observed=True):
        print_result(
            f"  win probability in {interval}",
            f"{len(rows):,} pairs: predicted {rows.win_probability.mean():.1%}, observed {rows.is_correct.mean():.1%}",
        )

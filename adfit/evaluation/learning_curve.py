"""The accuracy of the Gaussian process with fewer training ads. Each point is a separate fit to its own ads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from adfit.data.dataset import Dataset
from adfit.data.splits import Split
from adfit.evaluation.metrics import GroupedEvaluator
from adfit.results import CurvePoint
from adfit.training.fit import FitResult, NoInputsError, fit_predictor

_MAX_TARGET_COUNT = 8
_MIN_TEST_ROWS = 10
_MIN_SUBSET_SIZE = 20  # ads
_MIN_LABEL_COUNT = 10  # of a target in a subset
_MAX_SUBSET_COUNT = 3
_SUBSET_SIZE_RATIO = 2
# These bound the cost: a subset of more than _SMALL_SUBSET_SIZE ads has at most this fraction of the training ads.
_SMALL_SUBSET_SIZE = 150
_MAX_SUBSET_FRACTION = 1 / 8


class _SplitResult(NamedTuple):
    ad_count: int  # that the fit learned from
    scores: pd.DataFrame  # (test rows, fitted targets)


def compute_learning_curve(
    dataset: Dataset, splits: Sequence[Split], fits: Sequence[FitResult], evaluators: Sequence[GroupedEvaluator]
) -> list[CurvePoint]:
    """Return r on the same test rows for each training size, in ascending order. The last point is that of `fits`."""
    if not fits[0].predictor.gaussian_process or sum(len(split.test) for split in splits) < _MIN_TEST_ROWS:
        return []
    subset_sizes = _choose_subset_sizes(min(len(fit.rows) for fit in fits))
    results_by_point = [[_score_subset(dataset, *pair, size) for pair in zip(splits, fits)] for size in subset_sizes]
    results_by_point.append([_score_test_rows(dataset, *pair) for pair in zip(splits, fits)])
    points = []
    for results in results_by_point:
        scores = pd.concat([result.scores for result in results])
        scores = scores.reindex(columns=dataset.labels.names[:_MAX_TARGET_COUNT])
        correlations = {
            target: evaluator.compute_correlation(scores[target].to_numpy()) if scores[target].notna().all() else None
            for target, evaluator in zip(scores.columns, evaluators)
        }
        if any(r is not None for r in correlations.values()):
            points.append(CurvePoint(round(np.mean([result.ad_count for result in results])), correlations))
    return points


def _choose_subset_sizes(training_size: int) -> list[int]:
    largest_size = min(
        training_size / _SUBSET_SIZE_RATIO, max(_SMALL_SUBSET_SIZE, training_size * _MAX_SUBSET_FRACTION)
    )
    sizes = [int(largest_size / _SUBSET_SIZE_RATIO**exponent) for exponent in reversed(range(_MAX_SUBSET_COUNT))]
    return [size for size in sizes if size >= _MIN_SUBSET_SIZE]


def _score_subset(dataset: Dataset, split: Split, fit: FitResult, size: int) -> _SplitResult:
    """Fit to `size` of the training rows, and score the test rows. A target with too few labels has no column."""
    rows = _sample_rows(fit.rows, dataset.splitter.group_ids, size, fit.recipe.seed)
    labels = dataset.labels
    target_mask = (~np.isnan(labels.values[rows])).sum(axis=0) >= _MIN_LABEL_COUNT
    if fit.recipe.each:  # the other targets cannot affect those of the curve
        target_mask[_MAX_TARGET_COUNT:] = False
    no_scores = _SplitResult(0, pd.DataFrame(index=range(len(split.test))))
    if not target_mask[:_MAX_TARGET_COUNT].any():
        return no_scores
    names = [name for name, is_kept in zip(labels.names, target_mask) if is_kept]
    labels = replace(labels, names=names, values=labels.values[:, target_mask], counts=labels.counts[:, target_mask])
    rows = rows[~np.isnan(labels.values[rows]).all(axis=1)]
    subset_split = Split(train=rows, valid=rows[:0], test=split.test)
    try:
        subset_fit = fit_predictor(replace(dataset, labels=labels), subset_split, replace(fit.recipe, recipe="linear"))
    except NoInputsError:
        return no_scores
    return _score_test_rows(dataset, split, subset_fit)


def _sample_rows(rows: np.ndarray, group_ids: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Return `size` of `rows`, from whole groups in random order but for the last. Smaller samples are subsets."""
    group_codes, groups = pd.factorize(group_ids[rows])
    group_ranks = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(rows[np.argsort(group_ranks[group_codes], kind="stable")[:size]])


def _score_test_rows(dataset: Dataset, split: Split, fit: FitResult) -> _SplitResult:
    predictor = replace(fit.predictor, network_weight=np.zeros_like(fit.predictor.network_weight))
    scores = predictor.predict_scores(dataset.ads.take(split.test))
    return _SplitResult(len(fit.rows), pd.DataFrame(scores, columns=predictor.targets))

"""Cross-validating a recipe."""

import numpy as np

from adfeat.progress import Progress
from adfit.data.dataset import Dataset
from adfit.evaluation.assessment import build_evaluation, build_run_info
from adfit.options import Recipe
from adfit.results import Evaluation
from adfit.training.fit import calibrate_intervals, fit_predictor

DEFAULT_FOLD_COUNT = 5


def cross_validate(dataset: Dataset, recipe: Recipe, fold_count: int | None, progress: Progress) -> Evaluation:
    splits = dataset.splitter.create_folds(fold_count or DEFAULT_FOLD_COUNT, recipe.seed)
    fits = []
    fold_predictions = []
    progress.start("folds", len(splits))
    for split in splits:
        fit = fit_predictor(dataset, split, recipe)
        calibration = calibrate_intervals(dataset, fit)
        fits.append(fit)
        fold_predictions.append(calibration.predict_intervals(fit.predictor, dataset.ads.take(split.test)))
        progress.advance()
    scores, low, high, _ = map(np.concatenate, zip(*fold_predictions))
    run_info = build_run_info(dataset, splits, recipe, is_cross_validation=True)
    return build_evaluation(dataset, splits, fits, run_info, scores, (low, high))

"""Summarizing the held-out predictions of one split or of several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from adfit.data.dataset import Dataset
from adfit.data.splits import Split
from adfit.evaluation.baselines import predict_baselines
from adfit.evaluation.learning_curve import compute_learning_curve
from adfit.evaluation.metrics import GroupedEvaluator, estimate_noise_ceiling
from adfit.model.predictor import Predictor
from adfit.options import Recipe
from adfit.results import Evaluation, HeldOutPredictions, RunInfo, TargetEvaluation
from adfit.training.fit import FitResult

_BETA_SAMPLE_SIZE = 500  # ads
_ALPHA_SAMPLE_SIZE = 12


def build_evaluation(
    dataset: Dataset,
    splits: Sequence[Split],
    fits: Sequence[FitResult],
    run_info: RunInfo,
    scores: np.ndarray,
    interval: tuple[np.ndarray, np.ndarray],
) -> Evaluation:
    """`scores` and the bounds of `interval` have a row for each test row of each split in turn."""
    rows = _get_test_rows(splits)
    actual = dataset.labels.values[rows]
    held_out = HeldOutPredictions(dataset.ads.ids[rows], _get_fold_numbers(splits), actual, scores, *interval)
    evaluators = build_evaluators(dataset, splits)
    network_weights = np.mean([fit.predictor.network_weight for fit in fits], axis=0)
    return Evaluation(
        setting=run_info,
        targets=_evaluate_targets(dataset, splits, fits, held_out, evaluators),
        network_share=dict(zip(dataset.labels.names, network_weights.tolist())),
        learning_curve=compute_learning_curve(dataset, splits, fits, evaluators),
        held_out=held_out,
        beta=None,
        alpha={},
    )


def add_attention(evaluation: Evaluation, dataset: Dataset, split: Split, predictor: Predictor) -> Evaluation:
    """Add α and β for a sample of the test rows or, if there are none, of the validation rows."""
    rows = split.test if len(split.test) else split.valid
    ads = dataset.ads.take(rows[:_BETA_SAMPLE_SIZE])
    attention = predictor.compute_attention(ads)
    if attention is None:
        return evaluation
    alpha, beta = attention
    alpha_rows = np.flatnonzero(~np.isnan(alpha[:, 0]))[:_ALPHA_SAMPLE_SIZE]
    mean_beta = {modality: float(weights[weights > 0].mean()) for modality, weights in beta.items() if weights.any()}
    return replace(evaluation, beta=mean_beta, alpha=dict(zip(ads.ids[alpha_rows], alpha[alpha_rows])))


def build_run_info(dataset: Dataset, splits: Sequence[Split], recipe: Recipe, is_cross_validation: bool) -> RunInfo:
    if is_cross_validation:
        ad_counts = {"test": len(_get_test_rows(splits))}
    else:
        ad_counts = {name: len(rows) for name, rows in splits[0].to_mapping().items()}
    uses_split_column = dataset.splitter.split_labels is not None and not is_cross_validation
    return RunInfo(
        table=Path(dataset.table_name).name,
        recipe=recipe.recipe,
        split_by="the split column" if uses_split_column else dataset.splitter.split_by,
        folds=len(splits) if is_cross_validation else None,
        ads={"all": len(dataset.ads)} | ad_counts,
        encoders={stream: str(fingerprint) for stream, fingerprint in dataset.provenance.encoders.items()},
        sound_trained_on=dataset.provenance.audio_pretraining_dataset,
        synthetic=dataset.provenance.is_synthetic,
    )


def build_evaluators(dataset: Dataset, splits: Sequence[Split]) -> list[GroupedEvaluator]:
    """Return an evaluator for each target."""
    rows = _get_test_rows(splits)
    group_ids = dataset.splitter.group_ids[rows]
    folds = _get_fold_numbers(splits)
    return [GroupedEvaluator(labels, group_ids, folds) for labels in dataset.labels.values[rows].T]


def _get_test_rows(splits: Sequence[Split]) -> np.ndarray:
    return np.concatenate([split.test for split in splits])


def _get_fold_numbers(splits: Sequence[Split]) -> np.ndarray:
    return np.repeat(np.arange(len(splits)) + 1, [len(split.test) for split in splits])


def _evaluate_targets(
    dataset: Dataset,
    splits: Sequence[Split],
    fits: Sequence[FitResult],
    held_out: HeldOutPredictions,
    evaluators: list[GroupedEvaluator],
) -> dict[str, TargetEvaluation]:
    labels = dataset.labels
    all_baselines = predict_baselines(dataset, splits)
    covered_mask = (held_out.low <= held_out.actual) & (held_out.actual <= held_out.high)
    evaluations = {}
    for index, (target, evaluator) in enumerate(zip(labels.names, evaluators)):
        scores = held_out.scores[:, index]
        baselines = {name: predictions[:, index] for name, predictions in all_baselines.items()}
        metrics = evaluator.compute_metrics(scores, covered_mask[:, index])
        scales = [fit.predictor.scales[index] for fit in fits]
        scale_counts = Counter(scale.name for scale in scales)
        scale_names = [name for name, _ in scale_counts.most_common()]
        rate_maximum = next(scale.rate_maximum for scale in scales if scale.name == scale_names[0])
        evaluations[target] = TargetEvaluation(
            model=metrics,
            baselines={name: evaluator.compute_metrics(predictions) for name, predictions in baselines.items()},
            verdict=evaluator.describe_gain(scores, baselines) + evaluator.describe_coverage(metrics.coverage),
            ceiling=estimate_noise_ceiling(labels.values[:, index], labels.counts[:, index], rate_maximum),
            scale=" or ".join(scale_names),
        )
    return evaluations

"""The accuracy without each modality and each attention: the paper's Table 5."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from adfeat.progress import Progress
from adfit.data.dataset import Dataset
from adfit.data.splits import Split
from adfit.evaluation.assessment import build_evaluators, build_run_info
from adfit.evaluation.baselines import GRP_BASELINE, predict_baselines
from adfit.evaluation.cross_validation import DEFAULT_FOLD_COUNT
from adfit.model.predictor import Predictor
from adfit.options import Recipe
from adfit.results import Ablation
from adfit.training.fit import NoInputsError, fit_predictor
from adfit.training.kernel_cache import KernelCache

_MIN_SINGLE_SPLIT_ADS = 3000  # from this size, one test set is precise enough


class _Variant(NamedTuple):
    recipe: Recipe
    dropped_inputs: frozenset[str] = frozenset()


def run_ablation(dataset: Dataset, recipe: Recipe, fold_count: int | None, progress: Progress) -> Ablation:
    """Without `fold_count`, a large table or one with test rows marked uses a single split."""
    splitter = dataset.splitter
    if splitter.split_labels is None:
        is_single_split = fold_count is None and len(dataset.ads) >= _MIN_SINGLE_SPLIT_ADS
    else:
        is_single_split = fold_count is None and "test" in splitter.split_labels
    if is_single_split:
        splits = [splitter.create_split(recipe.seed)]
    else:
        splits = splitter.create_folds(fold_count or DEFAULT_FOLD_COUNT, recipe.seed)

    variants = dict(_list_variants(dataset, recipe))
    progress.start("fits", len(variants) * len(splits))
    by_split = [_score_variants(dataset, split, variants, recipe.seed, progress) for split in splits]
    predictions = {name: values for name, values in predict_baselines(dataset, splits).items() if name == GRP_BASELINE}
    for name in variants:
        if all(name in scores for scores in by_split):
            predictions[name] = np.concatenate([scores[name] for scores in by_split])

    evaluators = build_evaluators(dataset, splits)
    metrics = {}
    for name, values in predictions.items():
        columns = zip(dataset.labels.names, evaluators, values.T)
        metrics[name] = {target: evaluator.compute_metrics(scores) for target, evaluator, scores in columns}
    return Ablation(build_run_info(dataset, splits, recipe, is_cross_validation=not is_single_split), metrics)


def _score_variants(
    dataset: Dataset, split: Split, variants: Mapping[str, _Variant], seed: int, progress: Progress
) -> dict[str, np.ndarray]:
    """Return the test rows' scores from each variant that has an input to learn from."""
    kernel_cache = KernelCache(len(split.train_valid), seed, is_shared=True)
    predictors: dict[_Variant, Predictor] = {}
    scores = {}
    for name, variant in variants.items():
        reduced = replace(dataset, ads=dataset.ads.drop_inputs(variant.dropped_inputs))
        try:
            if variant not in predictors:
                predictors[variant] = fit_predictor(reduced, split, variant.recipe, kernel_cache=kernel_cache).predictor
        except NoInputsError:
            if not variant.dropped_inputs:
                raise
        else:
            predictor = predictors[variant]
            scores[name] = predictor.predict_scores(reduced.ads.take(split.test))
            if variant.recipe.recipe == "default":  # the blend's network is the one that "network" would train
                network_variant = variant._replace(recipe=replace(variant.recipe, recipe="network"))
                predictors[network_variant] = replace(predictor, network_weight=np.ones_like(predictor.network_weight))
        progress.advance()
    return scores


def _list_variants(dataset: Dataset, recipe: Recipe) -> Iterator[tuple[str, _Variant]]:
    """Yield each variant with its name, which is a value in ablation.csv."""
    inputs = dataset.get_inputs_by_modality()
    if len(inputs) > 1:
        all_inputs = frozenset(chain(*inputs.values()))
        for modality, names in inputs.items():
            yield f"{modality} alone", _Variant(recipe, all_inputs.difference(names))
        for modality, names in inputs.items():
            yield f"without {modality}", _Variant(recipe, frozenset(names))
    if len(dataset.labels.names) > 1:
        yield "all, joint", _Variant(replace(recipe, each=False))
        yield "all, individual", _Variant(replace(recipe, each=True))
    else:
        yield "all", _Variant(recipe)
    if recipe.recipe == "linear":
        return
    if recipe.recipe == "default":
        recipe = replace(recipe, recipe="network")
        yield "network alone", _Variant(recipe)
    if "frames" in inputs:
        yield "network, α a plain mean", _Variant(replace(recipe, plain="alpha"))
    if len(inputs) > 1:
        yield "network, β a plain mean", _Variant(replace(recipe, plain="beta"))

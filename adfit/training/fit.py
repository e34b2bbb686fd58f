"""One fit to one split. train, evaluate and ablate all use it."""

from dataclasses import dataclass

import numpy as np
import torch

from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.device import Runtime
from adfeat.errors import ModelError, format_list
from adfeat.progress import SILENT, Progress
from adfit.data.columns import ColumnEncoder, encode_inputs, fit_column_encoders
from adfit.data.dataset import Dataset
from adfit.data.features import Inputs, take_inputs
from adfit.data.labels import Labels
from adfit.data.scale import TargetScale
from adfit.data.splits import Split, assign_group_folds
from adfit.model.model import Model
from adfit.model.network import Network, run_networks
from adfit.model.novelty import NoveltyDetector
from adfit.model.predictive_mean import PredictiveMean
from adfit.model.predictor import Predictor
from adfit.model.reference_set import ReferenceSet
from adfit.model.uncertainty import IntervalCalibration
from adfit.options import Recipe
from adfit.training.blending import blend_residuals
from adfit.training.drift import ResidualHistory, forecast_errors
from adfit.training.gaussian_process import GaussianProcessFit, fit_gaussian_process
from adfit.training.kernel_cache import KernelCache
from adfit.training.network import NetworkTrainer, create_network
from adfit.training.schedule import Schedule
from adfit.training.target_groups import group_targets_by_mask, plan_target_groups

_MIN_LABEL_COUNT = 4  # of each target, outside the test rows
_IRREDUCIBLE_VARIANCE = 0.25  # a fraction of the target's; added to each label's sampling noise to weight it
_MIN_RELATIVE_STD = 1e-12
_CONSTANT_TARGET_STD = 1e-9
_LARGE_TABLE_ROWS = 2000
_SMALL_TABLE_FOLD_COUNT = 9  # of the training rows; the validation rows are one more
_LARGE_TABLE_FOLD_COUNT = 4
_HYPERPARAMETER_CORRECTION = 3  # out-of-fold residuals grow by this over the row count: the kernel weights saw them


class NoInputsError(ModelError):
    pass


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    split: Split
    recipe: Recipe
    residuals: np.ndarray  # (rows, targets) under the link, each from a model that had not seen the ad, or NaN

    @property
    def rows(self) -> np.ndarray:
        """The data set's rows that it learned from."""
        return self.split.train_valid


@dataclass(frozen=True)
class _TrainingData:
    """The training and validation rows, encoded. `split` indexes them."""

    streams: list[str]
    columns: list[ColumnEncoder]
    inputs: Inputs
    labels: np.ndarray  # standardized, under the link
    target_mean: np.ndarray
    target_std: np.ndarray
    scales: list[TargetScale]
    sampling_noise: np.ndarray
    group_ids: np.ndarray
    split: Split


def fit_predictor(
    dataset: Dataset, split: Split, recipe: Recipe, progress: Progress = SILENT, kernel_cache: KernelCache | None = None
) -> FitResult:
    """Fit the parts that `recipe` names, and blend them. Fits to the same split may share a `kernel_cache`."""
    runtime = choose_runtime(recipe.device, workload="training")
    data = _prepare_training_data(dataset, split, recipe, runtime)
    gp_fit = _fit_gaussian_process(data, recipe, kernel_cache) if recipe.recipe in ("default", "linear") else None
    networks = []
    if recipe.recipe != "linear":
        networks = _train_networks(data, recipe, dataset.provenance.get_weight_files(), runtime, progress)
    network_weight, residuals = _combine_fits(data, gp_fit, networks)
    residuals = residuals * data.target_std
    target_columns = zip(data.scales, dataset.labels.values[split.train_valid].T, residuals.T)
    predictor = Predictor(
        targets=dataset.labels.names,
        streams=data.streams,
        columns=data.columns,
        target_mean=data.target_mean,
        target_std=data.target_std,
        scales=data.scales,
        predictive_means=[PredictiveMean.from_residuals(*columns) for columns in target_columns],
        networks=networks,
        gaussian_process=gp_fit.head if gp_fit else None,
        network_weight=network_weight,
        device=runtime.device,
    )
    return FitResult(predictor, split, recipe, residuals)


def calibrate_intervals(dataset: Dataset, fit: FitResult) -> IntervalCalibration:
    """For a split by date, the intervals include the drift that is expected by the dates of the test rows."""
    ads = dataset.ads.take(fit.rows)
    calibration = IntervalCalibration.from_residuals(fit.predictor, ads, fit.residuals, dataset.campaigns[fit.rows])
    days = dataset.splitter.group_days
    if days is None:
        return calibration
    return calibration.add_drift(forecast_errors(_build_residual_history(dataset, fit, days), days[fit.split.test]))


def build_model(dataset: Dataset, fit: FitResult) -> Model:
    ads = dataset.ads.take(fit.rows)
    reference_set = ReferenceSet(
        ids=ads.ids.tolist(),
        categories=dataset.categories[fit.rows].tolist(),
        labels=torch.from_numpy(dataset.labels.values[fit.rows]),
        novelty_detectors={
            stream: NoveltyDetector.from_features(ads.streams[stream]) for stream in fit.predictor.streams
        },
    )
    return Model(fit.recipe.recipe, fit.predictor, calibrate_intervals(dataset, fit), reference_set, dataset.provenance)


def _build_residual_history(dataset: Dataset, fit: FitResult, days: np.ndarray) -> ResidualHistory:
    predictor = fit.predictor
    residuals = fit.residuals
    if not predictor.gaussian_process:  # a network has held-out residuals for the latest period only
        data = _prepare_training_data(
            dataset, fit.split, fit.recipe, choose_runtime(fit.recipe.device, workload="training")
        )
        residuals = _combine_fits(data, _fit_gaussian_process(data, fit.recipe, None), networks=[])[1] * data.target_std
    predictions = dataset.labels.take(fit.rows).apply_links(predictor.scales) - residuals
    inputs = [column.encode_values(column.get_values(dataset.ads)[fit.rows]) for column in predictor.columns]
    return ResidualHistory(days[fit.rows], residuals, predictions, np.hstack([np.empty((len(fit.rows), 0)), *inputs]))


def _prepare_training_data(dataset: Dataset, split: Split, recipe: Recipe, runtime: Runtime) -> _TrainingData:
    rows = split.train_valid
    ads = dataset.ads.take(rows)
    labels = dataset.labels.take(rows)
    _check_label_counts(labels)
    scales = labels.fit_scales(use_links=recipe.recipe != "paper")
    columns = fit_column_encoders(ads, dataset.column_modalities, scales)
    streams = [stream for stream, features in ads.streams.items() if features.presence_mask.sum() > 1]
    if not columns and not streams:
        cause = "has nothing to learn from: no clips, text, or metadata that varies"
        raise NoInputsError(f"{dataset.table_name} {cause}. See --meta.")
    values = labels.apply_links(scales)
    mean = np.nanmean(values, axis=0)
    std = np.nanstd(values, axis=0)
    std = np.where(std > _MIN_RELATIVE_STD * np.abs(mean), std, _CONSTANT_TARGET_STD)
    return _TrainingData(
        streams=streams,
        columns=columns,
        inputs=encode_inputs(ads, streams, columns, runtime.device),
        labels=(values - mean) / std,
        target_mean=mean,
        target_std=std,
        scales=scales,
        sampling_noise=labels.estimate_sampling_noise(scales),
        group_ids=dataset.splitter.group_ids[rows],
        split=Split(rows.searchsorted(split.train), rows.searchsorted(split.valid), rows[:0]),
    )


def _check_label_counts(labels: Labels) -> None:
    if names := labels.find_sparse_targets(_MIN_LABEL_COUNT):
        raise ModelError(f"the split leaves too few labels of {format_list(names)} to train on. Change it, or add ads.")


def _fit_gaussian_process(data: _TrainingData, recipe: Recipe, kernel_cache: KernelCache | None) -> GaussianProcessFit:
    row_count, target_count = data.labels.shape
    fold_count = _SMALL_TABLE_FOLD_COUNT if row_count < _LARGE_TABLE_ROWS else _LARGE_TABLE_FOLD_COUNT
    folds = np.zeros(row_count, int)  # fold 0 is the validation rows, on which it is compared with the network
    folds[data.split.train] = 1 + assign_group_folds(data.group_ids[data.split.train], fold_count, recipe.seed)
    target_groups = [[index] for index in range(target_count)] if recipe.each else plan_target_groups(data.labels)
    is_shared = len(target_groups) > 1 or len(group_targets_by_mask(data.labels)) > 1
    kernel_cache = kernel_cache or KernelCache(row_count, recipe.seed, is_shared=is_shared)
    kernel_groups = kernel_cache.get_groups(data.inputs, data.columns)
    return fit_gaussian_process(kernel_cache, kernel_groups, target_groups, data.labels, data.sampling_noise, folds)


def _train_networks(
    data: _TrainingData, recipe: Recipe, weight_files: dict[str, bytes], runtime: Runtime, progress: Progress
) -> list[Network]:
    precisions = np.where(np.isnan(data.labels), 0, 1 / (_IRREDUCIBLE_VARIANCE + data.sampling_noise))
    weights = torch.from_numpy(precisions / precisions.max(0)).float().to(runtime.device)
    labels = torch.from_numpy(np.nan_to_num(data.labels)).float().to(runtime.device)
    all_targets = list(range(labels.shape[1]))
    target_groups = [[index] for index in all_targets] if recipe.each else [all_targets]
    schedule = Schedule.from_recipe(recipe, len(data.split.train))
    progress.start("epochs", len(target_groups) * schedule.epoch_count)
    networks = []
    for targets in target_groups:
        torch.manual_seed(recipe.seed)
        network = create_network(take_inputs(data.inputs, data.split.train), len(targets), weight_files, recipe.plain)
        trainer = NetworkTrainer(
            network, data.inputs, labels[:, targets], weights[:, targets], data.split, schedule, runtime, recipe.seed
        )
        networks.append(trainer.train_network(progress))
    return networks


def _combine_fits(
    data: _TrainingData, gp_fit: GaussianProcessFit | None, networks: list[Network]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's weight for each target, and the blend's standardized held-out residuals."""
    row_count, target_count = data.labels.shape
    valid_rows = data.split.valid
    residuals = np.full(data.labels.shape, np.nan)
    if gp_fit:
        residuals = (data.labels - gp_fit.out_of_fold_predictions) * (1 + _HYPERPARAMETER_CORRECTION / row_count)
    if not networks:
        return np.zeros(target_count), residuals
    network_residuals = data.labels[valid_rows] - run_networks(networks, take_inputs(data.inputs, valid_rows))[0]
    if gp_fit:
        return blend_residuals(residuals, network_residuals, valid_rows)
    residuals[valid_rows] = network_residuals
    return np.ones(target_count), residuals

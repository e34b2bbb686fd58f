"""Assembling the exported model."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from adfeat.errors import ModelError, format_count, format_list
from adfeat.progress import Progress
from adfeat.table.options import ReadOptions
from adfit.data.provenance import FeatureProvenance
from adfit.model.export.columns import ColumnReduction, reduce_columns
from adfit.model.export.distillation import distill_head
from adfit.model.export.reference_summary import get_distinct_embeddings, summarize_reference_set
from adfit.model.export.synthetic_points import MIN_GROUP_SIZE
from adfit.model.model import Model
from adfit.model.network import Network
from adfit.model.predictor import Predictor

_NETWORK_NOTE = (
    "The network is kept as trained, so its scores of the training ads' own clips can be close to their results. "
    "A model trained with --recipe linear has no network."
)


def export_model(model: Model, progress: Progress) -> tuple[Model, pd.DataFrame]:
    """Return the exported model, and a table of each target's `deviation` and `interval_factor`."""
    if model.reference_set.is_summary:
        raise ModelError("this model is already an export. Copy its directory, or export the original.")
    predictor, standardized_deviation = _export_predictor(model)
    deviation = standardized_deviation * (1 - predictor.network_weight) * predictor.target_std / model.calibration.rmse
    interval_factor = np.hypot(1, deviation)
    inputs = [model.predictor.input_names.index(name) for name in predictor.input_names]
    calibration = replace(
        model.calibration,
        half_width=model.calibration.half_width * interval_factor,
        rmse=model.calibration.rmse * interval_factor,
        # The deviation is independent between cuts, so the shared variance stays the same.
        campaign_correlation=model.calibration.campaign_correlation / interval_factor**2,
        missing_input_covariance=model.calibration.missing_input_covariance[:, inputs][:, :, inputs],
    )
    exported = replace(
        model,
        predictor=predictor,
        calibration=calibration,
        reference_set=summarize_reference_set(model.reference_set, predictor.streams),
        provenance=_export_provenance(model.provenance, predictor.streams),
    )
    _report_changes(model, exported, progress)
    summary = {"target": predictor.targets, "deviation": deviation, "interval_factor": interval_factor}
    return exported, pd.DataFrame(summary)


def _export_predictor(model: Model) -> tuple[Predictor, np.ndarray]:
    """Also return the deviation of the Gaussian process's standardized scores."""
    predictor = model.predictor
    detectors = model.reference_set.novelty_detectors
    streams = [name for name in predictor.streams if len(get_distinct_embeddings(detectors[name])) >= MIN_GROUP_SIZE]
    modalities = dict.fromkeys(column.modality for column in predictor.columns)
    reductions = {modality: reduce_columns(model, modality) for modality in modalities}
    reductions = {modality: reduction for modality, reduction in reductions.items() if reduction.columns}
    if not streams and not reductions:
        raise ModelError(f"no input of this model varies in {MIN_GROUP_SIZE} or more training ads. Train on more ads.")
    head = predictor.gaussian_process
    deviation = np.zeros(len(predictor.targets))
    if head:
        labels = model.reference_set.labels
        head, deviation = distill_head(head, streams, reductions, (~labels.isnan()).sum(0), len(labels))
    networks = predictor.networks if predictor.network_weight.any() else []
    exported = replace(
        predictor,
        streams=streams,
        columns=[column for reduction in reductions.values() for column in reduction.columns],
        networks=[_export_network(network, streams, reductions) for network in networks],
        gaussian_process=head,
    )
    return exported, deviation


def _export_network(network: Network, streams: Collection[str], reductions: Mapping[str, ColumnReduction]) -> Network:
    """Return a copy that takes the reduced columns, with zeros in the branches of the inputs that are dropped."""
    shapes = dict(network.config.shapes)
    state = network.state_dict()
    for stream, branch in network.branches.items():
        if reduction := reductions.get(stream):
            shapes[stream] = [len(reduction.expansion)]
            key = f"branches.{stream}.hidden_layer.weight"
            state[key] = state[key] @ reduction.expansion.T
        elif stream not in streams:
            weights = branch.state_dict(prefix=f"branches.{stream}.")
            state |= {key: torch.zeros_like(tensor) for key, tensor in weights.items()}
    exported = Network(replace(network.config, shapes=shapes))
    exported.load_state_dict(state)
    return exported.eval()


def _export_provenance(provenance: FeatureProvenance, streams: Collection[str]) -> FeatureProvenance:
    """Weights that the model embeds need no source path. Those in a local directory do."""
    encoders = {stream: provenance.encoders[stream] for stream in streams}
    weights = {stream: value for stream, value in provenance.embedded_weights.items() if stream in streams}
    black_frames = {stream: value for stream, value in provenance.black_frame_features.items() if stream in streams}
    return replace(
        provenance,
        encoders=encoders | {stream: replace(encoders[stream], source=encoders[stream].kind) for stream in weights},
        read_options=ReadOptions(),
        talents={},
        embedded_weights=weights,
        black_frame_features=black_frames,
    )


def _report_changes(model: Model, exported: Model, progress: Progress) -> None:
    if names := [name for name in model.predictor.input_names if name not in exported.predictor.input_names]:
        progress.note(
            f"Inputs left out, as they vary in fewer than {MIN_GROUP_SIZE} training ads: {format_list(names)}."
        )
    original_columns = {column.name: column for column in model.predictor.columns}
    for column in exported.predictor.columns:
        if dropped_count := len(original_columns[column.name].mean) - len(column.mean):
            values = format_count(dropped_count, "rare value")
            progress.note(f'Left out {values} of "{column.name}". An ad with such a value counts as missing it.')
    if exported.predictor.networks:
        progress.note(_NETWORK_NOTE)
    if model.provenance.talents:
        progress.note("The talents table is left out. Give cast_count and cast_popularity instead of names.")
    for source in dict.fromkeys(fingerprint.source for fingerprint in exported.provenance.encoders.values()):
        if Path(source).is_absolute():
            progress.note(f"The export names the encoder directory {source}. Its user needs that, at the same path.")

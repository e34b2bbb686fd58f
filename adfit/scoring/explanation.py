"""Attributing a score to frames, modalities and GRP, and finding similar training ads."""

from dataclasses import replace

import numpy as np
import torch

from adfeat.encoders.registry import get_spec
from adfit.data.columns import GRP_COLUMN
from adfit.data.features import AdFeatures, StreamFeatures
from adfit.model.model import Model
from adfit.model.predictor import Predictor
from adfit.results import Explanation, Explanations, GrpCurve, Neighbor
from adfit.scoring.scores import score_ads

_GRP_CURVE_POINT_COUNT = 13


def explain_ads(model: Model, ads: AdFeatures, durations: np.ndarray, failures: dict[str, str]) -> Explanations:
    """`durations` are in seconds, with NaN for a still image. `failures` are copied into the result."""
    predictor = model.predictor
    table = score_ads(model, ads)
    alpha, beta = predictor.compute_attention(ads) or (None, None)
    inputs_by_modality = predictor.get_inputs_by_modality()
    modality_effects = {
        modality: table.values - predictor.predict_scores(ads.drop_inputs(names))
        for modality, names in inputs_by_modality.items()
    }
    explanations = {}
    for index, (ad_id, has_frames) in enumerate(zip(table.ids, ads.get_presence_mask("frames"))):
        ad = ads.take(slice(index, index + 1))
        scored_ad = table.get_ad(index)
        explanations[ad_id] = Explanation(
            **vars(scored_ad),
            seconds=_get_frame_times(ad, durations[index]) if has_frames else None,
            importance=_compute_frame_importance(model, ad) if has_frames else None,
            alpha=alpha[index] if alpha is not None and has_frames else None,
            beta={modality: float(weights[index]) for modality, weights in beta.items()} if beta else None,
            without={
                modality: dict(zip(table.targets, effects[index].tolist()))
                for modality, effects in modality_effects.items()
                if set(inputs_by_modality[modality]) - set(scored_ad.missing)
            },
            similar=_find_neighbors(model, ad),
            grp_curve=_compute_grp_curve(predictor, ad),
        )
    network_share = dict(zip(table.targets, predictor.network_weight.tolist()))
    return Explanations(explanations, network_share, model.provenance.is_synthetic, failures)


def _get_frame_times(ad: AdFeatures, duration_seconds: float) -> np.ndarray:
    frame_count = ad.streams["frames"].values.shape[1]
    start_seconds = ad.get_adjustments(ad.ids[0]).start or 0.0
    return start_seconds + (np.arange(frame_count) + 0.5) * np.nan_to_num(duration_seconds / frame_count, nan=1.0)


def _compute_frame_importance(model: Model, ad: AdFeatures) -> dict[str, np.ndarray]:
    """Score the ad and one copy for each frame with that frame black, in one batch (the paper's Fig. 8).

    The frames of the first stream define the intervals. A stream with another frame count has all of its frames within
    an interval replaced.
    """
    interval_count = ad.streams["frames"].values.shape[1]
    batch = ad.take(np.zeros(interval_count + 1, int))
    streams = dict(batch.streams)
    for stream, black_frame in model.provenance.black_frame_features.items():
        copies = streams[stream].values[streams[stream].row_indices]
        frame_indices = torch.arange(copies.shape[1])
        intervals = (2 * frame_indices + 1) * interval_count // (2 * len(frame_indices))
        copies[intervals + 1, frame_indices] = black_frame
        pooling = get_spec(model.provenance.encoders[stream]).pooling
        streams[stream] = StreamFeatures.from_values("frames", pooling, copies, torch.arange(len(copies)))
    scores = model.predictor.predict_scores(replace(batch, streams=streams))
    return dict(zip(model.predictor.targets, (scores[0] - scores[1:]).T))


def _find_neighbors(model: Model, ad: AdFeatures) -> list[Neighbor]:
    reference_set = model.reference_set
    neighbors = []
    for index in reference_set.find_nearest_neighbors(ad):
        labels = dict(zip(model.predictor.targets, reference_set.labels[index].tolist()))
        neighbors.append(Neighbor(reference_set.ids[index], reference_set.categories[index], labels))
    return neighbors


def _compute_grp_curve(predictor: Predictor, ad: AdFeatures) -> GrpCurve | None:
    column = next((column for column in predictor.columns if column.name == GRP_COLUMN), None)
    if column is None:
        return None
    grp = np.expm1(np.linspace(np.log1p(column.minimum), np.log1p(column.maximum), _GRP_CURVE_POINT_COUNT))
    batch = ad.take(np.zeros(len(grp), int))
    scores = predictor.predict_scores(replace(batch, columns={**batch.columns, GRP_COLUMN: grp}))
    return GrpCurve(grp, dict(zip(predictor.targets, scores.T)))

"""The schemas of the JSON and CSV outputs. Their keys are public: add new ones, and never rename one."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from adfeat.schema import Document, define_list, define_mapping, define_optional, define_record
from adfit import results

_METRIC_FIELDS = {
    "n": "n",
    "r": "r",
    "r_low": "r_low",
    "r_high": "r_high",
    "spearman": "spearman",
    "mse": "mse",
    "pairs": "pairs",
}
_ABLATION_METRICS = define_record(results.RegressionMetrics, _METRIC_FIELDS)
_METRICS = define_record(results.RegressionMetrics, _METRIC_FIELDS | {"coverage": "coverage"})
_RUN_INFO = define_record(
    results.RunInfo,
    {
        "table": "table",
        "recipe": "recipe",
        "split_by": "split_by",
        "folds": "folds",
        "ads": "ads",
        "encoders": "encoders",
        "sound_trained_on": "sound_trained_on",
        "synthetic": "synthetic",
    },
)
_TARGET_EVALUATION = define_record(
    results.TargetEvaluation,
    {
        "model": ("model", _METRICS),
        "baselines": ("baselines", define_mapping(_METRICS)),
        "verdict": "verdict",
        "ceiling": "ceiling",
        "scale": "scale",
    },
)
_CURVE_POINT = define_record(results.CurvePoint, {"ads": "ads", "r": "r"})
_EVALUATION = define_record(
    results.Evaluation,
    {
        "setting": ("setting", _RUN_INFO),
        "targets": ("targets", define_mapping(_TARGET_EVALUATION)),
        "network_share": "network_share",
        "learning_curve": ("learning_curve", define_list(_CURVE_POINT)),
        "beta": "beta",
    },
)

_SCORE_FIELDS = {
    "score": "score",
    "low": "low",
    "high": "high",
    "percentile": "percentile",
    "category_percentile": "category_percentile",
}
_SCORES = define_mapping(define_record(results.Score, _SCORE_FIELDS))
_SCORED_AD_FIELDS: dict[str, Any] = {
    "scores": ("scores", _SCORES),
    "missing": "missing",
    "unusual": "unusual",
    "adjustments": "adjustments",
}
_SCORED_ADS = define_mapping(define_record(results.ScoredAd, _SCORED_AD_FIELDS))

_CUT_RESULT = define_record(
    results.CutResult,
    {
        **_SCORE_FIELDS,
        "p_best": "p_best",
        "against": "against",
        "difference": "difference",
        "difference_low": "difference_low",
        "difference_high": "difference_high",
    },
)
_TARGET_COMPARISON = define_record(
    results.TargetComparison, {"winner": "winner", "verdict": "verdict", "ads": ("ads", define_mapping(_CUT_RESULT))}
)
_COMPARISON = define_record(
    results.Comparison,
    {
        "targets": ("targets", define_mapping(_TARGET_COMPARISON)),
        "dropped": "dropped",
        "missing": "missing",
        "unusual": "unusual",
        "adjustments": "adjustments",
        "synthetic": "synthetic",
    },
)

_NEIGHBOR = define_record(results.Neighbor, {"id": "id", "category": "category", "actual": "actual"})
_GRP_CURVE = define_record(results.GrpCurve, {"grp": "grp", "scores": "scores"})
_EXPLANATION = define_record(
    results.Explanation,
    {
        **_SCORED_AD_FIELDS,
        "seconds": "seconds",
        "importance": "importance",
        "alpha": "alpha",
        "beta": "beta",
        "without": "without",
        "similar": ("similar", define_list(_NEIGHBOR)),
        "grp_curve": ("grp_curve", define_optional(_GRP_CURVE)),
    },
)
_EXPLANATIONS = define_record(
    results.Explanations,
    {
        "ads": ("ads", define_mapping(_EXPLANATION)),
        "network_share": "network_share",
        "synthetic": "synthetic",
        "failures": "failures",
    },
)
_SCHEMAS = {results.Evaluation: _EVALUATION, results.Comparison: _COMPARISON, results.Explanations: _EXPLANATIONS}

JsonResult = results.Evaluation | results.Comparison | results.Explanations


def build_document(result: JsonResult) -> Document:
    """Return the content of metrics.json, compare.json or explain.json."""
    return _to_jsonable(_SCHEMAS[type(result)].dump(result))


def build_predictions_document(ads: Mapping[str, results.ScoredAd], is_synthetic: bool) -> Document:
    """Return the response of POST /api/predict."""
    return _to_jsonable({"ads": _SCORED_ADS.dump(ads), "synthetic": is_synthetic})


def serialize_json(result: JsonResult) -> bytes:
    return json.dumps(build_document(result), indent=1, ensure_ascii=False).encode()


def build_ablation_frame(result: results.Ablation) -> pd.DataFrame:
    """Return the content of ablation.csv."""
    rows = [
        {"variant": variant, "target": target} | _ABLATION_METRICS.dump(metrics)
        for variant, targets in result.variants.items()
        for target, metrics in targets.items()
    ]
    return pd.DataFrame(rows)


def build_held_out_frame(result: results.Evaluation) -> pd.DataFrame:
    """Return the content of predictions.csv for `evaluate`."""
    held_out = result.held_out
    columns = {"id": held_out.ids, "fold": held_out.folds}
    for target_index, target in enumerate(result.targets):
        columns[target] = held_out.scores[:, target_index]
        columns[f"{target}_low"] = held_out.low[:, target_index]
        columns[f"{target}_high"] = held_out.high[:, target_index]
    return pd.DataFrame(columns | _name_actual_columns(result, held_out.actual))


def build_training_frame(
    result: results.Evaluation, predictions: pd.DataFrame, split_labels: np.ndarray, actual: np.ndarray
) -> pd.DataFrame:
    """Return the content of predictions.csv for `train`: the table of `predict`, with each ad's split and labels."""
    leading_columns = predictions[["id"]].assign(split=split_labels)
    actual_columns = pd.DataFrame(_name_actual_columns(result, actual))
    return pd.concat([leading_columns, predictions.drop(columns="id"), actual_columns], axis=1)


def _name_actual_columns(result: results.Evaluation, actual: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{target}_actual": values for target, values in zip(result.targets, actual.T)}


def _to_jsonable(value: Any) -> Any:
    """Convert arrays to lists, and NaN to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

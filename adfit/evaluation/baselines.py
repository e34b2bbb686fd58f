"""Predictions that use no features of the ad itself."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from adfit.data.columns import GRP_COLUMN, fit_column_encoders
from adfit.data.dataset import Dataset
from adfit.data.features import AdFeatures
from adfit.data.scale import TargetScale
from adfit.data.splits import Split
from adfit.evaluation.ridge import predict_ridge
from adfit.model.predictive_mean import PredictiveMean

# These names are keys in metrics.json and ablation.csv.
MEAN_BASELINE = "the mean"
GRP_BASELINE = "GRP alone"
CATEGORY_BASELINE = "the category's mean"
METADATA_BASELINE = "metadata alone"


def predict_baselines(dataset: Dataset, splits: Sequence[Split]) -> dict[str, np.ndarray]:
    """Return (test rows of all splits, targets) predictions from each baseline that the table has the columns for."""
    by_split = [_predict_split(dataset, split) for split in splits]
    return {name: np.concatenate([predictions[name] for predictions in by_split]) for name in by_split[0]}


def _predict_split(dataset: Dataset, split: Split) -> dict[str, np.ndarray]:
    labels = dataset.labels.values[split.train_valid]
    scales = dataset.labels.take(split.train_valid).fit_scales()
    mean = np.nanmean(labels, axis=0)
    predictions = {MEAN_BASELINE: np.tile(mean, (len(split.test), 1))}
    if dataset.ads.get_presence_mask(GRP_COLUMN).any():
        predictions[GRP_BASELINE] = _predict_ridge(dataset, split, scales, [GRP_COLUMN])
    if len(set(dataset.categories) - {""}) > 1:
        means = pd.DataFrame(labels).groupby(dataset.categories[split.train_valid]).mean().drop("", errors="ignore")
        predictions[CATEGORY_BASELINE] = (
            means.reindex(dataset.categories[split.test]).fillna(pd.Series(mean)).to_numpy()
        )
    metadata_columns = dataset.get_inputs_by_modality().get("metadata")
    if metadata_columns and metadata_columns != [GRP_COLUMN]:
        predictions[METADATA_BASELINE] = _predict_ridge(dataset, split, scales, metadata_columns)
    return predictions


def _predict_ridge(
    dataset: Dataset, split: Split, scales: Sequence[TargetScale], column_names: list[str]
) -> np.ndarray:
    """Use the model's links, and let GRP's effect curve. The model would otherwise get credit for these alone."""
    ads = AdFeatures(dataset.ads.ids, {}, {name: dataset.ads.columns[name] for name in column_names})
    rows = split.train_valid
    encoders = fit_column_encoders(ads.take(rows), dataset.column_modalities, scales)
    labels = dataset.labels.take(rows)
    if not encoders or not len(split.test):
        return np.tile(np.nanmean(labels.values, axis=0), (len(split.test), 1))
    blocks = [encoder.encode_values(encoder.get_values(ads)) for encoder in encoders]
    squares = [block**2 for block, encoder in zip(blocks, encoders) if encoder.is_logarithmic]
    inputs = np.hstack(blocks + squares, dtype=np.float64)
    values = labels.apply_links(scales)
    predictions = predict_ridge(inputs[rows], values, inputs)
    error_stds = np.nanstd(values - predictions[rows], axis=0)
    columns = zip(scales, error_stds, predictions[split.test].T)
    return np.stack([PredictiveMean(std).compute_scores(scale, column) for scale, std, column in columns], axis=1)

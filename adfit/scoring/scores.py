"""Scores with their intervals, percentiles and warnings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from adfit.data.features import AdFeatures
from adfit.model.model import Model
from adfit.results import Score, ScoredAd

_OUTLIER_MARGIN = 0.25  # a number further outside its training range than this fraction of the range is unusual
_SIGNIFICANT_DIGITS = 6


@dataclass(frozen=True)
class ScoreTable:
    """Arrays have the shape (ads, targets)."""

    ids: list[str]
    targets: list[str]
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centers: np.ndarray  # of the intervals, under the link
    percentiles: np.ndarray
    category_percentiles: np.ndarray | None  # None if no training ad has a category
    missing_inputs: list[list[str]]
    outlier_inputs: list[list[str]]
    adjustments: list[list[str]]

    def get_ad(self, row_index: int) -> ScoredAd:
        arrays = (self.values, self.low, self.high, self.percentiles, self.category_percentiles)
        columns = [np.full(len(self.targets), np.nan) if array is None else array[row_index] for array in arrays]
        scores = {target: Score(*row) for target, row in zip(self.targets, np.stack(columns, axis=1).tolist())}
        return ScoredAd(
            scores, self.missing_inputs[row_index], self.outlier_inputs[row_index], self.adjustments[row_index]
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the table of `predict`. Its column names are public."""
        columns: dict[str, object] = {"id": self.ids}
        for index, target in enumerate(self.targets):
            columns[target] = _round_scores(self.values[:, index])
            columns[f"{target}_low"] = _round_scores(self.low[:, index])
            columns[f"{target}_high"] = _round_scores(self.high[:, index])
            columns[f"{target}_percentile"] = self.percentiles[:, index].round(1)
            if self.category_percentiles is not None:
                columns[f"{target}_category_percentile"] = self.category_percentiles[:, index].round(1)
        columns["missing_inputs"] = [" ".join(names) for names in self.missing_inputs]
        columns["unusual_inputs"] = [" ".join(names) for names in self.outlier_inputs]
        columns["adjustments"] = ["; ".join(changes) for changes in self.adjustments]
        return pd.DataFrame(columns)


def score_ads(model: Model, ads: AdFeatures) -> ScoreTable:
    predictor = model.predictor
    reference_set = model.reference_set
    values, low, high, centers = model.calibration.predict_intervals(predictor, ads)
    category_percentiles = None
    if any(reference_set.categories):
        categories = ads.columns.get("category", np.full(len(ads), "", object))
        category_percentiles = reference_set.compute_category_percentiles(values, categories)
    input_names = np.array(predictor.input_names, object)
    return ScoreTable(
        ids=ads.ids.tolist(),
        targets=predictor.targets,
        values=values,
        low=low,
        high=high,
        centers=centers,
        percentiles=reference_set.compute_percentiles(values),
        category_percentiles=category_percentiles,
        missing_inputs=[input_names[mask].tolist() for mask in predictor.get_missing_mask(ads)],
        outlier_inputs=_find_outlier_inputs(model, ads),
        adjustments=[ads.get_adjustments(ad_id).list_changes() for ad_id in ads.ids],
    )


def _find_outlier_inputs(model: Model, ads: AdFeatures) -> list[list[str]]:
    outlier_inputs = model.reference_set.find_outlier_modalities(ads)
    for column in model.predictor.columns:
        if column.is_numeric:
            values = column.transform_numbers(column.get_values(ads))
            minimum, maximum = column.transform_numbers(np.array([column.minimum, column.maximum]))
            distances = np.abs(values - values.clip(minimum, maximum))
            for row_index in np.flatnonzero(distances > _OUTLIER_MARGIN * (maximum - minimum)):
                outlier_inputs[row_index].append(column.name)
    return outlier_inputs


def _round_scores(scores: np.ndarray) -> list[float]:
    return [float(f"{score:.{_SIGNIFICANT_DIGITS}g}") for score in scores]

"""Parsing the metadata and cast columns, and encoding them as numbers on one scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from adfeat.modalities import get_modality
from adfeat.table.ads import METADATA_COLUMNS, NUMERIC_COLUMNS, AdsTable
from adfit.data.features import AdFeatures, StreamFeatures, get_non_empty_mask
from adfit.data.scale import LOG_LINK, TargetScale
from adfit.data.scale_selection import is_right_skewed

DURATION_COLUMN = "clip_duration"  # whole seconds, from the cache
GRP_COLUMN = "grp"
MAX_CATEGORIES = 200  # rarer ones are encoded as blank
_MAX_STANDARD_SCORE = 5.0  # limits the effect of a typo in one cell
# A column with more distinct values and a higher numeric fraction than these is numeric. Its other cells are errors.
_MAX_CATEGORICAL_DISTINCT_COUNT = 15
_MAX_CATEGORICAL_NUMERIC_FRACTION = 0.8


def parse_column(table: AdsTable, name: str, is_numeric: bool | None = None) -> np.ndarray:
    """Return numbers or categories. `is_numeric` comes from a trained model; None infers it from the column."""
    if is_numeric is None:
        is_numeric = _infer_is_numeric(table, name)
    if not is_numeric:
        return table.parse_categories(name)
    numbers = table.parse_numbers(name)
    if name in NUMERIC_COLUMNS:
        table.add_cell_errors(name, numbers < 0, "is below zero")
    return numbers


def _infer_is_numeric(table: AdsTable, name: str) -> bool:
    if name in NUMERIC_COLUMNS or name in METADATA_COLUMNS:
        return name in NUMERIC_COLUMNS
    numeric_fraction = table.get_numeric_fraction(name)
    has_many_values = len(pd.unique(table.get_strings(name))) > _MAX_CATEGORICAL_DISTINCT_COUNT
    return numeric_fraction == 1 or (numeric_fraction > _MAX_CATEGORICAL_NUMERIC_FRACTION and has_many_values)


@dataclass(frozen=True)
class ColumnEncoder:
    """One column's statistics in training. Its encoding has mean zero, so a blank or unseen value is an average one."""

    name: str
    modality: str  # "metadata" or "cast"
    categories: list[str] | None  # None for a numeric column
    mean: list[float]  # of each encoded dimension
    std: float = 1.0
    minimum: float = 0.0
    maximum: float = 0.0
    is_logarithmic: bool = False

    @classmethod
    def from_values(cls, name: str, modality: str, values: np.ndarray, has_log_target: bool) -> "ColumnEncoder | None":
        """Return None if the column is constant."""
        observed = pd.Series(values[get_non_empty_mask(values)])
        if observed.nunique() < 2:
            return None
        if values.dtype == object:
            frequencies = observed.value_counts(normalize=True).sort_index()
            frequencies = frequencies.sort_values(ascending=False, kind="stable")[:MAX_CATEGORIES]
            return cls(name, modality, frequencies.index.tolist(), frequencies.tolist())
        numbers = observed.to_numpy()
        is_flag = observed.isin([0, 1]).all()  # it stays on the scale of a one-hot category
        # Under a log link, a score would otherwise be exponential in a skewed input such as a budget.
        is_skewed = not is_flag and numbers.min() >= 0 and is_right_skewed(numbers)
        is_logarithmic = name == GRP_COLUMN or bool(has_log_target and is_skewed)
        transformed = np.log1p(numbers) if is_logarithmic else numbers
        std = 1.0 if is_flag else float(transformed.std())
        return cls(
            name,
            modality,
            None,
            [float(transformed.mean())],
            std,
            float(observed.min()),
            float(observed.max()),
            is_logarithmic,
        )

    @property
    def is_numeric(self) -> bool:
        return self.categories is None

    def get_values(self, ads: AdFeatures) -> np.ndarray:
        """Return this column of `ads`, or blanks if they lack it."""
        if self.name in ads.columns:
            return ads.columns[self.name]
        return np.full(len(ads), np.nan) if self.is_numeric else np.full(len(ads), "", object)

    def get_valid_mask(self, values: np.ndarray) -> np.ndarray:
        """Return which values are neither blank nor an unseen category."""
        return get_non_empty_mask(values) if self.is_numeric else pd.Index(self.categories).get_indexer(values) >= 0

    def transform_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Map numbers to the scale on which they are standardized."""
        return np.log1p(np.maximum(numbers, 0)) if self.is_logarithmic else numbers

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        if self.is_numeric:
            encoded = self.transform_numbers(values)[:, None]
        else:
            encoded = pd.Index(self.categories).get_indexer(values)[:, None] == np.arange(len(self.mean))
        standardized = ((encoded - np.array(self.mean)) / self.std).clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
        return np.where(self.get_valid_mask(values)[:, None], standardized, 0).astype(np.float32)


def fit_column_encoders(
    ads: AdFeatures, column_modalities: Mapping[str, str], scales: Sequence[TargetScale]
) -> list[ColumnEncoder]:
    has_log_target = any(scale.link == LOG_LINK for scale in scales)
    encoders = (
        ColumnEncoder.from_values(name, column_modalities[name], values, has_log_target)
        for name, values in ads.columns.items()
    )
    return [encoder for encoder in encoders if encoder]


def encode_inputs(
    ads: AdFeatures, streams: Sequence[str], columns: Sequence[ColumnEncoder], device: torch.device
) -> dict[str, StreamFeatures]:
    """Return those of `streams` that `ads` have, and `columns` encoded as the streams "metadata" and "cast"."""
    inputs = {stream: features for stream, features in ads.streams.items() if stream in streams}
    for modality in dict.fromkeys(column.modality for column in columns):
        inputs[modality] = _encode_columns(ads, [column for column in columns if column.modality == modality])
    return {stream: features.to(device) for stream, features in inputs.items()}


def group_inputs_by_modality(streams: Sequence[str], column_modalities: Mapping[str, str]) -> dict[str, list[str]]:
    """Return each modality's input names: its own name if it has streams, or else its columns."""
    inputs = {modality: [modality] for modality in map(get_modality, streams)}
    for name, modality in column_modalities.items():
        inputs.setdefault(modality, []).append(name)
    return inputs


def _encode_columns(ads: AdFeatures, columns: Sequence[ColumnEncoder]) -> StreamFeatures:
    blocks = []
    valid_mask = np.zeros(len(ads), bool)
    for column in columns:
        values = column.get_values(ads)
        blocks.append(column.encode_values(values))
        valid_mask |= column.get_valid_mask(values)
    encoded = torch.from_numpy(np.hstack(blocks))
    return StreamFeatures(encoded, encoded, torch.from_numpy(np.where(valid_mask, np.arange(len(ads)), -1)))

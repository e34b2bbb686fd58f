"""Reading the ads to score, and parsing their columns as a model's training did."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_list, format_suggestion
from adfeat.file_types import TABLE_SUFFIXES
from adfeat.modalities import CLIP_MODALITIES
from adfeat.progress import Progress
from adfeat.store.index import Index
from adfeat.store.saved_options import read_known_ads
from adfeat.table.ads import CAST_COLUMNS, AdsTable, build_table_from_clips
from adfeat.table.options import ReadOptions
from adfeat.table.text import normalize_column_name
from adfit.data.columns import DURATION_COLUMN, parse_column
from adfit.data.features import get_non_empty_mask
from adfit.model.model import Model
from adfit.options import AdSource


def list_input_fields(model: Model) -> list[str]:
    """Return the model's inputs that a user types."""
    fields = [name for name in model.predictor.input_names if name not in (*CLIP_MODALITIES, DURATION_COLUMN)]
    return [*fields, "cast"] if model.provenance.talents else fields


def list_settable_fields(model: Model) -> list[str]:
    """The category can be set even if it is not an input, because it selects the category percentile."""
    return list(dict.fromkeys([*list_input_fields(model), "category"]))


def read_scoring_table(
    model: Model,
    source: AdSource,
    options: ReadOptions | None = None,
    settings: Mapping[str, object] | None = None,
    index: Index | None = None,
) -> AdsTable:
    """`settings` gives every ad the same value in a column, as in {"grp": 500}. `index` has a table's saved options."""
    read_table = partial(
        read_known_ads, options=options, index=index or Index(), model_options=model.provenance.read_options
    )
    if isinstance(source, str | os.PathLike):
        table = _read_paths([Path(source)], read_table)
    elif isinstance(source, Iterable) and not isinstance(source, pd.DataFrame | Mapping):
        table = _read_paths(_convert_to_paths(source), read_table)
    else:
        table = read_table(source)
    return _apply_settings(model, table, settings or {})


def parse_model_columns(model: Model, table: AdsTable, progress: Progress) -> dict[str, np.ndarray]:
    """Return the values of the model's columns and of the category. Raises TableError for any invalid cell."""
    encoders = [encoder for encoder in model.predictor.columns if encoder.name != DURATION_COLUMN]
    columns = {"category": table.parse_categories("category")}
    columns |= {encoder.name: parse_column(table, encoder.name, encoder.is_numeric) for encoder in encoders}
    table.raise_if_invalid()
    for encoder in encoders:
        values = columns[encoder.name]
        if unseen_values := sorted(set(values[get_non_empty_mask(values) & ~encoder.get_valid_mask(values)])):
            progress.note(f'Training never saw {encoder.name} "{format_list(unseen_values)}", so it counts as missing.')
    return columns


def _convert_to_paths(clips: Iterable[Any]) -> list[Path]:
    values = list(clips)
    if not values or not all(isinstance(value, str | os.PathLike) for value in values):
        raise TableError("a list of clips must contain one or more paths, and nothing else.")
    return list(map(Path, values))


def _read_paths(paths: list[Path], read_table: Callable[[Path], AdsTable]) -> AdsTable:
    if not any(path.suffix.lower() in TABLE_SUFFIXES for path in paths):
        return build_table_from_clips(paths)
    if len(paths) > 1:
        raise TableError(f"give one table, or clips, but not {format_list(paths)} together.")
    return read_table(paths[0])


def _apply_settings(model: Model, table: AdsTable, settings: Mapping[str, object]) -> AdsTable:
    if "cast" in map(normalize_column_name, settings):
        for name in CAST_COLUMNS:  # their values would take precedence over the names
            table = table.with_column(name, "")
    fields = list_settable_fields(model)
    numeric_columns = {column.name for column in model.predictor.columns if column.is_numeric}
    for header, value in settings.items():
        name = normalize_column_name(header)
        if name not in fields:
            raise TableError(f'--set: the model has no input "{header}". {format_suggestion(header, fields)}')
        table = table.with_column(name, str(value).strip())
        if name in numeric_columns and table.get_numeric_fraction(name) < 1:
            raise TableError(f'--set {header}: "{value}" is not a number.')
    return table

"""Reading an SPSS data file as cell text, with its labels and user-missing values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adfeat.errors import TableError, require_extra
from adfeat.table.dataframe_reader import TextColumn, format_columns, format_value
from adfeat.table.error_values import USER_MISSING

_ORDERED_MEASURES = ("scale", "ordinal")
_FLAG_CODES = {"0", "1"}


@dataclass(frozen=True)
class SpssVariable:
    column: TextColumn  # holds codes, and `USER_MISSING` for a user-missing value
    label: str
    value_labels: dict[str, str]  # by code
    is_nominal: bool  # whether the codes only stand for their labels


def read_spss_variables(path: Path, encoding: str | None) -> list[SpssVariable]:
    """Return the variables of a .sav or .zsav file. `encoding` overrides the one that the file states."""
    frame, metadata = _read_sav(path, encoding=encoding, user_missing=True)
    if frame.empty:
        raise TableError(f"{path} has a header but no rows.")
    columns = dict(zip(frame.columns, format_columns(frame)))
    if metadata.missing_ranges:
        valid_frame, _ = _read_sav(path, encoding=encoding, usecols=list(metadata.missing_ranges))
        for name, valid_column in zip(valid_frame.columns, format_columns(valid_frame)):
            cells = np.where(columns[name].cells == valid_column.cells, valid_column.cells, USER_MISSING)
            columns[name] = replace(valid_column, cells=cells)
    return [_build_variable(name, column, metadata) for name, column in columns.items()]


def _read_sav(path: Path, **arguments: Any) -> tuple[pd.DataFrame, Any]:
    require_extra("spss", "pyreadstat")
    import pyreadstat

    try:
        return pyreadstat.read_sav(path, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise TableError(
            f"{path} cannot be read as an SPSS data file ({error}). Save it again, without a password, as .sav or CSV."
        ) from error


def _build_variable(name: str, column: TextColumn, metadata: Any) -> SpssVariable:
    labels = metadata.variable_value_labels.get(name, {})
    value_labels = {format_value(code): label.strip() for code, label in labels.items() if label.strip()}
    is_nominal = False
    if value_labels and metadata.variable_measure[name] not in _ORDERED_MEASURES:
        codes = set(pd.unique(column.cells)) - {"", USER_MISSING}
        is_nominal = codes <= value_labels.keys() and not codes <= _FLAG_CODES
    return SpssVariable(column, metadata.column_names_to_labels[name] or "", value_labels, is_nominal)

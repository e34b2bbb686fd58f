"""Conversion of a DataFrame to the cell text that the same table has in a CSV file."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd

from adfeat.errors import TableError

DATAFRAME_NAME = "DataFrame"
_FLOAT_TYPES = (float, np.floating, Decimal)
# Object columns with these value types can be factorized, because equal values have equal text. 1 and True do not.
_FACTORIZABLE_TYPES = {str, int, float, type(None), type(pd.NA)}

_Array: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray


@dataclass(frozen=True)
class TextColumn:
    header: str
    cells: np.ndarray  # str objects without surrounding whitespace; "" for a missing value
    has_fractions: bool  # whether a non-integer number was formatted, so that the decimal separator is "."


def format_columns(frame: pd.DataFrame) -> list[TextColumn]:
    """Return the named index levels and the columns of `frame` as text. No result shares memory with `frame`."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise TableError(
            f"{DATAFRAME_NAME} has MultiIndex columns. Flatten them to one label per column, for example with "
            'frame.columns = ["_".join(map(str, labels)) for labels in frame.columns].'
        )
    labeled_columns = [*_get_index_columns(frame), *frame.items()]
    if len(frame) == 0 or not labeled_columns:
        raise TableError(f"{DATAFRAME_NAME} is empty: its shape is {frame.shape}.")
    return [_format_column(label, column) for label, column in labeled_columns]


def format_index_label(index: pd.Index, position: int) -> str:
    label = index[position]
    return f"({', '.join(map(str, label))})" if isinstance(label, tuple) else str(label)


def _get_index_columns(frame: pd.DataFrame) -> list[tuple[Hashable, pd.Series]]:
    """Return the named index levels, except those that duplicate a column, as after `set_index(drop=False)`."""
    index_columns = []
    for level, name in enumerate(frame.index.names):
        if name is None:
            continue
        column = pd.Series(frame.index.get_level_values(level), index=frame.index)
        if name not in frame.columns or not column.astype(object).equals(frame[name].astype(object)):
            index_columns.append((name, column))
    return index_columns


def _format_column(label: Hashable, column: pd.Series) -> TextColumn:
    header = format_value(label)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind != "O":
        return _format_factorized_column(header, column.cat.codes.to_numpy(), column.cat.categories.array)
    if column.dtype.kind != "O":
        return _format_factorized_column(header, *pd.factorize(column.array))

    values = column.astype(object).to_numpy()
    value_types = set(map(type, values))
    if value_types == {str}:
        return TextColumn(header, np.array(list(map(str.strip, values)), object), has_fractions=False)
    _check_scalar_values(header, column, value_types)
    if value_types <= _FACTORIZABLE_TYPES:
        return _format_factorized_column(header, *pd.factorize(values))
    return _format_factorized_column(header, np.arange(len(values)), values)


def _format_factorized_column(header: str, codes: np.ndarray, values: _Array) -> TextColumn:
    """Format the column `values[codes]`, in which the code -1 is a missing value."""
    if values.dtype.kind == "f":
        texts = _format_float_array(np.asarray(values))
        has_fractions = any("." in text for text in texts)
    else:
        texts = _format_array(values)
        has_fractions = values.dtype.kind == "O" and any(
            isinstance(value, _FLOAT_TYPES) for value, text in zip(values, texts) if "." in text
        )
    return TextColumn(header, np.array([*texts, ""], object)[codes], has_fractions)


def _format_array(values: _Array) -> list[str]:
    """Apply `format_value` to each value, with faster equivalents for datetimes, integers and booleans."""
    if values.dtype.kind == "M":
        local_times = pd.DatetimeIndex(values).tz_localize(None)
        return [text.removesuffix(" 00:00:00") for text in local_times.astype(str).tolist()]
    if values.dtype.kind in "iub":
        return list(map(str, np.asarray(values).tolist()))
    return list(map(format_value, values))


def _format_float_array(numbers: np.ndarray) -> list[str]:
    """A faster equivalent of applying `_format_float` to each number."""
    texts = list(map(repr, numbers.tolist())) if numbers.dtype == np.float64 else list(map(str, numbers))
    for index in np.flatnonzero((numbers == np.trunc(numbers)) | np.isnan(numbers)).tolist():
        text = texts[index]
        texts[index] = text.removesuffix(".0") if text.endswith(".0") else _format_float(numbers[index])
    return texts


def _check_scalar_values(header: str, column: pd.Series, value_types: set[type]) -> None:
    container_types = tuple(
        value_type for value_type in value_types if issubclass(value_type, Iterable) and not issubclass(value_type, str)
    )
    if not container_types:
        return
    position = next(position for position, value in enumerate(column) if isinstance(value, container_types))
    raise TableError(
        f'{DATAFRAME_NAME}, row {format_index_label(column.index, position)}, column "{header}": a value of type '
        f"{type(column.iloc[position]).__name__} is not supported. Convert it to a string, a number or a date "
        '(join several items with ";"), or drop the column.'
    )


def format_value(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, _FLOAT_TYPES):
        return _format_float(value)
    if isinstance(value, np.datetime64):
        return format_value(pd.Timestamp(value))
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time.min else str(value.replace(tzinfo=None))
    return str(value).strip()


def _format_float(value: float | np.floating | Decimal) -> str:
    """Return the shortest text that round-trips at the precision of `value`: "0.1" for float32(0.1), "7" for 7.0."""
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return str(int(value))  # An id from a database may have more digits than a float.
    number = float(str(value))
    return "" if math.isnan(number) else repr(number).removesuffix(".0")

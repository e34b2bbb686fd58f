"""The values in a --where expression, and their conversion to numbers, dates and text."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from adfeat.progress import Progress
from adfeat.table.ads import CATEGORICAL_COLUMNS, NUMERIC_COLUMNS, AdsTable
from adfeat.table.date_parser import is_date_text, parse_date
from adfeat.table.number_parser import (
    find_ambiguous_separator,
    infer_decimal_separator,
    is_number_or_blank,
    parse_number,
)
from adfeat.table.options import DATE_ORDERS
from adfeat.table.sheet import TEXT_COLUMNS
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank

Kind: TypeAlias = Literal["id", "text", "category", "number", "date"]

CATEGORY_COLUMNS = (*CATEGORICAL_COLUMNS, "advertiser", "campaign", "split")
_MIN_MAJORITY_FRACTION = 0.5
_COMPACT_DATE = re.compile(r"\d{8}")


class FilterError(Exception):
    """The expression is invalid. `evaluate_filter` adds the expression to the message."""


class Column:
    """A column of the table. The operand that it is compared with decides how its cells are parsed."""

    def __init__(self, table: AdsTable, name: str, progress: Progress) -> None:
        self.table = table
        self.name = name
        self.progress = progress

    @cached_property
    def kind(self) -> Kind:
        """The kind of a standard column, or else of the majority of the cells."""
        if self.name in TEXT_COLUMNS:
            return "id" if self.name == "id" else "text"
        if self.name in CATEGORY_COLUMNS:
            return "category"
        if self.name == "date":
            return "date"
        if self.name in NUMERIC_COLUMNS or self.numeric_fraction > _MIN_MAJORITY_FRACTION:
            return "number"
        date_fraction = self.map_cells(is_date_text)[~self.map_cells(is_blank)].mean()
        return "date" if date_fraction >= _MIN_MAJORITY_FRACTION else "category"

    @cached_property
    def numeric_fraction(self) -> float:
        return self.table.get_numeric_fraction(self.name)

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.table.parse_numbers(self.name)

    @cached_property
    def dates(self) -> np.ndarray:
        return self.table.parse_dates(self.name)

    @cached_property
    def has_only_years(self) -> bool:
        return self.table.has_only_years(self.name)

    @cached_property
    def texts(self) -> np.ndarray:
        """The cells without differences in case, width and whitespace, or "" if they are blank."""
        texts = self.map_cells(self.normalize_path_or_text, object)
        return texts if self.name in TEXT_COLUMNS else np.where(self.blank_mask, "", texts)

    @cached_property
    def categories(self) -> np.ndarray:
        return self.texts if self.name in TEXT_COLUMNS else self.table.parse_categories(self.name)

    @cached_property
    def blank_mask(self) -> np.ndarray:
        return self.map_cells(is_blank) if self.kind in ("number", "date") else self.categories == ""

    @cached_property
    def has_percentages(self) -> bool:
        return bool(self.table.get_percent_mask(self.name).any())

    @cached_property
    def has_formatted_numbers(self) -> bool:
        """Whether any number is written with more than digits, such as 1,250 or 2.5."""
        return any(self.map_cells(lambda cell: not cell.isdigit() and is_number_or_blank(cell)) & ~self.blank_mask)

    def get_category_mask(self, category: str) -> np.ndarray:
        return _get_equality_mask(self._factorized_categories, category)

    def get_cell_mask(self, cell: str) -> np.ndarray:
        return _get_equality_mask(self._factorized_cells, cell)

    def normalize_path_or_text(self, text: str) -> str:
        return normalize_text(text.strip('"').replace("\\", "/") if self.name == "video" else text)

    def map_cells(self, function: Callable[[str], object], dtype: type = bool) -> np.ndarray:
        cell_indices, cells = self._factorized_cells
        return np.array(list(map(function, cells.tolist())), dtype)[cell_indices]

    @cached_property
    def _factorized_cells(self) -> tuple[np.ndarray, pd.Index]:
        return pd.Series(self.table.get_labels(self.name), dtype=object).factorize()

    @cached_property
    def _factorized_categories(self) -> tuple[np.ndarray, pd.Index]:
        return pd.Series(self.categories, dtype=object).factorize()


def _get_equality_mask(factorized_values: tuple[np.ndarray, pd.Index], value: str) -> np.ndarray:
    """Compare integer indices instead of strings, because a list may have thousands of ids."""
    value_indices, values = factorized_values
    return value_indices == (values.get_loc(value) if value in values else -1)


# An array has one boolean or float per ad.
Operand: TypeAlias = Column | np.ndarray | str | float | list["Operand"]


def describe_operand(operand: Operand) -> str:
    if isinstance(operand, Column):
        return f'the column "{operand.name}"'
    if isinstance(operand, list):
        return "a list"
    return "a calculated value" if isinstance(operand, np.ndarray) else f'"{operand}"'


def convert_to_mask(operand: Operand) -> np.ndarray:
    if isinstance(operand, np.ndarray) and operand.dtype == bool:
        return operand
    raise FilterError(f'{describe_operand(operand)} is not true or false for each ad. An example: --where "grp >= 10"')


def convert_to_numbers(operand: Operand, decimal_separator: str | None = None) -> np.ndarray | np.float64:
    """`decimal_separator` applies to a string such as "1,250"."""
    if isinstance(operand, Column) and operand.kind != "date":
        return operand.numbers
    if isinstance(operand, np.ndarray):
        return operand.astype(float)
    if isinstance(operand, int | float):
        return np.float64(float(str(operand)) if type(operand) is int else operand)  # A huge int becomes infinity.
    if isinstance(operand, str):
        if find_ambiguous_separator(operand) and decimal_separator is None:
            raise FilterError(f'"{operand}" is ambiguous. Write the number without quotation marks, as 1250 or 1.25.')
        number = parse_number(operand, infer_decimal_separator([operand]) or decimal_separator or ".")
        if number is not None and not np.isnan(number):
            return np.float64(number)
    raise FilterError(f"{describe_operand(operand)} is used as a number, but is not one.")


def convert_to_dates(operand: Operand, date_order: str | None = None) -> np.ndarray | np.datetime64:
    """`date_order` applies to a string such as "03/04/2015"."""
    if isinstance(operand, Column):
        return operand.dates
    dates_by_order = {}
    if isinstance(operand, str | int) and (is_date_text(str(operand)) or _COMPACT_DATE.fullmatch(str(operand))):
        dates_by_order = {order: date for order in DATE_ORDERS if (date := parse_date(str(operand), order))}
    dates = {dates_by_order[date_order]} if date_order in dates_by_order else set(dates_by_order.values())
    if not dates:
        raise FilterError(
            f"{describe_operand(operand)} is compared with a date, but is not one. "
            "Write a date in quotation marks, as '2015-04-03', or compare COLUMN.dt.year with a year."
        )
    if len(dates) > 1:
        raise FilterError(
            f'"{operand}" has an ambiguous order of day, month and year. '
            "Write it as '2015-04-03', or specify --date-order dmy, mdy or ymd."
        )
    return np.datetime64(dates.pop(), "D")

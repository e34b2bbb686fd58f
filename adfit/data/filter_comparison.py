"""Comparisons in a --where expression. Both operands are converted to one kind: number, date or category."""

import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from adfeat.errors import format_suggestion
from adfeat.table.date_parser import is_date_text, parse_year
from adfeat.table.number_parser import is_number_or_blank
from adfeat.table.sheet import TEXT_COLUMNS
from adfeat.table.values import is_blank, normalize_category
from adfit.data.filter_operands import (
    CATEGORY_COLUMNS,
    Column,
    FilterError,
    Operand,
    convert_to_dates,
    convert_to_numbers,
)

Comparison: TypeAlias = Callable[[Any, Any], Any]  # operator.eq, lt, le, gt or ge

_REFLECTED_COMPARISONS: dict[Comparison, Comparison] = {
    operator.eq: operator.eq,
    operator.lt: operator.gt,
    operator.le: operator.ge,
    operator.gt: operator.lt,
    operator.ge: operator.le,
}
_YEAR = re.compile(r"(19|20)\d\d")


def compare_operands(left: Operand, comparison: Comparison, right: Operand) -> np.ndarray:
    """Return the row mask of the comparison, which is false for a blank cell unless it is compared with ""."""
    if not isinstance(left, Column | np.ndarray) and not isinstance(right, Column | np.ndarray):
        raise FilterError("a comparison has no column. Write a column's name without quotation marks, or in backticks.")
    if not isinstance(left, Column | np.ndarray) or (isinstance(right, Column) and not isinstance(left, Column)):
        return compare_operands(right, _REFLECTED_COMPARISONS[comparison], left)
    if isinstance(right, list):
        return _match_any_item(left, comparison, right)
    if isinstance(left, np.ndarray):
        return comparison(left, convert_to_numbers(right))
    if isinstance(right, Column):
        return _compare_columns(left, comparison, right)
    if isinstance(right, str):
        return _compare_with_string(left, comparison, right)
    if left.kind == "date":
        return _compare_dates(left, comparison, right)
    if comparison is operator.eq and not isinstance(right, np.ndarray) and left.kind != "number":
        return _match_numeric_code(left, right)
    return _compare_numbers(left, comparison, right)


def _match_any_item(left: Column | np.ndarray, comparison: Comparison, items: list[Operand]) -> np.ndarray:
    if comparison is not operator.eq:
        raise FilterError("a list can be used only with in, not in, == and !=.")
    mask = np.zeros(len(left.table if isinstance(left, Column) else left), bool)
    for item in items:
        mask |= compare_operands(left, comparison, item)
    return mask


def _compare_columns(left: Column, comparison: Comparison, right: Column) -> np.ndarray:
    kinds = (left.kind, right.kind)
    if "date" in kinds:
        return comparison(left.dates, right.dates)
    if "number" in kinds or (comparison is not operator.eq and left.numeric_fraction and right.numeric_fraction):
        return comparison(left.numbers, right.numbers)
    return comparison(left.categories, right.categories) & ~left.blank_mask & ~right.blank_mask


def _compare_with_string(column: Column, comparison: Comparison, text: str) -> np.ndarray:
    if comparison is operator.eq and _is_matched_as_text(column, text):
        return _match_text(column, text)
    if column.kind == "date" or (is_date_text(text) and column.kind != "id"):
        return _compare_dates(column, comparison, text)
    if column.kind == "number" or (is_number_or_blank(text) and column.numeric_fraction > 0):
        return _compare_numbers(column, comparison, text)
    return comparison(column.texts, column.normalize_path_or_text(text)) & ~column.blank_mask


def _is_matched_as_text(column: Column, text: str) -> bool:
    if column.kind not in ("number", "date") or is_blank(text):
        return True
    if column.kind == "number" and text.isdigit():  # Integer codes are exact as text, whatever else the column has.
        return not column.has_formatted_numbers
    is_word = not is_number_or_blank(text) and not is_date_text(text)
    return is_word and any(column.get_category_mask(normalize_category(text)))  # such as "tbd" among numbers


def _match_text(column: Column, text: str) -> np.ndarray:
    if column.kind in ("number", "date") and is_blank(text):
        return column.blank_mask
    if column.kind == "id" and (exact_mask := column.get_cell_mask(text)).any():
        return exact_mask  # Ids that differ only in case are different ads.
    category = column.normalize_path_or_text(text) if column.name in TEXT_COLUMNS else normalize_category(text)
    mask = column.get_category_mask(category)
    if category and not mask.any():
        suggestion = "" if column.name in TEXT_COLUMNS else format_suggestion(category, set(column.categories) - {""})
        column.progress.note(f'--where: no ad has "{text}" in "{column.name}". {suggestion}'.strip())
    return mask


def _match_numeric_code(column: Column, number: float) -> np.ndarray:
    if column.kind == "id":
        raise FilterError(f"ids are text. Write {number} in quotation marks, with any leading zeros.")
    if column.numeric_fraction == 0:
        raise FilterError(f'"{column.name}" holds text, such as "{max(column.texts)}", so it never equals {number}.')
    if column.name not in CATEGORY_COLUMNS or column.numeric_fraction == 1:
        return _compare_numbers(column, operator.eq, number)
    return _match_text(column, str(number).removesuffix(".0"))


def _compare_dates(column: Column, comparison: Comparison, value: Operand) -> np.ndarray:
    if column.has_only_years:
        return _compare_years(column, comparison, value)
    if isinstance(value, str) and _YEAR.fullmatch(value) and comparison in (operator.ge, operator.lt):
        value = f"{value}-01-01"
    dates = convert_to_dates(value, column.table.options.date_order)
    return comparison(column.dates, dates)


def _compare_years(column: Column, comparison: Comparison, value: Operand) -> np.ndarray:
    """Compare a column of years with a year, or with a day if the result is the same for all days of each year."""
    if isinstance(value, str | int | float) and (year := parse_year(str(value))):
        return comparison(column.dates, np.datetime64(f"{year}-01-01"))
    day = convert_to_dates(value, column.table.options.date_order)
    first_days = column.dates
    last_days = column.table.parse_dates(column.name, use_year_end=True)
    mask = comparison(first_days, day)
    contains_day = comparison is operator.eq and ((first_days <= day) & (day <= last_days)).any()
    if contains_day or (mask != comparison(last_days, day)).any():
        raise FilterError(f'"{column.name}" holds only years, which "{value}" would divide. Compare it with a year.')
    return mask


def _compare_numbers(column: Column, comparison: Comparison, value: Operand) -> np.ndarray:
    number = convert_to_numbers(value, column.table.explicit_decimal_separator)
    numbers = convert_to_numbers(column)
    if isinstance(value, str | int | float):
        _validate_percent_scale(column, str(value), float(number))
    return comparison(numbers, number)


def _validate_percent_scale(column: Column, text: str, number: float) -> None:
    """Raise if one operand is a percentage, which is read as a fraction, and the other is on a scale of 0 to 100."""
    is_percentage = text.endswith(("%", "％"))
    if column.has_percentages and not is_percentage and number > np.nanmax(column.numbers, initial=1):
        raise FilterError(
            f"\"{column.name}\" holds percentages. Write '{text}%' or {number / 100:g} instead of {text}."
        )
    if is_percentage and not column.has_percentages and (column.numbers > 1).sum() > (column.numbers <= 1).sum():
        raise FilterError(
            f'"{column.name}" has no % signs, and {text} is {number:g}. Write the number as its cells do.'
        )

"""Parsing of numbers with either decimal separator, thousands separators and percent signs."""

import math
import re
from collections.abc import Iterable

from adfeat.table.text import normalize_text
from adfeat.table.values import NA_VALUES

_DECIMAL_SEPARATORS = (".", ",")
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_MAX_NUMBER_CHARACTERS = 59
_PERCENT_EXPONENT = -2
_ASCII_EQUIVALENTS = str.maketrans("−▲△’", "---'")  # Japanese accounting uses ▲ and △ as minus signs.
_PLAIN_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?", re.ASCII)
_FORMATTED_NUMBER = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)(e[+-]?\d{1,3})? ?(%?)", re.ASCII)
_INTEGER_PART = re.compile(r"\d*|[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*")
_FRACTIONAL_PART = re.compile(r"\d*")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3} ?%?")


def parse_number(cell: str, decimal_separator: str) -> float | None:
    """Return the value of `cell`: NaN if it is blank, and None if it is not a finite number."""
    if decimal_separator == "." and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    text = _normalize_number(cell)
    if text in NA_VALUES:
        return math.nan
    if text in _BOOLEAN_VALUES:
        return _BOOLEAN_VALUES[text]
    if len(text) > _MAX_NUMBER_CHARACTERS:
        return None
    return _parse_formatted_number(text, decimal_separator)


def is_number_or_blank(cell: str) -> bool:
    return any(parse_number(cell, separator) is not None for separator in _DECIMAL_SEPARATORS)


def infer_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return the decimal separator that some cell requires, or None: 0,41 and 1.250,5 require ",", and 1,250 neither.

    If both are required, "." takes precedence, and the cells that require "," are not numbers.
    """
    inferred_separator = None
    for cell in cells:
        if cell.isdigit():
            continue
        valid_separators = [separator for separator in _DECIMAL_SEPARATORS if parse_number(cell, separator) is not None]
        if valid_separators == ["."]:
            return "."
        if valid_separators == [","]:
            inferred_separator = ","
    return inferred_separator


def find_ambiguous_separator(cell: str) -> str | None:
    """Return the separator in a cell such as 1,250, where it may be a thousands or a decimal separator."""
    match = _AMBIGUOUS_NUMBER.fullmatch(_normalize_number(cell))
    return match[1] if match else None


def _normalize_number(cell: str) -> str:
    return normalize_text(cell).translate(_ASCII_EQUIVALENTS)


def _parse_formatted_number(text: str, decimal_separator: str) -> float | None:
    match = _FORMATTED_NUMBER.fullmatch(text)
    if match is None:
        return None
    sign, mantissa, exponent_text, percent_sign = match.groups()
    integer_part, _, fractional_part = mantissa.partition(decimal_separator)
    if not _INTEGER_PART.fullmatch(integer_part) or not _FRACTIONAL_PART.fullmatch(fractional_part):
        return None
    exponent = int(exponent_text.removeprefix("e")) if exponent_text else 0
    if percent_sign:
        exponent += _PERCENT_EXPONENT
    integer_digits = re.sub("[^0-9]", "", integer_part)
    value = float(f"{sign}{integer_digits or 0}.{fractional_part or 0}e{exponent}")
    return value if math.isfinite(value) else None

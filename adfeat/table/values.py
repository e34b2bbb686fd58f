"""Missing values and categories in cell text."""

import re

from adfeat.table.error_values import NOT_AVAILABLE_VALUES
from adfeat.table.text import normalize_text

NA_VALUES = {"", "-", "--", "–", "—", "―", "ー", "na", "n/a", "n.a.", "nan", "null"}
NA_VALUES |= set(map(normalize_text, NOT_AVAILABLE_VALUES))
_NA_CATEGORIES = NA_VALUES - {"na"}  # As a category, NA may be North America.
_INTEGER_CODE = re.compile(r"0*(\d+?)([.,]0+)?")


def is_blank(cell: str) -> bool:
    return normalize_text(cell) in NA_VALUES


def normalize_category(cell: str) -> str:
    """Return the canonical form of a category, or "" if it is missing. The codes 1, 01 and 1.0 are one category."""
    text = normalize_text(cell)
    if match := _INTEGER_CODE.fullmatch(text):
        return match[1]
    return "" if text in _NA_CATEGORIES else text

"""Patterns such as "f*" in the options that name columns."""

from fnmatch import fnmatchcase

from adfeat.table.column_names import WILDCARD
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_column_name


def is_pattern(text: str, table: Sheet) -> bool:
    """A header that itself contains the wildcard names only its column."""
    return WILDCARD in text and text not in table


def matches_pattern(name: str, pattern: str) -> bool:
    return fnmatchcase(normalize_column_name(name), normalize_column_name(pattern).replace("[", "[[]"))

"""Normalization of headers and cell text."""

import re
import unicodedata
from collections.abc import Mapping

_ZERO_WIDTH_CHARACTERS = re.compile("[\ufeff\u200b]")


def normalize_text(text: str) -> str:
    """Return a form that is equal for strings that differ only in case, character width or whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _ZERO_WIDTH_CHARACTERS.sub("", text))
    return " ".join(text.casefold().split())


def normalize_column_name(header: str) -> str:
    return normalize_text(header).replace(" ", "_")


def normalize_column_mapping(columns: Mapping[str, str]) -> dict[str, str]:
    """Normalize the keys and values of `ReadOptions.columns`."""
    return {normalize_column_name(header): normalize_column_name(name) for header, name in columns.items()}

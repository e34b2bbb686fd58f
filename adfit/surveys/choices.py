"""Parsing the text of an answer to the choices that it names."""

import re
from collections.abc import Callable

from adfeat.table.text import normalize_text

INTEGER = re.compile(r"-?\d+")
_PADDED_INTEGER = re.compile(r"(?:\+|(-))?0*(\d+?)(?:[.,]0+)?")
_CODE_BEFORE_LABEL = re.compile(r"(?P<code>[+-]?\d+)\W*(?P<label>[^\d\W]\D*)")  # 5 (Very likely)
_CODE_AFTER_LABEL = re.compile(r"(?P<label>\D+)[(\[](?P<code>[+-]?\d+)[)\]]")  # Very likely (5)
_CODE_IN_BRACKETS = re.compile(r"[(\[](?P<code>[+-]?\d+)[)\]]\W*(?P<label>[^\d\W]\D*)")  # (5) Very likely
_CHOICE_SEPARATOR = re.compile("[;,|、]")
_CODE_LIST = re.compile(r"[\d /]+")  # 2/5 or 2 5, which is a list only in a multiple-choice column
_CODE_LIST_SEPARATOR = re.compile("[ /]")
_ASCII_EQUIVALENTS = str.maketrans("−’", "-'")


def normalize_choice(text: str) -> str:
    """Return a form that is equal for different spellings of a choice, such as 1, +1, 01 and 1.0."""
    text = normalize_text(text).translate(_ASCII_EQUIVALENTS)
    match = _PADDED_INTEGER.fullmatch(text)
    return match.expand(r"\1\2") if match else text


def split_choices(cell: str, is_multiple_choice: bool = False) -> list[str]:
    """Return the normalized items of a list such as "2;5"."""
    text = normalize_choice(cell.replace("\n", ";"))
    separator = _CODE_LIST_SEPARATOR if is_multiple_choice and _CODE_LIST.fullmatch(text) else _CHOICE_SEPARATOR
    return list(filter(None, map(normalize_choice, separator.split(text))))


def split_code_and_label(choice: str) -> tuple[str, str]:
    """Return ("5", "very likely") for "5 - very likely". The part that a normalized `choice` lacks is ""."""
    if INTEGER.fullmatch(choice):
        return choice, ""
    for pattern in (_CODE_BEFORE_LABEL, _CODE_AFTER_LABEL, _CODE_IN_BRACKETS):
        if match := pattern.fullmatch(choice):
            return normalize_choice(match["code"]), match["label"].strip()
    return "", choice


def parse_choices(cell: str, is_multiple_choice: bool = False) -> set[str]:
    """Return all values that match `cell`: its full text, each listed choice, and the code in "5 (Very likely)"."""
    choices = {normalize_choice(cell.replace("\n", ";")), *split_choices(cell, is_multiple_choice)}
    codes = {split_code_and_label(choice)[0] for choice in choices}
    return (choices | codes) - {""}


def split_at_commas(text: str, is_single_item: Callable[[str], bool]) -> list[str]:
    """Split an option's argument at commas, except within the longest spans that `is_single_item`."""
    parts = text.split(",")
    items = []
    while parts:
        counts = (count for count in range(len(parts), 1, -1) if is_single_item(",".join(parts[:count])))
        part_count = next(counts, 1)
        items.append(",".join(parts[:part_count]))
        del parts[:part_count]
    return items

"""The values that `--missing` and `--valid` declare, and the reports of the cells that are left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_count, format_list
from adfeat.progress import Progress
from adfeat.table.sheet import Sheet
from adfit.surveys.choices import INTEGER, normalize_choice, split_at_commas, split_choices, split_code_and_label

CodeList: TypeAlias = str | int | Sequence[str | int]  # "98,99", 99 or [98, "buy:9"]

_MAX_LISTED_VALUES = 12


@dataclass(frozen=True)
class ColumnCodes:
    """The normalized values that are declared for one column."""

    missing: frozenset[str]
    shared_missing: frozenset[str]  # declared missing without a column name
    valid: frozenset[str]


class DeclaredCodes:
    """Values that the user declares missing or valid, as "99" for all columns or "buy:9" for one."""

    def __init__(self, sheet: Sheet, missing: CodeList, valid: CodeList) -> None:
        self._missing = _parse_code_list(sheet, missing)
        self._valid = _parse_code_list(sheet, valid)
        if conflicts := self._missing & self._valid:
            raise TableError(f"--missing and --valid both list {format_list(sorted(code for _, code in conflicts))}.")

    def get_column_codes(self, column: str) -> ColumnCodes:
        """A value declared for `column` overrides the same value declared for all columns."""
        missing = _select_codes(self._missing, column)
        valid = _select_codes(self._valid, column) | (_select_codes(self._valid, None) - missing)
        return ColumnCodes(missing, _select_codes(self._missing, None) - valid - missing, valid)


def _parse_code_list(sheet: Sheet, codes: CodeList) -> set[tuple[str | None, str]]:
    """Return (column name or None, normalized value) pairs."""
    items = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    pairs: set[tuple[str | None, str]] = set()
    for entry in split_at_commas(",".join(map(str, items)), partial(_is_label_with_comma, sheet)):
        header, _, value = entry.rpartition(":")
        if header and (header in sheet or split_code_and_label(normalize_choice(value))[1] == ""):
            pairs.add((sheet.require_column(header), normalize_choice(value)))
        elif entry.strip():
            pairs.add((None, normalize_choice(entry)))
    return pairs


def _is_label_with_comma(sheet: Sheet, entry: str) -> bool:
    """Return whether a cell or a value label reads as `entry`, such as "No, never saw it"."""
    header, _, value = entry.rpartition(":")
    if not any(part.strip()[:1].isalpha() for part in value.split(",")[1:]):
        return False
    names = [sheet.require_column(header)] if header in sheet else sheet.cells.columns
    labels = (sheet.value_labels.get(name, {}).get(cell, cell) for name in names for cell in sheet.cells[name].unique())
    expected_label = normalize_choice(value if header in sheet else entry)
    return any("," in label and normalize_choice(label) == expected_label for label in labels)


def _select_codes(pairs: set[tuple[str | None, str]], column: str | None) -> frozenset[str]:
    return frozenset(code for code_column, code in pairs if code_column == column)


def is_listed(cell: str, codes: frozenset[str], is_multiple_choice: bool = False) -> bool:
    """Return whether `codes` has the text, the code or the label of `cell`, or of each choice that it lists."""

    def is_choice_listed(choice: str) -> bool:
        return not codes.isdisjoint([choice, *split_code_and_label(choice)])

    if not codes or not cell:
        return False
    choices = split_choices(cell, is_multiple_choice)
    return is_choice_listed(normalize_choice(cell)) or (bool(choices) and all(map(is_choice_listed, choices)))


def is_label_listed(label: str, codes: frozenset[str]) -> bool:
    """Return whether `codes` has a value label. A number in `codes` names a code, never a label."""
    return is_listed(label, frozenset(code for code in codes if not INTEGER.fullmatch(code)))


def report_off_scale_code(sheet: Sheet, column: str, row_mask: np.ndarray, code: int) -> None:
    """Record one error for all the rows that hold `code`."""
    sheet.add_cell_errors(
        column,
        np.flatnonzero(row_mask)[:1],
        f"is far outside the column's other values ({code} is in {format_count(int(row_mask.sum()), 'row')}). "
        f"Specify --missing {code} if it is a missing-value code, or --valid {code} if it is a real value",
    )


def note_excluded_cells(sheet: Sheet, column: str, row_mask: np.ndarray, summary: str, progress: Progress) -> None:
    """Report how many cells of each value `row_mask` selects. `summary` says what they are left out of."""
    if not row_mask.any():
        return
    counts = pd.Series(sheet.get_raw_strings(column)[row_mask]).value_counts()
    value_list = format_list((f"{cell} ({count:,})" for cell, count in counts.items()), _MAX_LISTED_VALUES)
    progress.note(f'In "{column}", {summary} {format_count(int(counts.sum()), "non-answer")}: {value_list}.')

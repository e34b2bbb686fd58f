"""The distinct cells of a question's column, and which of them are non-answers or missing-value codes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adfeat.table.error_values import UNCALCULATED_FORMULA, describe_formula_error
from adfeat.table.sheet import Sheet
from adfit.surveys.choices import INTEGER
from adfit.surveys.missing import ColumnCodes, is_label_listed, is_listed, report_off_scale_code
from adfit.surveys.non_answers import is_midpoint_label, is_non_answer
from adfit.surveys.scale import find_off_scale_codes


@dataclass(frozen=True)
class QuestionColumn:
    name: str
    codes: ColumnCodes
    is_multiple_choice: bool
    is_only_column: bool  # whether all questions read this column, so that `--missing` can refer to no other scale


@dataclass(frozen=True)
class DistinctCells:
    """The distinct cells of a column. Each attribute but `row_cell_indices` has one item per distinct cell."""

    row_cell_indices: np.ndarray
    texts: np.ndarray
    labels: list[str]  # the value label, or else the text
    numbers: list[set[int]]  # the choices that are integers


def factorize_answers(sheet: Sheet, column: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the first three attributes of `DistinctCells`."""
    row_cell_indices, texts = pd.factorize(sheet.get_raw_strings(column))
    uncalculated_mask = (texts == UNCALCULATED_FORMULA)[row_cell_indices]
    sheet.add_cell_errors(column, uncalculated_mask, describe_formula_error(UNCALCULATED_FORMULA))
    value_labels = sheet.value_labels.get(column, {})
    return row_cell_indices, texts, [value_labels.get(text, text) for text in texts]


def select_integers(choices: Collection[str]) -> set[int]:
    return set(map(int, filter(INTEGER.fullmatch, choices)))


def find_non_answers(cells: DistinctCells, column: QuestionColumn) -> np.ndarray:
    """Return the mask of the distinct cells that are blank, known non-answers, or listed in `--missing`."""

    def is_cell_listed(index: int, codes: frozenset[str], is_multiple_choice: bool = False) -> bool:
        text = cells.texts[index]
        label = cells.labels[index]
        return is_listed(text, codes, is_multiple_choice) or (label != text and is_label_listed(label, codes))

    recognized_mask = np.array(list(map(is_non_answer, cells.labels)), bool)
    scale = set().union(*(cells.numbers[index] for index in np.flatnonzero(~recognized_mask)))
    for index in np.flatnonzero(recognized_mask).tolist():
        is_inside_scale = any({number - 1, number + 1} <= scale for number in cells.numbers[index])
        is_midpoint = is_inside_scale and is_midpoint_label(cells.labels[index])
        recognized_mask[index] = not is_midpoint and not is_cell_listed(index, column.codes.valid)
    missing_codes = column.codes.missing | column.codes.shared_missing
    listed_mask = [is_cell_listed(index, missing_codes, column.is_multiple_choice) for index in range(len(cells.texts))]
    return recognized_mask | np.array(listed_mask, bool)


def validate_scale(
    sheet: Sheet, column: QuestionColumn, cells: DistinctCells, answer_mask: np.ndarray, positive_codes: set[int]
) -> None:
    """Record an error for each undeclared code that is far outside the scale of the answers."""
    off_scale_codes = _find_off_scale_codes(column, cells, answer_mask, positive_codes)
    declared_codes = select_integers(column.codes.valid | column.codes.missing | column.codes.shared_missing)
    for code in sorted(off_scale_codes - declared_codes):
        cell_mask = answer_mask & [code in numbers for numbers in cells.numbers]
        report_off_scale_code(sheet, column.name, cell_mask[cells.row_cell_indices], code)
    if not column.is_only_column:
        scale = set().union(*(cells.numbers[index] for index in np.flatnonzero(answer_mask))) - off_scale_codes
        _validate_shared_codes(sheet, column, cells, scale, positive_codes)


def _find_off_scale_codes(
    column: QuestionColumn, cells: DistinctCells, cell_mask: np.ndarray, positive_codes: set[int]
) -> set[int]:
    row_counts = np.bincount(cells.row_cell_indices)
    counts = Counter[int]()
    label_count = 0
    for index in np.flatnonzero(cell_mask):
        counts.update(dict.fromkeys(cells.numbers[index], row_counts[index]))
        label_count += not cells.numbers[index]
    return find_off_scale_codes(counts, positive_codes, label_count, not column.is_multiple_choice)


def _validate_shared_codes(
    sheet: Sheet, column: QuestionColumn, cells: DistinctCells, scale: set[int], positive_codes: set[int]
) -> None:
    """Record an error if a code declared missing for all columns is inside this one's scale, as 9 is in 0 to 10."""
    for code in sorted(select_integers(column.codes.shared_missing) - positive_codes):
        if scale and min(scale) < code < max(scale):
            cell_mask = np.array([code in numbers for numbers in cells.numbers])
            sheet.add_cell_errors(
                column.name,
                np.flatnonzero(cell_mask[cells.row_cell_indices])[:1],
                f"is listed in --missing, but is inside this column's scale of {min(scale)} to {max(scale)}. "
                f'Specify --valid "{column.name}:{code}" or --missing "{column.name}:{code}"',
            )

"""Classifying the cells of a question's column as positive answers, other answers and non-answers."""

import re
from collections.abc import Sequence

import numpy as np

from adfeat.errors import format_list
from adfeat.progress import Progress
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_text
from adfit.surveys.cells import (
    DistinctCells,
    QuestionColumn,
    factorize_answers,
    find_non_answers,
    select_integers,
    validate_scale,
)
from adfit.surveys.choices import INTEGER, normalize_choice
from adfit.surveys.compound_options import ColumnOptions
from adfit.surveys.missing import note_excluded_cells
from adfit.surveys.non_answers import is_null_marker

_MAX_LISTED_ANSWERS = 12


def match_answers(
    sheet: Sheet, column: QuestionColumn, rate_name: str, positive_answers: str | Sequence[str], progress: Progress
) -> np.ndarray:
    """Return 1 for each row with a positive answer, 0 for another answer, and NaN for none.

    A cell may list several choices, as "2;5" or "2, 5".
    """
    row_cell_indices, texts, labels = factorize_answers(sheet, column.name)
    options = ColumnOptions(labels, column.is_multiple_choice)
    positive_choices = options.parse_answer_list(positive_answers)
    choices = list(map(_apply_value_code, options.list_choices(positive_choices), texts, labels))
    cells = DistinctCells(row_cell_indices, texts, labels, list(map(select_integers, choices)))
    _report_unobserved_choices(sheet, column.name, positive_choices, cells, choices, progress)
    positive_mask = np.array([bool(cell_choices & positive_choices) for cell_choices in choices], bool)
    empty_mask = _find_empty_cells(cells, choices, column.is_multiple_choice) & ~positive_mask
    non_answer_mask = find_non_answers(cells, column) & ~positive_mask & ~empty_mask
    answer_mask = ~empty_mask & ~non_answer_mask

    validate_scale(sheet, column, cells, answer_mask, select_integers(positive_choices))
    if all(map(INTEGER.fullmatch, positive_choices)):
        _report_text_answers(sheet, column.name, cells, answer_mask, positive_choices, progress)
    summary = f'the rate "{rate_name}" leaves out'
    note_excluded_cells(sheet, column.name, non_answer_mask[row_cell_indices], summary, progress)
    answered_mask = answer_mask | (empty_mask & column.is_multiple_choice)
    return np.where(answered_mask, positive_mask, np.nan)[row_cell_indices]


def _apply_value_code(choices: set[str], text: str, label: str) -> set[str]:
    """For a cell with a value label, a number names its code, even if the label contains another number."""
    if text == label:
        return choices
    return {choice for choice in choices if not INTEGER.fullmatch(choice)} | {normalize_choice(text)}


def _find_empty_cells(cells: DistinctCells, choices: list[set[str]], is_multiple_choice: bool) -> np.ndarray:
    """In a multiple-choice column that has no empty cell, a marker such as #NULL! is the export's empty cell."""
    empty_mask = np.array([not cell_choices for cell_choices in choices], bool)
    if is_multiple_choice and not empty_mask.any():
        return np.array(list(map(is_null_marker, cells.texts)), bool)
    return empty_mask


def _report_text_answers(
    sheet: Sheet,
    column: str,
    cells: DistinctCells,
    answer_mask: np.ndarray,
    positive_codes: set[str],
    progress: Progress,
) -> None:
    """Report the answers that have no code: an error if one contains a positive code, and otherwise a note."""
    text_mask = answer_mask & np.array([not numbers for numbers in cells.numbers], bool)
    ambiguous_mask = text_mask & np.array([_contains_any_number(text, positive_codes) for text in cells.texts], bool)
    sheet.add_cell_errors(
        column,
        ambiguous_mask[cells.row_cell_indices],
        "is an ambiguous answer. Enter only its number, or see --multiple",
    )
    if text_mask.any():
        answer_list = format_list(cells.texts[text_mask], _MAX_LISTED_ANSWERS)
        progress.note(
            f'In "{column}", these count as answers, but not as positive ones: {answer_list}. '
            "To leave one out, list it in --missing."
        )


def _contains_any_number(cell: str, numbers: set[str]) -> bool:
    return not numbers.isdisjoint(re.findall(r"\d+", normalize_text(cell)))


def _report_unobserved_choices(
    sheet: Sheet,
    column: str,
    positive_choices: set[str],
    cells: DistinctCells,
    choices: list[set[str]],
    progress: Progress,
) -> None:
    """Record an error if no positive choice occurs in the column, and a note if only some occur."""
    unobserved_choices = positive_choices - set().union(*choices)
    unobserved_list = format_list(sorted(unobserved_choices))
    if unobserved_choices == positive_choices:
        answers = (text if text == label else f"{text} ({label})" for text, label in zip(cells.texts, cells.labels))
        observed_list = format_list(sorted(filter(None, answers)), _MAX_LISTED_ANSWERS)
        sheet.validation_errors.append(
            f'{sheet.name}, column "{column}": no respondent answered {unobserved_list}, only {observed_list}.'
        )
    elif unobserved_choices:
        progress.note(f'No respondent answered {unobserved_list} in "{column}".')

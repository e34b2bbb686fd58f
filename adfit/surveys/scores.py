"""Reading a question's answers as numbers, for a mean score."""

import numpy as np

from adfeat.errors import TableError
from adfeat.progress import Progress
from adfeat.table.number_parser import is_number_or_blank
from adfeat.table.sheet import Sheet
from adfit.surveys.cells import DistinctCells, QuestionColumn, factorize_answers, find_non_answers, validate_scale
from adfit.surveys.choices import normalize_choice, split_code_and_label
from adfit.surveys.missing import note_excluded_cells
from adfit.surveys.non_answers import is_null_marker

_MAX_RATING = 10
_MAX_SLIDER_VALUE = 100


def read_scores(sheet: Sheet, column: QuestionColumn, mean_name: str, progress: Progress) -> np.ndarray:
    """Return each row's number, such as 4 for "4 - Agree", or NaN for a non-answer."""
    if column.is_multiple_choice:
        raise TableError(f'--mean: "{column.name}" is a multiple-choice column, which has no mean. Use --question.')
    row_cell_indices, texts, labels = factorize_answers(sheet, column.name)
    scores = _parse_scores(sheet, column.name, row_cell_indices, texts)
    numbers = [set() if np.isnan(score) else {round(score)} for score in scores.tolist()]
    cells = DistinctCells(row_cell_indices, texts, labels, numbers)
    non_answer_mask = find_non_answers(cells, column)
    text_mask = np.isnan(scores) & ~non_answer_mask
    if text_mask.any():
        _, first_rows = np.unique(row_cell_indices, return_index=True)
        message = "has no single number to average. Export the answers as numbers, or list it in --missing"
        sheet.add_cell_errors(column.name, first_rows[text_mask], message)
    validate_scale(sheet, column, cells, ~non_answer_mask & ~text_mask, positive_codes=set())
    if non_answer_mask.all():
        sheet.validation_errors.append(f'{sheet.name}, column "{column.name}": there is no answer to average.')
    excluded_mask = (non_answer_mask & (texts != ""))[row_cell_indices]
    note_excluded_cells(sheet, column.name, excluded_mask, f'the mean "{mean_name}" leaves out', progress)
    return np.where(non_answer_mask, np.nan, scores)[row_cell_indices]


def _parse_scores(sheet: Sheet, column: str, row_cell_indices: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return the number of each distinct cell, or NaN if it has none."""
    number_mask = np.array([is_number_or_blank(text) and not is_null_marker(text) for text in texts], bool)
    scores = np.full(len(texts), np.nan)
    scores[row_cell_indices] = sheet.clear_cells(column, ~number_mask[row_cell_indices]).parse_numbers(column)
    for index in np.flatnonzero(~number_mask):
        code, _ = split_code_and_label(normalize_choice(texts[index]))
        scores[index] = float(code or "nan")
    return scores


def describe_scale(scores: np.ndarray) -> str:
    """Return the scale of the individual `scores` as a value of `--scale`. The ads' means would not reveal it."""
    minimum = np.floor(np.nanmin(scores))
    maximum = np.ceil(np.nanmax(scores))
    magnitude = max(-minimum, maximum, 1)
    if magnitude > _MAX_SLIDER_VALUE:
        return "linear" if minimum < 0 else "non-negative"
    high = magnitude if magnitude <= _MAX_RATING else _MAX_SLIDER_VALUE
    if minimum < 0:
        return f"{-high:g}..{high:g}"
    return f"{int(minimum > 0 and 1 < high <= _MAX_RATING)}..{high:g}"

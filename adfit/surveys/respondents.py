"""The columns that describe respondents, and their missing-value codes."""

import numpy as np
import pandas as pd

from adfeat.progress import Progress
from adfeat.table.error_values import ERROR_VALUES, UNCALCULATED_FORMULA, USER_MISSING
from adfeat.table.sheet import Sheet
from adfit.surveys.choices import INTEGER, normalize_choice, split_code_and_label
from adfit.surveys.missing import ColumnCodes, is_label_listed, is_listed, note_excluded_cells, report_off_scale_code
from adfit.surveys.non_answers import is_non_answer
from adfit.surveys.scale import find_off_scale_codes, is_long_missing_code

_MIN_WEIGHT_OUTLIER_RATIO = 5


def clear_missing_attributes(sheet: Sheet, column: str, codes: ColumnCodes, is_age: bool, progress: Progress) -> Sheet:
    """Return `sheet` without the missing values of a segment column.

    A number declared missing for all columns applies only if it is off this column's scale: 9 may also be a region.
    A label such as "Don't know" is a segment of its own, except in an age column.
    """
    cell_indices, cells = pd.factorize(sheet.get_raw_strings(column))
    cell_codes = [split_code_and_label(normalize_choice(cell))[0] for cell in cells]
    code_counts = {int(code): count for code, count in zip(cell_codes, np.bincount(cell_indices)) if code}
    off_scale_codes = find_off_scale_codes(code_counts, label_count=cell_codes.count(""))
    missing_codes = codes.missing | {
        code
        for code in codes.shared_missing
        if not INTEGER.fullmatch(code) or int(code) in off_scale_codes or (is_age and is_long_missing_code(int(code)))
    }

    def is_missing(cell: str) -> bool:
        if cell in ("", UNCALCULATED_FORMULA):
            return False
        label = sheet.value_labels.get(column, {}).get(cell, cell)
        is_declared = is_listed(cell, missing_codes) or is_label_listed(label, missing_codes)
        return cell in ERROR_VALUES or is_declared or (is_age and is_non_answer(label))

    missing_mask = np.array(list(map(is_missing, cells)))[cell_indices]
    note_excluded_cells(sheet, column, missing_mask, "the segments leave out", progress)
    return sheet.clear_cells(column, missing_mask)


def read_weights(sheet: Sheet, column: str, codes: ColumnCodes, progress: Progress) -> np.ndarray:
    """Return each row's weight, which is 0 if the weight is declared missing."""
    labels = frozenset(code for code in codes.shared_missing if not INTEGER.fullmatch(code))
    cell_indices, cells = pd.factorize(sheet.get_raw_strings(column))
    missing_codes = codes.missing | labels
    missing_mask = np.array([cell == USER_MISSING or is_listed(cell, missing_codes) for cell in cells])[cell_indices]

    previous_error_count = len(sheet.validation_errors)
    weights = sheet.clear_cells(column, missing_mask).parse_numbers(column)
    has_parse_errors = len(sheet.validation_errors) > previous_error_count
    for code in _find_weight_codes(weights):
        if str(code) in codes.shared_missing:
            missing_mask |= weights == code
        elif code > 0 and str(code) not in codes.valid:
            report_off_scale_code(sheet, column, weights == code, code)
    weights[missing_mask] = 0
    if not has_parse_errors:
        message = "is not a weight of zero or more. Correct it, or list it in --missing to leave the row out"
        sheet.add_cell_errors(column, np.isnan(weights) | (weights < 0), message)
    note_excluded_cells(sheet, column, missing_mask, "the rates leave out the rows of", progress)
    return weights


def _find_weight_codes(weights: np.ndarray) -> list[int]:
    """Return the negative integers, and the integers such as 99 and 999 that are far above all other weights."""
    integers = [int(weight) for weight in np.unique(weights[weights == weights.round()])]
    long_codes = [integer for integer in integers if integer > 0 and is_long_missing_code(integer)]
    other_weights = weights[(weights > 0) & ~np.isin(weights, long_codes)]
    max_weight = other_weights.max() * _MIN_WEIGHT_OUTLIER_RATIO if len(other_weights) else np.inf
    return [integer for integer in integers if integer < 0] + [code for code in long_codes if code > max_weight]

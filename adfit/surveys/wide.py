"""Reshaping answers with one row per respondent and one column per question and ad, to one row per answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_list
from adfeat.table.error_values import USER_MISSING
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_column_name
from adfit.surveys.non_answers import is_null_marker
from adfit.surveys.wide_pattern import WidePattern, find_question_columns

_QuestionColumns = Mapping[str, Mapping[str, str]]  # question -> normalized id -> column name
_MAX_LISTED_HEADERS = 20


@dataclass(frozen=True)
class StackedSheet(Sheet):
    """A table with a row per respondent and ad, whose errors name the cell of the wide table.

    Attributes:
        source_headers: The wide table's header, by question and id.
    """

    source_headers: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def get_cell_header(self, header: str, row_index: int) -> str:
        key = (self.require_column(header), self.cells["id"].iloc[row_index])
        return self.source_headers.get(key) or super().get_cell_header(header, row_index)


def stack_wide_answers(
    sheet: Sheet,
    pattern: WidePattern,
    questions: Collection[str],
    multiple_choice_questions: Collection[str],
    respondent_columns: Sequence[str],
    known_ids: Collection[str],
) -> tuple[StackedSheet, list[str]]:
    """Return a table of `id`, `questions` and `respondent_columns`, and the ids in the order of their columns.

    Questions are normalized names. `known_ids` are those of the ads table, and resolve ambiguous headers.
    """
    headers = {name: sheet.get_header(name) for name in sheet.column_names if name not in respondent_columns}
    columns = find_question_columns(pattern, headers, questions, set(map(normalize_column_name, known_ids)))
    ids = _get_id_spellings(sheet, pattern, headers, {question: columns[question] for question in questions})
    rows_by_id = _find_exposed_rows(sheet, pattern, headers, ids, multiple_choice_questions)
    source_rows = np.concatenate(list(rows_by_id.values()))

    cells = {name: sheet.get_raw_strings(name)[source_rows] for name in respondent_columns}
    cells["id"] = np.repeat(np.array(list(ids.values()), object), list(map(len, rows_by_id.values())))
    value_labels = {name: sheet.value_labels.get(name, {}) for name in respondent_columns}
    source_headers = {}
    for question, names in columns.items():
        cells[question] = _stack_question(sheet, names, rows_by_id, question in multiple_choice_questions)
        value_labels[question] = _merge_value_labels(sheet, names.values())
        source_headers.update({(question, ids[ad_id]): headers[name] for ad_id, name in names.items()})
    float_questions = {
        question for question in columns if not sheet.float_columns.isdisjoint(columns[question].values())
    }
    source_index = sheet.cells.index if sheet.source_index is None else sheet.source_index[sheet.cells.index]
    stacked_sheet = StackedSheet(
        name=sheet.name,
        path=sheet.path,
        cells=pd.DataFrame(cells, dtype=object),
        headers=sheet.headers,
        delimiter=sheet.delimiter,
        options=sheet.options,
        validation_errors=sheet.validation_errors,
        explicit_decimal_separator=sheet.explicit_decimal_separator,
        source_index=source_index[source_rows],
        float_columns=sheet.float_columns | float_questions,
        aliases=sheet.aliases,
        value_labels=value_labels,
        source_headers=source_headers,
    )
    return stacked_sheet, list(ids.values())


def _get_id_spellings(
    sheet: Sheet, pattern: WidePattern, headers: Mapping[str, str], columns: _QuestionColumns
) -> dict[str, str]:
    """Return each normalized id as its first header spells it."""
    spellings: dict[str, str] = {}
    for question, names in columns.items():
        if not names:
            raise TableError(
                f"{sheet.name} has no column {pattern.format_name(question)} for --wide; "
                f"its headers are: {format_list(headers.values(), _MAX_LISTED_HEADERS)}."
            )
        for ad_id, name in names.items():
            spellings.setdefault(ad_id, pattern.get_id_spelling(headers[sheet.require_column(name)], question))
    return spellings


def _find_exposed_rows(
    sheet: Sheet,
    pattern: WidePattern,
    names: Collection[str],
    ids: Collection[str],
    multiple_choice_questions: Collection[str],
) -> dict[str, np.ndarray]:
    """Return, for each ad, the rows that have an answer to any question about it.

    If an ad has only multiple-choice questions, in which a blank is an answer, all rows count.
    """
    remaining_names = list(names)
    rows_by_id = dict.fromkeys(ids, np.arange(len(sheet)))
    for ad_id in sorted(ids, key=len, reverse=True):
        questions = pattern.match_questions(remaining_names, ad_id)
        remaining_names = [name for name in remaining_names if name not in questions]
        if not set(questions.values()).issubset(multiple_choice_questions):
            masks = [_get_filled_mask(sheet, name) for name in questions if sheet.has_unique_column(name)]
            rows_by_id[ad_id] = np.flatnonzero(np.any(masks, axis=0))
    return rows_by_id


def _get_filled_mask(sheet: Sheet, name: str) -> np.ndarray:
    codes, cells = pd.factorize(sheet.get_raw_strings(name))
    return np.array([cell not in ("", USER_MISSING) and not is_null_marker(cell) for cell in cells])[codes]


def _stack_question(
    sheet: Sheet, names: Mapping[str, str], rows_by_id: Mapping[str, np.ndarray], is_multiple_choice: bool
) -> np.ndarray:
    unasked_cell = USER_MISSING if is_multiple_choice else ""
    return np.concatenate(
        [
            sheet.get_raw_strings(names[ad_id])[rows] if ad_id in names else np.full(len(rows), unasked_cell, object)
            for ad_id, rows in rows_by_id.items()
        ]
    )


def _merge_value_labels(sheet: Sheet, names: Collection[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name in names:
        for code, label in sheet.value_labels.get(name, {}).items():
            if normalize_column_name(labels.setdefault(code, label)) != normalize_column_name(label):
                raise TableError(
                    f'{sheet.name}, column "{sheet.get_header(name)}": the code {code} means "{label}", but '
                    f'"{labels[code]}" for another ad. Give the columns of a question the same value labels.'
                )
    return labels

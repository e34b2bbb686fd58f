"""Reading a survey's answers, in either layout, as one row per respondent and ad."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_ads, format_count
from adfeat.progress import Progress
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.read import read_sheet
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_column_name
from adfit.surveys.ids import factorize_ids, normalize_id
from adfit.surveys.previews import drop_preview_responses
from adfit.surveys.questions import Question, list_candidate_headers, parse_questions, split_header_list
from adfit.surveys.wide import stack_wide_answers
from adfit.surveys.wide_pattern import WidePattern


@dataclass(frozen=True)
class SurveyColumns:
    """The arguments of `adfit.survey` that name columns."""

    rates: Mapping[str, str | Sequence[str]]
    means: str | Sequence[str]
    multiple: str | Sequence[str]
    by: str | Sequence[str]
    weight: str | None
    wide: str | None


@dataclass(frozen=True)
class AnswerTable:
    sheet: Sheet
    ad_ids: np.ndarray
    ad_indices: np.ndarray  # each row's index into `ad_ids`
    questions: list[Question]
    multiple_choice_columns: set[str]
    segment_headers: list[str]


def read_answers(
    source: TableSource,
    columns: SurveyColumns,
    options: ReadOptions,
    known_ids: Sequence[str] | None,
    progress: Progress,
) -> AnswerTable:
    """`known_ids` are those of the ads table, or None without one."""
    pattern = None if columns.wide is None else WidePattern(columns.wide)
    keys = list(map(pattern.format_name, list_candidate_headers(columns.rates, columns.means))) if pattern else ["id"]
    # With two tables, a mapped header may be in only one of them, so the mapping is passed only as a saved option.
    explicit_options = options if known_ids is None else replace(options, columns={})
    sheet = drop_preview_responses(read_sheet(source, keys, explicit_options, options), progress)
    if pattern:
        table = _parse_wide_answers(sheet, pattern, columns, known_ids or ())
        progress.note(f"Found the columns of {format_ads(table.ad_ids)}.")
        return table
    return _parse_long_answers(sheet, columns, known_ids or (), progress)


def _parse_long_answers(
    sheet: Sheet, columns: SurveyColumns, known_ids: Collection[str], progress: Progress
) -> AnswerTable:
    questions = parse_questions(columns.rates, columns.means, sheet.__contains__)
    multiple_choice_columns = set(map(sheet.require_column, split_header_list(columns.multiple, sheet.__contains__)))
    question_columns = [sheet.require_column(question.header) for question in questions]
    ad_indices, ad_ids = _factorize_ads(sheet, known_ids)
    if "" in ad_ids:
        sheet = _drop_unanswered_rows(sheet, question_columns, progress)
        ad_indices, ad_ids = _factorize_ads(sheet, known_ids)
        sheet.add_cell_errors("id", (ad_ids == "")[ad_indices], "is not an ad id")
    segment_headers = split_header_list(columns.by, sheet.__contains__)
    return AnswerTable(sheet, ad_ids, ad_indices, questions, multiple_choice_columns, segment_headers)


def _factorize_ads(sheet: Sheet, known_ids: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """An id with a value label is that label, unless the ads table has more of the codes than of the labels."""
    candidates = [sheet.get_labels("id")]
    if sheet.value_labels.get("id"):
        candidates.append(sheet.get_strings("id"))
    normalized_ids = set(map(normalize_id, known_ids))
    return max(map(factorize_ids, candidates), key=lambda ads: len(normalized_ids & set(map(normalize_id, ads[1]))))


def _drop_unanswered_rows(sheet: Sheet, question_columns: Sequence[str], progress: Progress) -> Sheet:
    """Remove the respondents who left before they were shown an ad."""
    empty_mask = sheet.get_strings("id") == ""
    for name in question_columns:
        empty_mask &= sheet.get_raw_strings(name) == ""
    if empty_mask.all():
        raise TableError(f"{sheet.name} has no row with an ad id or an answer.")
    if empty_mask.any():
        progress.note(f"Left out, with no ad id and no answer: {format_count(int(empty_mask.sum()), 'row')}.")
    return sheet.take(~empty_mask)


def _parse_wide_answers(
    sheet: Sheet, pattern: WidePattern, columns: SurveyColumns, known_ids: Collection[str]
) -> AnswerTable:
    def has_question(header: str) -> bool:
        return bool(pattern.match_ids(sheet.column_names, header))

    questions = parse_questions(columns.rates, columns.means, has_question)
    multiple_choice_columns = list(map(normalize_column_name, split_header_list(columns.multiple, has_question)))
    question_columns = [normalize_column_name(question.header) for question in questions]
    segment_headers = split_header_list(columns.by, sheet.__contains__)
    respondent_columns = list(map(sheet.require_column, filter(None, [*segment_headers, columns.weight])))
    stacked_sheet, ad_ids = stack_wide_answers(
        sheet,
        pattern,
        dict.fromkeys([*question_columns, *multiple_choice_columns]),
        multiple_choice_columns,
        respondent_columns,
        known_ids,
    )
    ad_indices = pd.Index(ad_ids, object).get_indexer(stacked_sheet.cells["id"])
    return AnswerTable(
        stacked_sheet, np.array(ad_ids, object), ad_indices, questions, set(multiple_choice_columns), segment_headers
    )

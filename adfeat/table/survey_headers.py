"""Recognition of the headers of two or three rows that Qualtrics and SurveyMonkey export."""

import re
from collections.abc import Sequence

from adfeat.table.header import Header, Row, count_non_empty_cells
from adfeat.table.number_parser import is_number_or_blank
from adfeat.table.text import normalize_text

MAX_HEADER_ROWS = 3

_IMPORT_ID = re.compile(r"""\{\s*["']*ImportId["']*\s*:""")
_QUALTRICS_FIELDS = {"startdate", "enddate", "recordeddate", "responseid", "durationinseconds"}
_LEGACY_QUALTRICS_FIELD = ("v1", "responseid")  # (name, label)
_QUALTRICS_QUESTION_NAME = re.compile(r"q(id)?\d+")
_QUESTION_TEXT = re.compile(r"\w.*[?？]", re.DOTALL)

_SURVEYMONKEY_FIELDS = {"respondentid", "collectorid", "startdate", "enddate", "datecreated", "datemodified"}
# The second header of a question that has one column.
_RESPONSE_MARKERS = {"response", "openendedresponse", "回答", "自由回答", "antwort", "réponse", "respuesta"}
_UNNAMED_COLUMN = re.compile(r"Unnamed: \d+")  # how pandas reads a blank header
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")


def parse_survey_header(rows: Sequence[Row]) -> Header | None:
    """Return the header that starts at the first of the non-empty `rows`, or None unless it has several rows."""
    if len(rows) < 2:
        return None
    rows = rows[:MAX_HEADER_ROWS]
    column_count = max(len(rows[0]), len(rows[1]))
    first, second, *others = ([*map(str.strip, row), *[""] * column_count][:column_count] for row in rows)
    third = others[0] if others else [""] * column_count
    return _parse_qualtrics_header(first, second, third) or _parse_surveymonkey_header(first, second)


def _to_key(cell: str) -> str:
    """Return a form that is equal for "Respondent ID", "RespondentID" and "respondent_id"."""
    return _NON_ALPHANUMERIC.sub("", normalize_text(cell))


def _parse_qualtrics_header(names: Row, second_row: Row, third_row: Row) -> Header | None:
    """The rows hold the names, the questions' text and, except in a workbook, JSON import ids."""
    if _is_import_id_row(second_row, names):
        return Header(names, rows=[names, second_row])
    if _is_import_id_row(third_row, names):
        return Header(names, dict(enumerate(second_row)), [names, second_row, third_row])
    if _has_field_labels(names, second_row) or _has_question_texts(names, second_row, third_row):
        return Header(names, dict(enumerate(second_row)), [names, second_row])
    return None


def _is_import_id_row(row: Row, names: Row) -> bool:
    """A title above the header has too few `names`."""
    import_id_count = sum(bool(_IMPORT_ID.match(cell)) for cell in row)
    return min(import_id_count, count_non_empty_cells(names)) > count_non_empty_cells(row) / 2


def _has_field_labels(names: Row, row: Row) -> bool:
    """Return whether `row` has labels, in any language, where a response has its id and times."""
    labels = {name: _to_key(cell) for name, cell in zip(map(_to_key, names), row)}
    if _LEGACY_QUALTRICS_FIELD in labels.items():
        return True
    field_labels = {name: label for name, label in labels.items() if name in _QUALTRICS_FIELDS}
    if any(name == label for name, label in field_labels.items()):
        return True
    has_only_words = all(map(str.isalpha, field_labels.values())) and not _contains_number(row)
    return "responseid" in field_labels and len(field_labels) > 1 and has_only_words


def _has_question_texts(names: Row, row: Row, next_row: Row) -> bool:
    """Recognize an export whose standard fields were deleted. An embedded field's label equals its name."""
    indices = [index for index, name in enumerate(names) if _QUALTRICS_QUESTION_NAME.fullmatch(_to_key(name))]
    if not indices or _contains_number(row) or not all(row[index] for index in indices):
        return False
    if any(name and name == cell for name, cell in zip(names, row)):
        return True
    return all(_QUESTION_TEXT.match(row[index]) and not _QUESTION_TEXT.match(next_row[index]) for index in indices)


def _contains_number(row: Row) -> bool:
    return any(cell and is_number_or_blank(cell) for cell in row)


def _parse_surveymonkey_header(first_row: Row, second_row: Row) -> Header | None:
    """The first row has each question above its first column, and the second its options or matrix rows."""
    questions = ["" if _UNNAMED_COLUMN.fullmatch(cell) else cell for cell in first_row]
    subheaders = ["" if cell == question else cell for question, cell in zip(questions, second_row)]  # merged cells
    groups = _group_columns(questions, subheaders)
    if not _is_subheader_row(groups):
        return None
    names = list(questions)
    question_groups = []
    for question, group in groups:
        options = {index: option for index, option in group.items() if option and not _is_response_marker(option)}
        if len(group) > 1:
            for index, option in options.items():
                names[index] = f"{question} - {option}"
            if len(options) == len(group):
                question_groups.append((question, options))
    return Header(names, rows=[questions, second_row], question_groups=question_groups)


def _group_columns(questions: Row, subheaders: Row) -> list[tuple[str, dict[int, str]]]:
    """Return each question with its subheaders by column index."""
    groups: list[tuple[str, dict[int, str]]] = []
    for index, (question, subheader) in enumerate(zip(questions, subheaders)):
        if question:
            groups.append((question, {index: subheader}))
        elif subheader and groups:
            groups[-1][1][index] = subheader
    return groups


def _is_response_marker(cell: str) -> bool:
    return _to_key(cell) in _RESPONSE_MARKERS


def _is_subheader_row(groups: list[tuple[str, dict[int, str]]]) -> bool:
    """A response has values in the standard fields and in other single columns, where this row has none."""
    single_cells = [(question, cell) for question, group in groups if len(group) == 1 for cell in group.values()]
    field_cells = [cell for question, cell in single_cells if _to_key(question) in _SURVEYMONKEY_FIELDS]
    has_marker = any(_is_response_marker(cell) for _, group in groups for cell in group.values())
    has_spanning_question = len(single_cells) < len(groups)
    if any(field_cells) or not (has_marker or (has_spanning_question and field_cells)):
        return False
    return len(field_cells) > 1 or all(not cell or _is_response_marker(cell) for _, cell in single_cells)

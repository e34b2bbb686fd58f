"""Finding the question and the ad in headers that follow a pattern such as "{question}_{id}"."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from adfeat.errors import TableError, format_list
from adfeat.table.column_names import WILDCARD
from adfeat.table.text import normalize_column_name

_QUESTION_FIELD = "{question}"
_ID_FIELD = "{id}"
# Qualtrics adds columns for the text of "Other" and for the display order to those of a question.
_AUXILIARY_ID = re.compile(r"(.+_)?TEXT|DO(_\d+)?")


@dataclass(frozen=True)
class WidePattern:
    """Column names, questions and ids are normalized, except where a parameter is a header."""

    text: str

    def __post_init__(self) -> None:
        if self.text.count(_QUESTION_FIELD) != 1 or self.text.count(_ID_FIELD) != 1:
            raise TableError(
                f'--wide: "{self.text}" must contain {{question}} and {{id}}, as in "{{question}}_{{id}}".'
            )

    def format_name(self, question: str = WILDCARD, ad_id: str = WILDCARD) -> str:
        before_id, after_id = self.text.split(_ID_FIELD)
        return normalize_column_name(
            ad_id.join(part.replace(_QUESTION_FIELD, question) for part in (before_id, after_id))
        )

    def match_ids(self, names: Iterable[str], question: str) -> dict[str, str]:
        """Return the id in each of the column names that has `question`."""
        return _match_names(names, self.format_name(question, "\0"))

    def match_questions(self, names: Iterable[str], ad_id: str) -> dict[str, str]:
        """Return the question in each of the column names that has `ad_id`."""
        return _match_names(names, self.format_name("\0", ad_id))

    def get_id_spelling(self, header: str, question: str) -> str:
        """Return the id as `header` spells it."""
        prefix, suffix = self.format_name(question, "\0").split("\0")
        positions = range(len(header) + 1)
        start = next((index for index in positions if normalize_column_name(f"{header[:index]}\0") == f"{prefix}\0"), 0)
        stops = (index for index in positions if normalize_column_name(f"\0{header[index:]}") == f"\0{suffix}")
        return header[start : next(stops, len(header))].strip()


def _match_names(names: Iterable[str], template: str) -> dict[str, str]:
    """Return the text in each matching name that stands where `template` has a null character."""
    prefix, suffix = template.split("\0")
    return {
        name: name[len(prefix) : len(name) - len(suffix)]
        for name in names
        if name.startswith(prefix) and name.endswith(suffix) and len(name) > len(prefix) + len(suffix)
    }


def find_question_columns(
    pattern: WidePattern, headers: Mapping[str, str], questions: Collection[str], known_ids: Collection[str]
) -> dict[str, dict[str, str]]:
    """Return, for each question, the column name by normalized id.

    Args:
        pattern: The form of the headers.
        headers: The header of each column name.
        questions: The normalized questions. A column that matches several belongs to the longest.
        known_ids: The normalized ids of the ads table, if there is one.
    """
    remaining_names = list(headers)
    columns_by_question = {}
    for question in sorted(questions, key=len, reverse=True):
        ids = pattern.match_ids(remaining_names, question)
        remaining_names = [name for name in remaining_names if name not in ids]
        columns = {
            ad_id: name
            for name, ad_id in ids.items()
            if ad_id in known_ids or not _AUXILIARY_ID.fullmatch(pattern.get_id_spelling(headers[name], question))
        }
        for longer_question, other_ids in _find_longer_questions(pattern, columns, question).items():
            if not _are_ad_ids(pattern, headers, columns, other_ids, longer_question, known_ids):
                columns = {ad_id: name for ad_id, name in columns.items() if ad_id not in other_ids}
        columns_by_question[question] = columns
    return columns_by_question


def _find_longer_questions(pattern: WidePattern, columns: Mapping[str, str], question: str) -> dict[str, set[str]]:
    """Return the questions that the columns may hold instead, with the ids that they now appear to have.

    In buy_A, buy_B, buy_again_A and buy_again_B, "again_A" and "again_B" may be the question "buy_again".
    """
    ids_by_name = {name: ad_id for ad_id, name in columns.items()}
    long_ids_by_question = defaultdict(set)
    for ad_id in columns:
        for name, other_question in pattern.match_questions(ids_by_name, ad_id).items():
            if other_question != question and not ids_by_name[name].isalnum():
                long_ids_by_question[other_question].add(ids_by_name[name])
    short_id_count = len(set(columns).difference(*long_ids_by_question.values()))
    return {name: ids for name, ids in long_ids_by_question.items() if len(ids) >= short_id_count}


def _are_ad_ids(
    pattern: WidePattern,
    headers: Mapping[str, str],
    columns: Mapping[str, str],
    long_ids: set[str],
    longer_question: str,
    known_ids: Collection[str],
) -> bool:
    """Decide by the ads table, or else by the ads that the table's other questions have."""
    if known_ids:
        return not long_ids.isdisjoint(known_ids)
    question_names = set(columns.values())
    other_names = [name for name in headers if name not in question_names]
    if any(pattern.match_questions(other_names, ad_id) for ad_id in long_ids):
        return True
    if any(pattern.match_questions(other_names, ad_id) for ad_id in columns):
        return False
    header_list = format_list(headers[name] for ad_id, name in columns.items() if ad_id in long_ids)
    raise TableError(
        f'--wide: the columns {header_list} may be more ads, or the question "{longer_question}". '
        "List the ads with --ads, or name that question too."
    )

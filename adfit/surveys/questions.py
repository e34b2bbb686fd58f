"""Parsing the options that name questions and other columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from adfeat.errors import TableError
from adfeat.table.text import normalize_column_name
from adfit.options import parse_name_list
from adfit.surveys.choices import split_at_commas
from adfit.surveys.columns import get_count_column

HeaderTest = Callable[[str], bool]  # whether the table has the header

_MEAN_SUFFIX = "_mean"


@dataclass(frozen=True)
class Question:
    result_name: str
    header: str
    positive_answers: str | Sequence[str] | None  # None for a mean


def parse_questions(
    rates: Mapping[str, str | Sequence[str]], means: str | Sequence[str], has_header: HeaderTest
) -> list[Question]:
    """Return the rates, then the means. A mean that has the name of a rate gets the suffix "_mean"."""
    questions = [Question(*_parse_key(key, has_header), answers) for key, answers in rates.items()]
    rate_names = {normalize_column_name(question.result_name) for question in questions}
    for key in split_header_list(means, lambda key: has_header(_parse_key(key, has_header)[1])):
        name, header = _parse_key(key, has_header)
        questions.append(
            Question(name + _MEAN_SUFFIX if normalize_column_name(name) in rate_names else name, header, None)
        )
    _check_result_names(questions)
    return questions


def list_candidate_headers(rates: Mapping[str, object], means: str | Sequence[str]) -> list[str]:
    """Return every header that the questions may name, before the table shows which commas and colons separate."""
    mean_arguments = [means] if isinstance(means, str) else means
    keys = [*rates, *mean_arguments, *(key for argument in mean_arguments for key in parse_name_list(argument))]
    return list(dict.fromkeys(filter(None, (header for key in keys for header in (key.partition(":")[2], key)))))


def split_header_list(headers: str | Sequence[str], has_header: HeaderTest) -> list[str]:
    """Split "a,b" at commas, except inside a header such as "Which, if any, apply?"."""
    arguments = [headers] if isinstance(headers, str) else headers
    return parse_name_list([name for argument in arguments for name in split_at_commas(argument, has_header)])


def _parse_key(key: str, has_header: HeaderTest) -> tuple[str, str]:
    """Return (result name, header) for "column" or "name:column". A header may itself contain a colon."""
    if has_header(key):
        return key, key
    name, _, header = key.partition(":")
    return name, header or name


def _check_result_names(questions: Sequence[Question]) -> None:
    used_names = {"id"}
    for question in questions:
        names = set(map(normalize_column_name, (question.result_name, get_count_column(question.result_name))))
        if conflicts := names & used_names:
            raise TableError(f'two results would be named "{min(conflicts)}". Rename one, as NEW:{question.header}.')
        used_names |= names

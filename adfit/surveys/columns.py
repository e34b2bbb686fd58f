"""The names of the columns that hold survey results."""

import re

from adfeat.table.sheet import Sheet

_RECORDED_SCALE = re.compile(r"-?\d+\.\.\d+|linear|non-negative")


def get_count_column(target: str) -> str:
    """Return the name of the respondent count column: willingness_n, or willingness_n@F20-34 for a segment."""
    question, separator, segment = target.partition("@")
    return f"{question}_n{separator}{segment}"


def get_scale_column(target: str) -> str:
    """Return the name of the column that records the scale of a mean score, which all its segments share."""
    return f"{get_question_name(target)}_scale"


def get_question_name(target: str) -> str:
    """Return `target` without its segment."""
    return target.partition("@")[0]


def read_scale_names(table: Sheet, target: str) -> list[str]:
    """Return the scales that `--mean` recorded for `target`, or none if its scale column holds anything else."""
    column = get_scale_column(target)
    names = sorted(set(table.get_raw_strings(column)) - {""}) if table.has_unique_column(column) else []
    return names if all(map(_RECORDED_SCALE.fullmatch, names)) else []

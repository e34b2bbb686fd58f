"""A table's header, which may take several rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Row = list[str]


@dataclass(frozen=True)
class Header:
    """The names and descriptions of a table's columns.

    Attributes:
        names: The header of each column, or "" if it has none.
        labels: By column index, a second name for the column, such as the text of its question.
        rows: The rows as saved, if the header has several.
        question_groups: For each question that spans columns, the option or matrix row by column index.
    """

    names: Row
    labels: Mapping[int, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    question_groups: list[tuple[str, dict[int, str]]] = field(default_factory=list)


def count_non_empty_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)

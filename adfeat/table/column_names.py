"""Mapping a table's headers to unique column names."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice

from adfeat.errors import TableError, format_suggestion
from adfeat.table.error_values import ERROR_VALUES
from adfeat.table.header import Header
from adfeat.table.options import ReadOptions
from adfeat.table.text import normalize_column_mapping, normalize_column_name

WILDCARD = "*"
_MAX_HEADER_LIST_CHARACTERS = 300


@dataclass(frozen=True)
class ColumnNames:
    """The names of the columns that have a header. See `Sheet` for the last three attributes."""

    indices: Mapping[str, int]
    aliases: Mapping[str, str]
    repeated_names: Mapping[str, str]
    repeated_name_errors: Mapping[str, str]


class HeaderResolver:
    """Maps headers to column names, and validates a header. A key column may contain `WILDCARD`."""

    def __init__(self, key_columns: Sequence[str], explicit_options: ReadOptions, saved_options: ReadOptions) -> None:
        self.key_columns = key_columns
        self._key_pattern = re.compile("|".join(".+".join(map(re.escape, key.split(WILDCARD))) for key in key_columns))
        self._explicit_mapping = explicit_options.columns
        self._mapping = normalize_column_mapping({**saved_options.columns, **explicit_options.columns})

    def has_key_column(self, header: Header) -> bool:
        return any(map(self._key_pattern.fullmatch, self._get_names(header)))

    def check_required_columns(self, table_name: str, header: Header) -> None:
        """Raise unless `header` contains a key column and every explicitly mapped column."""
        non_empty_headers = [name for name in header.names if name]
        if not self.has_key_column(header):
            header_list = ", ".join(non_empty_headers)[:_MAX_HEADER_LIST_CHARACTERS]
            raise TableError(
                f"{table_name} has no column {' or '.join(self.key_columns)}; its headers are: {header_list}. "
                f"Rename one, or map it with --column 'HEADER={self.key_columns[0]}'."
            )
        names = set(self._get_names(header))
        for mapped_header, name in self._explicit_mapping.items():
            if normalize_column_name(name) not in names:
                suggestion = format_suggestion(mapped_header, non_empty_headers)
                raise TableError(f'--column: {table_name} has no header "{mapped_header}". {suggestion}')

    def assign_names(self, header_location: str, header: Header) -> ColumnNames:
        """Name the columns. Those that repeat a name are numbered, as "q7#1" and "q7#2"."""
        names = self._get_names(header)
        indices_by_name = defaultdict(list)
        for index, name in enumerate(names):
            indices_by_name[name].append(index)
        repeated_names = {}
        errors = {}
        for name, indices in indices_by_name.items():
            if not name or len(indices) == 1:
                continue
            errors[name] = (
                f'{header_location}: columns {indices[0] + 1} and {indices[1] + 1} are both "{name}". Rename one.'
            )
            numbered_names = (f"{name}#{number}" for number in count(1))
            unused_names = (candidate for candidate in numbered_names if candidate not in indices_by_name)
            for index, unique_name in zip(indices, islice(unused_names, len(indices))):
                names[index] = unique_name
                repeated_names[unique_name] = name
        column_indices = {name: index for index, name in enumerate(names) if name}
        return ColumnNames(column_indices, _get_aliases(header, names), repeated_names, errors)

    def _get_names(self, header: Header) -> list[str]:
        """`--column` may name a column by its header or by its label."""
        names = ["" if name in ERROR_VALUES else normalize_column_name(name) for name in header.names]
        mapped_names = [self._mapping.get(name, name) for name in names]
        for index, label in header.labels.items():
            if (alias := normalize_column_name(label)) in self._mapping and alias not in names:
                mapped_names[index] = self._mapping[alias]
        return mapped_names


def _get_aliases(header: Header, names: Sequence[str]) -> dict[str, str]:
    """Return the column name for each label that only one column has."""
    labels = {index: normalize_column_name(label) for index, label in header.labels.items() if label and names[index]}
    label_counts = Counter(labels.values())
    return {label: names[index] for index, label in labels.items() if label_counts[label] == 1}

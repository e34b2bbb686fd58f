"""A user table: named columns of text, parsed as numbers, dates or categories on request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_suggestion
from adfeat.table.dataframe_reader import format_index_label
from adfeat.table.date_parser import parse_date, parse_year
from adfeat.table.error_values import ERROR_VALUES, FORMULA_ERRORS, describe_formula_error
from adfeat.table.number_parser import (
    find_ambiguous_separator,
    infer_decimal_separator,
    is_number_or_blank,
    parse_number,
)
from adfeat.table.options import DATE_ORDERS, UNCONFIRMED_DECIMAL, ReadOptions
from adfeat.table.text import normalize_column_mapping, normalize_column_name, normalize_text
from adfeat.table.values import is_blank, normalize_category

TEXT_COLUMNS = ("id", "video", "text", "narration")  # never numeric, even if they contain only digits
_MAX_REPORTED_ERRORS = 50
_MAX_QUOTED_CHARACTERS = 60
_SEPARATOR_SAMPLE_ROWS = 500
# The pairs (separator in a number such as 1,250, delimiter) for which the delimiter implies no decimal separator.
_AMBIGUOUS_SEPARATOR_DELIMITER_PAIRS = {(",", "\t"), (",", "|"), (".", ";")}


@dataclass
class ValidationState:
    has_passed: bool = False  # whether `Sheet.raise_if_invalid` has returned


@dataclass(frozen=True)
class Sheet:
    """A table of text. Parsing collects `validation_errors`, so that `raise_if_invalid` reports them together.

    Attributes:
        name: The name of the table in messages.
        path: None for a table that is not a file.
        cells: Strings without surrounding whitespace, under normalized column names. The index is unique: it holds
            the row numbers in the file, or the positions in `source_index`.
        headers: The original header of each column name.
        delimiter: None for a workbook.
        options: The explicit options, with saved options as defaults.
        validation_errors: One message per invalid cell or row. Tables derived from this one share the list.
        explicit_decimal_separator: The separator specified for this table; `options.decimal` may be a saved value.
        source_index: The index of the DataFrame that was read, or None for a file.
        float_columns: The columns formatted from a DataFrame's floats, whose decimal separator is known to be ".".
        validation_state: Shared like `validation_errors`.
        unfiltered_cells: The cells before any rows were selected. They decide a column's number and date format.
        aliases: The column name for each normalized label, such as the text of a Qualtrics question.
        repeated_names: For each column that shares its name, such as "q7#2", that name.
        repeated_name_errors: The message to raise when a shared name is used.
        value_labels: For each column of an SPSS file, the label of each code in its cells.
        nominal_columns: The columns whose codes only stand for their value labels.
    """

    name: str
    path: Path | None
    cells: pd.DataFrame
    headers: Mapping[str, str]
    delimiter: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    validation_errors: list[str] = field(default_factory=list)
    explicit_decimal_separator: str | None = None
    source_index: pd.Index | None = None
    float_columns: frozenset[str] = frozenset()
    validation_state: ValidationState = field(default_factory=ValidationState)
    unfiltered_cells: pd.DataFrame | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    repeated_names: Mapping[str, str] = field(default_factory=dict)
    repeated_name_errors: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    nominal_columns: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, header: str) -> bool:
        name = self._resolve_column_name(header)
        return name in self.cells or name in self.repeated_name_errors

    @property
    def column_names(self) -> list[str]:
        """The names that a user can refer to. A repeated name occurs once."""
        return list(dict.fromkeys(self.repeated_names.get(name, name) for name in self.cells.columns))

    def has_unique_column(self, header: str) -> bool:
        return self._resolve_column_name(header) in self.cells

    def require_column(self, header: str, role: str = "column") -> str:
        """Return the column name for `header`. Raise if it is repeated, or if the table has no such `role`."""
        name = self._resolve_column_name(header)
        if name in self.repeated_name_errors:
            raise TableError(self.repeated_name_errors[name])
        if name not in self.cells:
            suggestion = format_suggestion(normalize_text(header), self.column_names)
            raise TableError(f'{self.name} has no {role} "{header}". {suggestion}')
        return name

    def get_header(self, name: str) -> str:
        """Return the column's original header, or its name if `options.columns` renamed the column."""
        original_header = self.headers.get(name, name)
        name = self.repeated_names.get(name, name)
        return original_header if normalize_column_name(original_header) == name else name

    def take(self, rows: np.ndarray) -> Self:
        """Return the subset selected by `rows`, a mask or row indices."""
        unfiltered_cells = self.cells if self.unfiltered_cells is None else self.unfiltered_cells
        return replace(self, cells=self.cells.iloc[rows], unfiltered_cells=unfiltered_cells)

    def get_strings(self, header: str) -> np.ndarray:
        """Return the cells of a column, with "" for an error value. Each formula error is a validation error."""
        self.validate_formula_results(header)
        cells = self.get_raw_strings(header)
        error_rows = self._error_rows_by_column[self._resolve_column_name(header)]
        if len(error_rows):
            cells = cells.copy()
            cells[error_rows] = ""
        return cells

    def get_labels(self, header: str) -> np.ndarray:
        """Return `get_strings`, with each code that has a value label replaced by that label."""
        labels = self.value_labels.get(self._resolve_column_name(header))
        return (
            self.map_unique_values(header, lambda cell: labels.get(cell, cell)) if labels else self.get_strings(header)
        )

    def validate_formula_results(self, header: str) -> None:
        """Record the column's formula errors, once. They are raised at once if the table has already been validated."""
        name = self._resolve_column_name(header)
        if name in self._error_rows_by_column:
            return
        cells = self.get_raw_strings(header)
        error_rows = np.flatnonzero(pd.Series(cells, dtype=object).isin(ERROR_VALUES))
        formula_error_rows = [row_index for row_index in error_rows.tolist() if cells[row_index] in FORMULA_ERRORS]
        for row_index in formula_error_rows:
            location = self._format_cell_location(header, row_index)
            self.validation_errors.append(f"{location}: {describe_formula_error(cells[row_index])}.")
        if formula_error_rows and self.validation_state.has_passed:
            self.raise_if_invalid()
        self._error_rows_by_column[name] = error_rows

    def clear_cells(self, header: str, row_mask: np.ndarray) -> Self:
        """Return a table in which the column's cells are empty where `row_mask` is set."""
        if not row_mask.any():
            return self
        name = self._resolve_column_name(header)
        return replace(self, cells=self.cells.assign(**{name: self.cells[name].mask(row_mask, "")}))

    def get_raw_strings(self, header: str) -> np.ndarray:
        """Return the cells of a column with their error values, or empty strings if the column does not exist."""
        if header not in self:
            return np.full(len(self), "", object)
        return self.cells[self.require_column(header)].to_numpy(object)

    def parse_categories(self, header: str) -> np.ndarray:
        labels = self.value_labels.get(self._resolve_column_name(header), {})
        return self.map_unique_values(header, lambda cell: normalize_category(labels.get(cell, cell)))

    def parse_numbers(self, header: str) -> np.ndarray:
        """Return float64 values, with NaN for blank and invalid cells."""
        decimal_separator = self._resolve_decimal_separator(header)
        parsed_values = self.map_unique_values(header, lambda cell: parse_number(cell, decimal_separator))
        self.add_cell_errors(header, np.equal(parsed_values, np.array(None)), "is not a number")
        numbers = parsed_values.astype(float)
        percent_mask = self.get_percent_mask(header)
        if percent_mask.any():
            self.add_cell_errors(header, ~percent_mask & (numbers > 1), "has no % sign, unlike the rest of its column")
        return numbers

    def get_blank_mask(self, header: str) -> np.ndarray:
        return self.map_unique_values(header, is_blank).astype(bool)

    def get_percent_mask(self, header: str) -> np.ndarray:
        return self.map_unique_values(header, lambda cell: cell.endswith(("%", "％"))).astype(bool)

    def get_numeric_fraction(self, header: str) -> float:
        """Return the fraction of the non-blank cells that are numbers, or 1 if all cells are blank."""
        if self._resolve_column_name(header) in self.nominal_columns:
            return 0.0
        number_mask = self.map_unique_values(header, is_number_or_blank)
        non_blank_mask = ~self.get_blank_mask(header)
        return float(number_mask[non_blank_mask].mean()) if non_blank_mask.any() else 1.0

    def has_only_years(self, header: str) -> bool:
        """Return whether the column has years such as 2015, and no more precise date."""
        has_year = False
        for cell in pd.unique(self._get_unfiltered_sheet(header).get_raw_strings(header)):
            if parse_year(cell):
                has_year = True
            elif any(parse_date(cell, order) for order in DATE_ORDERS):
                return False
        return has_year

    def parse_dates(self, header: str, use_year_end: bool = False) -> np.ndarray:
        """Return datetime64[D] values, with NaT for blank and invalid cells. One date order applies to the column.

        A column of years gives the first day of each, or the last if `use_year_end`.
        """
        if not self.has_only_years(header):
            return self._parse_days(header)
        month_and_day = (12, 31) if use_year_end else (1, 1)
        dates = self.map_unique_values(header, lambda cell: (year := parse_year(cell)) and date(year, *month_and_day))
        dates = dates.astype("datetime64[D]")
        self.add_cell_errors(header, np.isnat(dates) & ~self.get_blank_mask(header), "is not a year")
        return dates

    def _parse_days(self, header: str) -> np.ndarray:
        dates_by_order = {order: self._parse_dates_with_order(header, order) for order in DATE_ORDERS}
        evidence = self._get_unfiltered_sheet(header)
        valid_counts = {}
        for order, dates in dates_by_order.items():
            evidence_dates = dates if evidence is self else evidence._parse_dates_with_order(header, order)
            valid_counts[order] = np.count_nonzero(~np.isnat(evidence_dates))
        best_orders = [order for order, count in valid_counts.items() if count == max(valid_counts.values())]
        if self.options.date_order in best_orders:
            best_orders = [self.options.date_order]
        dates, *alternatives = [dates_by_order[order] for order in best_orders]
        self.add_cell_errors(header, np.isnat(dates) & ~self.get_blank_mask(header), "is not a date")
        ambiguous_mask = np.any([(alternative != dates) & ~np.isnat(dates) for alternative in alternatives], axis=0)
        self.add_cell_errors(
            header,
            np.flatnonzero(ambiguous_mask)[:1],
            "has an ambiguous order of day, month and year. Specify it with --date-order dmy, mdy or ymd",
        )
        return dates

    def add_cell_errors(self, header: str, rows: np.ndarray | Sequence[int], message: str) -> None:
        """Record an error for `rows`, a mask or row indices. `message` follows the quoted cell."""
        if len(rows) == 0:
            return
        cells = self.get_raw_strings(header)
        for row_index in np.arange(len(self))[np.asarray(rows)]:
            cell = cells[row_index]
            quoted_message = f'"{cell[:_MAX_QUOTED_CHARACTERS]}" {message}'
            description = describe_formula_error(cell) if cell in FORMULA_ERRORS else quoted_message
            self.validation_errors.append(f"{self._format_cell_location(header, row_index)}: {description}.")

    def format_row_label(self, row_index: int) -> str:
        """Return the row's number in the file, or its index label in the DataFrame."""
        label = self.cells.index[row_index]
        return str(label) if self.source_index is None else format_index_label(self.source_index, label)

    def format_location(self, row_index: int) -> str:
        return f"{self.name}, row {self.format_row_label(row_index)}"

    def raise_if_invalid(self) -> None:
        messages = list(dict.fromkeys(self.validation_errors))
        if not messages:
            self.validation_state.has_passed = True
            return
        lines = messages[:_MAX_REPORTED_ERRORS]
        if len(messages) > len(lines):
            lines.append(f"… and {len(messages) - len(lines):,} more.")
        raise TableError("\n".join(lines))

    def get_cell_header(self, header: str, row_index: int) -> str:
        """Return the header above a cell in the user's table."""
        return self.headers.get(self._resolve_column_name(header), header)

    def _format_cell_location(self, header: str, row_index: int) -> str:
        return f'{self.format_location(row_index)}, column "{self.get_cell_header(header, row_index)}"'

    @cached_property
    def _error_rows_by_column(self) -> dict[str, np.ndarray]:
        """The row indices of the error values in each column that has been read."""
        return {}

    def _get_unfiltered_sheet(self, header: str) -> "Sheet":
        """Return a sheet that has all rows of the column. Its validation errors are discarded."""
        if self.unfiltered_cells is None or self._resolve_column_name(header) not in self.unfiltered_cells:
            return self
        return Sheet(self.name, self.path, self.unfiltered_cells, self.headers, self.delimiter, self.options)

    def _resolve_column_name(self, header: str) -> str:
        """Accept a column name, a header that `options.columns` maps to it, or an alias."""
        name = normalize_column_name(header)
        if name in self.cells or name in self.repeated_name_errors:
            return name
        return normalize_column_mapping(self.options.columns).get(name) or self.aliases.get(name, name)

    def map_unique_values(self, header: str, function: Callable[[str], Any]) -> np.ndarray:
        """Return `function` of each cell as an object array, calling it once per unique value."""
        codes, unique_cells = pd.factorize(self.get_strings(header))
        return np.array([function(cell) for cell in unique_cells], object)[codes]

    def _parse_dates_with_order(self, header: str, date_order: str) -> np.ndarray:
        return self.map_unique_values(header, lambda cell: parse_date(cell, date_order)).astype("datetime64[D]")

    def _resolve_decimal_separator(self, header: str) -> str:
        """In order of precedence: the column, the explicit option, other columns, the saved option, the delimiter."""
        if self._resolve_column_name(header) in self.float_columns:
            return "."
        unique_cells = pd.unique(self._get_unfiltered_sheet(header).get_strings(header))
        if separator := infer_decimal_separator(unique_cells) or self.explicit_decimal_separator:
            return separator
        ambiguous_cells = [cell for cell in unique_cells if not cell.isdigit() and find_ambiguous_separator(cell)]
        if not ambiguous_cells:
            return "."
        has_integers = any(cell.isdigit() for cell in unique_cells)
        if separator := self._infer_separator_from_context(ambiguous_cells, has_integers):
            return separator
        self.add_cell_errors(
            header,
            np.flatnonzero(pd.Series(self.get_strings(header), dtype=object).isin(ambiguous_cells))[:1],
            'has a thousands or a decimal separator. Specify the decimal separator with --decimal "." or --decimal ","',
        )
        return "."

    def _infer_separator_from_context(self, ambiguous_cells: list[str], has_integers: bool) -> str | None:
        """Return the decimal separator for cells such as 1,250, or None if the evidence is absent or conflicting."""
        cell_separator = find_ambiguous_separator(ambiguous_cells[0])
        candidates = set(self._table_decimal_separators)
        # A column that contains 850 would not pad 1,25 to 1,250, so the comma is a thousands separator.
        # This does not apply to a point in a comma-delimited file, where decimal points are the norm.
        has_trailing_zero = any(cell.endswith("0") for cell in ambiguous_cells)
        if has_integers and has_trailing_zero and (cell_separator, self.delimiter) != (".", ","):
            candidates.add("." if cell_separator == "," else ",")
        if (cell_separator, self.delimiter) == (".", ",") and candidates:  # its decimal points may still be the norm
            candidates.add(".")
        if candidates:
            return candidates.pop() if len(candidates) == 1 else None
        if self.options.decimal:
            return None if self.options.decimal == UNCONFIRMED_DECIMAL else self.options.decimal
        if (cell_separator, self.delimiter) in _AMBIGUOUS_SEPARATOR_DELIMITER_PAIRS:
            return None
        return "," if self.delimiter == ";" else "."  # Excel delimits with ";" in locales with a decimal comma.

    @cached_property
    def _table_decimal_separators(self) -> set[str]:
        """The decimal separators that the table's numeric columns require."""
        if self.delimiter is None:  # A workbook's numeric cells are no evidence for the format of its text cells.
            return set()
        cells = self.cells if self.unfiltered_cells is None else self.unfiltered_cells
        sample = cells.head(_SEPARATOR_SAMPLE_ROWS).drop(columns=list(TEXT_COLUMNS), errors="ignore")
        separators = set()
        for name in sample:
            unique_cells = set(sample[name]) - ERROR_VALUES
            if all(map(is_number_or_blank, unique_cells)) and (separator := infer_decimal_separator(unique_cells)):
                separators.add(separator)
        return separators

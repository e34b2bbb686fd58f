"""The single entry point for user tables: from a file or a DataFrame to a `Sheet`."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adfeat.errors import TableError
from adfeat.file_types import SPSS_SUFFIXES
from adfeat.table.checkboxes import add_checkbox_columns
from adfeat.table.column_names import HeaderResolver
from adfeat.table.dataframe_reader import DATAFRAME_NAME, TextColumn, format_columns
from adfeat.table.error_values import ERROR_VALUES
from adfeat.table.header import Header
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.raw_reader import MAX_TEXT_FILE_BYTES, RawTable, check_file_size, read_raw_table
from adfeat.table.sheet import Sheet
from adfeat.table.spss import read_spss_variables
from adfeat.table.survey_headers import MAX_HEADER_ROWS, parse_survey_header
from adfeat.table.totals import drop_totals_rows

_BLANK_OR_ERROR_VALUES = ERROR_VALUES | {""}
_MARKDOWN_FENCES = ("```", "````", "~~~")
_CHUNK_ROWS = 20_000
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@]")  # as written by `write_table`


def read_sheet(
    source: TableSource,
    keys: Sequence[str],
    options: ReadOptions | None = None,
    saved_options: ReadOptions | None = None,
) -> Sheet:
    """Read a table, omitting any title, empty rows, repeated headers and rows of totals.

    Args:
        source: The path of a CSV, TSV, Excel or SPSS file, or a DataFrame, which is not modified.
        keys: Column names, of which the header must contain at least one. They identify a totals row.
            A "*" matches any text.
        options: The options specified for this table.
        saved_options: Defaults for `options`, which evidence in this table overrides.
    """
    explicit_options = options or ReadOptions()
    saved_options = saved_options or ReadOptions()
    resolver = HeaderResolver(keys, explicit_options, saved_options)
    if isinstance(source, pd.DataFrame):
        sheet = _read_dataframe(source, resolver)
    elif isinstance(source, (str, os.PathLike)):
        sheet = _read_file(Path(source), resolver, explicit_options, saved_options)
    else:
        raise TableError(f"a table must be a path or a pandas DataFrame, but got {type(source)}.")
    cells = drop_totals_rows(_drop_error_only_rows(sheet.cells, keys), keys)
    if cells.empty:
        raise TableError(f"{sheet.name} has a header but no rows.")
    options = _merge_options(explicit_options, saved_options)
    return replace(sheet, cells=cells, options=options, explicit_decimal_separator=explicit_options.decimal)


def _merge_options(explicit_options: ReadOptions, saved_options: ReadOptions) -> ReadOptions:
    fields: dict[str, Any] = {
        name: value or getattr(saved_options, name) for name, value in vars(explicit_options).items()
    }
    fields["columns"] = {**saved_options.columns, **explicit_options.columns}
    return ReadOptions(**fields)


def _read_dataframe(frame: pd.DataFrame, resolver: HeaderResolver) -> Sheet:
    columns = format_columns(frame)
    headers = [column.header for column in columns]
    leading_rows = map(list, zip(*(column.cells[:MAX_HEADER_ROWS] for column in columns)))
    header = parse_survey_header([headers, *leading_rows]) or Header(headers)
    sheet, _ = _build_column_sheet(DATAFRAME_NAME, header, columns, resolver)
    return replace(sheet, source_index=frame.index)


def _read_spss_file(path: Path, resolver: HeaderResolver, encoding: str | None) -> Sheet:
    check_file_size(path, MAX_TEXT_FILE_BYTES)
    variables = read_spss_variables(path, encoding)
    columns = [variable.column for variable in variables]
    labels = dict(enumerate(variable.label for variable in variables))
    header = Header([column.header for column in columns], labels)
    sheet, column_indices = _build_column_sheet(str(path), header, columns, resolver)
    return replace(
        sheet,
        path=path,
        cells=sheet.cells.set_axis(sheet.cells.index + 1),  # SPSS numbers cases from 1.
        value_labels={name: variables[index].value_labels for name, index in column_indices.items()},
        nominal_columns=frozenset(name for name, index in column_indices.items() if variables[index].is_nominal),
    )


def _build_column_sheet(
    table_name: str, header: Header, columns: Sequence[TextColumn], resolver: HeaderResolver
) -> tuple[Sheet, Mapping[str, int]]:
    """Return a sheet indexed by row position, and the index of each of its columns."""
    cells = pd.DataFrame({index: column.cells for index, column in enumerate(columns)}, dtype=object)
    empty_mask = np.ones(len(cells), bool)
    for column in columns:
        empty_mask[empty_mask] = column.cells[empty_mask] == ""
    sheet, column_indices = _build_sheet(table_name, table_name, header, cells[~empty_mask], resolver)
    float_indices = {index for index, column in enumerate(columns) if column.has_fractions}
    float_columns = frozenset(name for name, index in column_indices.items() if index in float_indices)
    # Numbers stored as text are parsed as in a CSV file.
    return replace(sheet, delimiter=",", float_columns=float_columns), column_indices


def _read_file(
    path: Path, resolver: HeaderResolver, explicit_options: ReadOptions, saved_options: ReadOptions
) -> Sheet:
    if not path.is_file():
        raise TableError(f"{path}: no such file.")
    if path.suffix.lower() in SPSS_SUFFIXES:
        return _read_spss_file(path, resolver, explicit_options.encoding or saved_options.encoding)
    raw_table = read_raw_table(path, resolver.has_key_column, explicit_options, saved_options)
    clean_cell: Callable[[str], str] = _clean_delimited_cell if raw_table.delimiter else str.strip
    header = replace(raw_table.header, names=list(map(clean_cell, raw_table.header.names)))
    if not resolver.has_key_column(header):
        next(raw_table.rows, None)  # Raises any parse error that hid the header, which is the more useful message.
        resolver.check_required_columns(str(path), header)
    validation_errors: list[str] = []
    cells = pd.concat(list(_read_chunks(path, raw_table, clean_cell, validation_errors)))
    header_location = f"{path}, row {raw_table.header_row_number}"
    sheet, _ = _build_sheet(str(path), header_location, header, _drop_closing_fence(path, cells), resolver)
    return replace(sheet, path=path, delimiter=raw_table.delimiter, validation_errors=validation_errors)


def _build_sheet(
    table_name: str, header_location: str, header: Header, cells: pd.DataFrame, resolver: HeaderResolver
) -> tuple[Sheet, Mapping[str, int]]:
    """Name the columns of `cells`, which are numbered from 0. Return the sheet, and the index of each column."""
    header, cells = add_checkbox_columns(header, _drop_header_rows(cells, header))
    resolver.check_required_columns(table_name, header)
    names = resolver.assign_names(header_location, header)
    sheet = Sheet(
        name=table_name,
        path=None,
        cells=cells[list(names.indices.values())].set_axis(list(names.indices), axis=1),
        headers={name: header.names[index] for name, index in names.indices.items()},
        aliases=names.aliases,
        repeated_names=names.repeated_names,
        repeated_name_errors=names.repeated_name_errors,
    )
    return sheet, names.indices


def _clean_delimited_cell(cell: str) -> str:
    """Remove surrounding whitespace, and the apostrophe that escapes a formula."""
    text = cell.strip()
    return text[1:] if text[:1] == "'" and _ESCAPED_FORMULA.match(text) else text


def _read_chunks(
    path: Path, raw_table: RawTable, clean_cell: Callable[[str], str], validation_errors: list[str]
) -> Iterator[pd.DataFrame]:
    """Yield the non-empty rows in chunks, indexed by row number.

    Equal cells in a chunk share one string object, which limits the memory use of millions of survey answers.
    """
    column_count = len(raw_table.header.names)
    first_row_number = raw_table.first_row_number
    # `pd.concat` needs at least one frame, even if there are no rows.
    yield pd.DataFrame(columns=range(column_count), index=pd.RangeIndex(0), dtype=object)
    while rows := list(islice(raw_table.rows, _CHUNK_ROWS)):
        for row_index, row in enumerate(rows):
            if len(row) == column_count:
                continue
            if any(cell.strip() for cell in row[column_count:]):
                validation_errors.append(
                    f"{path}, row {first_row_number + row_index}: {len(row)} cells under {column_count} headers. "
                    f'Enclose a cell that contains "{raw_table.delimiter}" in quotation marks.'
                )
            rows[row_index] = row[:column_count] + [""] * (column_count - len(row))
        codes, unique_cells = pd.factorize(np.array(rows, object).ravel())
        codes = codes.reshape(-1, column_count)
        cleaned_cells = np.array(list(map(clean_cell, unique_cells)), object)
        non_empty_indices = np.flatnonzero(cleaned_cells.astype(bool)[codes].any(axis=1))
        yield pd.DataFrame(
            cleaned_cells[codes[non_empty_indices]], index=first_row_number + non_empty_indices, dtype=object
        )
        first_row_number += len(rows)


def _drop_closing_fence(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """Remove the Markdown fence that ends a table copied from a document. An opening fence is skipped as a title."""
    candidates = cells[cells[0].isin(_MARKDOWN_FENCES)]
    fence_row_numbers = candidates.index[(candidates.iloc[:, 1:] == "").all(axis=1)]
    if fence_row_numbers.empty:
        return cells
    if fence_row_numbers[0] != cells.index[-1]:
        raise TableError(
            f"{path}, row {fence_row_numbers[0]}: a Markdown fence ends the table, but more rows follow. "
            "Delete the fence and any text that is not part of the table."
        )
    return cells.iloc[:-1]


def _drop_error_only_rows(cells: pd.DataFrame, key_columns: Sequence[str]) -> pd.DataFrame:
    """Remove rows that have no key and only error values, which formulas filled down past the last row leave."""
    keyless_mask = np.full(len(cells), not cells.columns.intersection(key_columns).empty)
    for name in cells.columns.intersection(key_columns):
        keyless_mask &= cells[name].to_numpy() == ""
    if not keyless_mask.any():
        return cells
    keyless_rows = cells[keyless_mask]
    is_error_only = keyless_rows.isin(_BLANK_OR_ERROR_VALUES).all(axis=1) & (keyless_rows != "").any(axis=1)
    return cells.drop(index=keyless_rows.index[is_error_only])


def _drop_header_rows(cells: pd.DataFrame, header: Header) -> pd.DataFrame:
    """Remove each row that repeats a row of `header`, as where several files were concatenated."""
    first_row, *other_rows = (dict(enumerate(row)) for row in header.rows or [header.names])
    named_cells = {index: cell for index, cell in first_row.items() if cell not in _BLANK_OR_ERROR_VALUES}
    header_mask = np.zeros(len(cells), bool)
    for row in filter(None, [named_cells, *other_rows]):
        row_mask = np.ones(len(cells), bool)
        for index, cell in row.items():
            row_mask[row_mask] = cells[index].to_numpy()[row_mask] == cell
        header_mask |= row_mask
    return cells[~header_mask]

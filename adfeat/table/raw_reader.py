"""Reading a CSV, TSV or Excel file as rows of text, and locating its header row."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from adfeat.errors import TableError, format_suggestion
from adfeat.file_types import WORKBOOK_SUFFIXES
from adfeat.table.error_values import ERROR_VALUES, GENERIC_ERROR, UNCALCULATED_FORMULA
from adfeat.table.header import Header, Row, count_non_empty_cells
from adfeat.table.ods import scan_ods_sheet
from adfeat.table.options import ReadOptions
from adfeat.table.script_detection import contains_japanese_word, is_western_text
from adfeat.table.survey_headers import MAX_HEADER_ROWS, parse_survey_header
from adfeat.table.text import normalize_text
from adfeat.table.workbook_xml import CellIndex
from adfeat.table.xlsx import find_uncalculated_cells

_BYTES_PER_MIB = 1 << 20
MAX_TEXT_FILE_BYTES = 2048 * _BYTES_PER_MIB
_MAX_WORKBOOK_BYTES = 256 * _BYTES_PER_MIB
_MAX_CELL_CHARACTERS = 1 << 20
_HEADER_SEARCH_ROWS = 50
_UNICODE_ENCODINGS = ["utf_8", "utf_16"]
# With unrestricted candidates, short Japanese text is detected as Korean.
_CANDIDATE_ENCODINGS = [*_UNICODE_ENCODINGS, "cp932", "cp1252"]
_DELIMITERS = ",;\t|"
_EXCEL_SIGNIFICANT_DIGITS = 15
_AMBIGUOUS_FLOAT = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")

HeaderPredicate = Callable[[Header], bool]


@dataclass(frozen=True)
class RawTable:
    header: Header
    header_row_number: int  # 1-based, as in a spreadsheet
    first_row_number: int  # of `rows`
    rows: Iterator[Row]  # the rows below the header; iterating may raise TableError
    delimiter: str | None  # None for a workbook


def read_raw_table(
    path: Path, is_header: HeaderPredicate, explicit_options: ReadOptions, saved_options: ReadOptions
) -> RawTable:
    """Try each sheet or delimiter, and return the table with the widest header, preferring those that `is_header`."""
    if path.suffix.lower() == ".xlsb":
        raise TableError(f"{path}: binary workbooks (.xlsb) are not supported. Save it again as xlsx or CSV.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        candidates = _read_workbook_candidates(path, is_header, explicit_options.sheet, saved_options.sheet)
    else:
        candidates = _read_delimited_candidates(path, is_header, explicit_options.encoding, saved_options.encoding)
    candidates = [table for table in candidates if is_header(table.header)] or candidates
    widest_table = max(candidates, key=lambda table: count_non_empty_cells(table.header.names), default=None)
    if widest_table is None or count_non_empty_cells(widest_table.header.names) == 0:
        raise TableError(f"{path} is empty.")
    return widest_table


def check_file_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise TableError(f"{path} is larger than {max_bytes // _BYTES_PER_MIB} MiB, the limit for this file format.")


def _split_at_header(rows: Iterable[Row], is_header: HeaderPredicate, delimiter: str | None) -> RawTable:
    remaining_rows = iter(rows)
    leading_rows = []
    deferred_error = None
    try:
        for row in islice(remaining_rows, _HEADER_SEARCH_ROWS):
            leading_rows.append(row)
    except TableError as error:
        # A wrong delimiter also causes quoting errors, so the error is raised only if this candidate is selected.
        deferred_error = error
    header, header_index, data_index = _find_header(leading_rows, is_header)

    def iterate_data_rows() -> Iterator[Row]:
        if deferred_error:
            raise deferred_error
        yield from chain(leading_rows[data_index:], remaining_rows)

    return RawTable(header, header_index + 1, data_index + 1, iterate_data_rows(), delimiter)


def _find_header(rows: list[Row], is_header: HeaderPredicate) -> tuple[Header, int, int]:
    """Return the header, the index of its first row, and the index of the first row below it."""
    header_index = _find_header_index(rows, is_header)
    plain_header = Header(rows[header_index] if rows else [])
    non_empty_indices = [index for index, row in enumerate(rows) if count_non_empty_cells(row)]
    for position, start_index in enumerate(non_empty_indices):
        if start_index > header_index:
            break
        indices = non_empty_indices[position : position + MAX_HEADER_ROWS]
        header = parse_survey_header([rows[index] for index in indices])
        if header and (is_header(header) or not is_header(plain_header)):
            return header, start_index, indices[len(header.rows) - 1] + 1
    return plain_header, header_index, header_index + 1


def _find_header_index(rows: list[Row], is_header: HeaderPredicate) -> int:
    """Return the first candidate with more than half the cell count of the widest.

    The first candidate may be a title, which has few cells. The widest may be a data row that contains "video".
    """
    candidate_indices = [index for index, row in enumerate(rows) if is_header(Header(row))] or range(len(rows))
    cell_counts = {index: count_non_empty_cells(rows[index]) for index in candidate_indices}
    max_cell_count = max(cell_counts.values(), default=0)
    return next((index for index, cell_count in cell_counts.items() if cell_count > max_cell_count / 2), 0)


def _read_delimited_candidates(
    path: Path, is_header: HeaderPredicate, encoding: str | None, saved_encoding: str | None
) -> list[RawTable]:
    check_file_size(path, MAX_TEXT_FILE_BYTES)
    content = path.read_bytes()
    if encoding is None:
        encoding = _detect_encoding(path, content, saved_encoding)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    return [
        _split_at_header(_parse_delimited_rows(path, content, encoding, delimiter), is_header, delimiter)
        for delimiter in _DELIMITERS
    ]


def _detect_encoding(path: Path, content: bytes, saved_encoding: str | None) -> str:
    encodings = [*_UNICODE_ENCODINGS, saved_encoding] if saved_encoding else _CANDIDATE_ENCODINGS
    matches = list(charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1.0))
    if not matches:
        raise TableError(f"{path} is not a text table in a known encoding. Specify its encoding with --encoding.")
    # UTF-8 takes precedence, because text in another encoding is almost never valid UTF-8.
    utf8_matches = [match for match in matches if "utf_8" in match.could_be_from_charset]
    western_matches = (match for match in matches if match.encoding == "cp1252" and is_western_text(str(match)))
    japanese_matches = (match for match in matches if match.encoding == "cp932" and contains_japanese_word(str(match)))
    return next(chain(utf8_matches, western_matches, japanese_matches, matches)).encoding


def _parse_delimited_rows(path: Path, content: bytes, encoding: str, delimiter: str) -> Iterator[Row]:
    row_number = 1
    try:
        stream = io.TextIOWrapper(io.BytesIO(content), encoding)
        lines = chain([stream.readline().lstrip("\ufeff")], stream)
        for row in csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True):
            yield row
            row_number += 1
    except (UnicodeError, LookupError) as error:
        raise TableError(f'{path} cannot be decoded as "{encoding}". Specify its encoding with --encoding.') from error
    except csv.Error as error:
        raise TableError(f"{path}, row {row_number}: a quotation mark is unpaired or misplaced ({error}).") from error


def _read_workbook_candidates(
    path: Path, is_header: HeaderPredicate, sheet_name: str | None, saved_sheet_name: str | None
) -> list[RawTable]:
    check_file_size(path, _MAX_WORKBOOK_BYTES)
    tables = {}
    try:
        workbook = CalamineWorkbook.from_path(str(path))
        for name in _select_sheet_names(path, workbook, sheet_name, saved_sheet_name):
            tables[name] = _split_at_header(_read_worksheet_rows(path, workbook, name), is_header, delimiter=None)
    except (CalamineError, BadZipFile, ParseError, KeyError) as error:
        raise TableError(f"{path} cannot be opened as a workbook ({error}). Save it again as xlsx or CSV.") from error
    matching_names = [name for name, table in tables.items() if is_header(table.header)]
    if len(matching_names) > 1:
        raise TableError(
            f"{path} has a table on several sheets ({', '.join(matching_names)}). Select one with --sheet."
        )
    return list(tables.values())


def _select_sheet_names(
    path: Path, workbook: CalamineWorkbook, sheet_name: str | None, saved_sheet_name: str | None
) -> list[str]:
    """Return the requested sheet, else the saved sheet if the workbook has it, else all visible sheets."""
    requested_name = sheet_name or saved_sheet_name
    if requested_name:
        names = [name for name in workbook.sheet_names if normalize_text(name) == normalize_text(requested_name)]
        if names:
            return names
    if sheet_name:
        raise TableError(f'{path} has no sheet "{sheet_name}". {format_suggestion(sheet_name, workbook.sheet_names)}')
    return [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]


def _read_worksheet_rows(path: Path, workbook: CalamineWorkbook, sheet_name: str) -> Iterator[Row]:
    """Return the rows as text. The value of a vertically merged cell is repeated in each of its rows."""
    suffix = path.suffix.lower()
    worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=suffix != ".ods")
    if suffix == ".ods":
        merged_ranges, uncalculated_cells = scan_ods_sheet(path, sheet_name)
    else:
        merged_ranges = worksheet.merged_cell_ranges
        # An xls file stores a value with every formula.
        uncalculated_cells = [] if suffix == ".xls" else find_uncalculated_cells(path, sheet_name)
    rows: list[list[Any]] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    _mark_uncalculated_cells(rows, uncalculated_cells)
    for (first_row_index, column_index), (last_row_index, _) in merged_ranges:
        for row in rows[first_row_index + 1 : last_row_index + 1]:
            if column_index < len(row):
                row[column_index] = rows[first_row_index][column_index]
    return (list(map(_format_workbook_value, row)) for row in rows)


def _mark_uncalculated_cells(rows: list[list[Any]], cell_indices: list[CellIndex]) -> None:
    """Add rows and columns where necessary, because calamine omits those after the last saved value."""
    if not cell_indices:
        return
    row_indices, column_indices = zip(*cell_indices)
    rows.extend([] for _ in range(len(rows), max(row_indices) + 1))
    column_count = max(len(rows[0]), max(column_indices) + 1)
    for row in rows:
        row.extend([""] * (column_count - len(row)))
    for row_index, column_index in cell_indices:
        rows[row_index][column_index] = UNCALCULATED_FORMULA


def _format_workbook_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        text = f"{value:.{_EXCEL_SIGNIFICANT_DIGITS}g}"  # 7.0 becomes "7".
        # The point in 1.234 could be parsed as a thousands separator; the point in 1.2340 cannot.
        return f"{text}0" if _AMBIGUOUS_FLOAT.fullmatch(text) else text
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, CellError):
        return value.value if value.value in ERROR_VALUES else GENERIC_ERROR
    return str(value)

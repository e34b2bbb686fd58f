"""The properties of an ods sheet that calamine does not report: merged cells, and formulas with no saved value."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from adfeat.table.workbook_xml import CellIndex, CellRange, read_row_chunks

_CONTENT_MEMBER = "content.xml"
_VERTICAL_MERGE = re.compile(rb'number-rows-spanned="(?!1")')
_FORMULA_WITHOUT_RESULT = re.compile(rb"<table:table-cell(?![^>]*value-type=)[^>]*:formula=[^>]*(?:/>|>\s*</)")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def scan_ods_sheet(path: Path, sheet_name: str) -> tuple[list[CellRange], list[CellIndex]]:
    """Return the vertically merged ranges, and the cells whose formula has no saved value."""
    merged_ranges: list[CellRange] = []
    uncalculated_cells: list[CellIndex] = []
    with ZipFile(path) as archive:
        if not any(map(_needs_parsing, read_row_chunks(archive, _CONTENT_MEMBER))):
            return merged_ranges, uncalculated_cells
        for rows, columns, cell in _iterate_cells(archive, sheet_name):
            if (row_span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                merged_ranges.extend(((rows[0], column), (rows[0] + row_span - 1, column)) for column in columns)
            # A formula that calculated an empty string has no value type either, but it has an empty paragraph.
            if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and len(cell) == 0:
                uncalculated_cells.extend(product(rows, columns))
    return merged_ranges, uncalculated_cells


def _needs_parsing(chunk: bytes) -> bool:
    return bool(_VERTICAL_MERGE.search(chunk) or (b":formula=" in chunk and _FORMULA_WITHOUT_RESULT.search(chunk)))


def _iterate_cells(archive: ZipFile, sheet_name: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield each cell element with the row and column indices that it is repeated over."""
    rows = range(0)
    for row in _iterate_rows(archive, sheet_name):
        rows = range(rows.stop, rows.stop + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
        columns = range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            yield rows, columns, cell


def _iterate_rows(archive: ZipFile, sheet_name: str) -> Iterator[ElementTree.Element]:
    is_selected_sheet = False
    with archive.open(_CONTENT_MEMBER) as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                is_selected_sheet = element.get(f"{_TABLE}name") == sheet_name
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_selected_sheet:
                    yield element
                element.clear()

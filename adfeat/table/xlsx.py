"""Locating xlsx formulas with no saved value, which calamine reads as an empty cell or as the placeholder 0."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from adfeat.errors import TableError
from adfeat.table.error_values import UNCALCULATED_FORMULA, describe_formula_error
from adfeat.table.workbook_xml import CellIndex, read_row_chunks

# An XML parser would take longer than reading the whole workbook, so the worksheets are searched as bytes.
_FORMULA_WITHOUT_RESULT = re.compile(
    rb"""<(?:\w+:)?c\b(?P<cell_attributes>[^>]*+)>\s*+
    <(?:\w+:)?f\b(?P<formula_attributes>[^>]*+)>(?:(?<=/>)|[^<]*+</[\w:]+>)\s*+
    (?:</|<(?:\w+:)?v\b[^>]*+>(?P<value>0?)\s*<)""",
    re.VERBOSE,
)
_XML_ATTRIBUTE = re.compile(r"""(\w+)=["']([^"']*)""")


def find_uncalculated_cells(path: Path, sheet_name: str) -> list[CellIndex]:
    """Return the cells of a sheet whose formula has no saved value."""
    with ZipFile(path) as archive:
        return list(_iterate_uncalculated_cells(archive, sheet_name))


def _iterate_uncalculated_cells(archive: ZipFile, sheet_name: str) -> Iterator[CellIndex]:
    workbook_member = _get_related_member(archive, "", "Type", "officeDocument")
    workbook = ElementTree.fromstring(archive.read(workbook_member))
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
    relationship_id = next(value for name, value in sheet.items() if name.endswith("}id"))
    sheet_member = _get_related_member(archive, workbook_member, "Id", relationship_id)
    # A program that cannot calculate sets this flag, and Excel and LibreOffice remove it.
    has_placeholders = any(flags.get("fullCalcOnLoad") in ("1", "true") for flags in workbook.iterfind("{*}calcPr"))

    for chunk in read_row_chunks(archive, sheet_member):
        if b"<f" not in chunk and b":f" not in chunk:
            continue
        for match in _FORMULA_WITHOUT_RESULT.finditer(chunk):
            if _is_uncalculated(match, has_placeholders):
                yield from _get_result_cells(match, f'{archive.filename}, sheet "{sheet_name}"')


def _get_related_member(archive: ZipFile, source_member: str, attribute: str, value: str) -> str:
    """Return the target of the relationship of `source_member` whose `attribute`, or its last segment, is `value`."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}  # Part names ignore case.
    directory, separator, name = source_member.replace("\\", "/").lower().rpartition("/")
    relationships = ElementTree.fromstring(archive.read(members[f"{directory}{separator}_rels/{name}.rels"]))
    targets = {item.get(attribute, "").rpartition("/")[2]: item.get("Target", "") for item in relationships}
    target = targets[value].lower()
    return members[target[1:] if target.startswith("/") else f"{directory}{separator}{target}"]


def _is_uncalculated(match: re.Match[bytes], has_placeholders: bool) -> bool:
    """Distinguish a missing result from a calculated 0 or empty string."""
    if match["value"] is None:
        return True
    if match["value"] == b"0":
        return has_placeholders
    return b'"str"' not in match["cell_attributes"]


def _get_result_cells(match: re.Match[bytes], sheet_location: str) -> Iterator[CellIndex]:
    """Return the formula's cell, or the whole range of an array formula."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    cell_attributes = dict(_XML_ATTRIBUTE.findall(match["cell_attributes"].decode()))
    formula_attributes = dict(_XML_ATTRIBUTE.findall(match["formula_attributes"].decode()))
    reference = formula_attributes.get("ref") if formula_attributes.get("t") == "array" else cell_attributes.get("r")
    if reference is None:
        raise TableError(f"{sheet_location}: {describe_formula_error(UNCALCULATED_FORMULA)}.")
    first_cell, _, last_cell = reference.partition(":")
    first_row, first_column = xl_cell_to_rowcol(first_cell)
    last_row, last_column = xl_cell_to_rowcol(last_cell or first_cell)
    return product(range(first_row, last_row + 1), range(first_column, last_column + 1))

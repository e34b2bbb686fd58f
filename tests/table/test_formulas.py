"""Error values, and formulas with no saved value."""

import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from openpyxl.worksheet.formula import ArrayFormula

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from tests.table.helpers import get_error_message, read_csv_text

CLEAN_ROW = {"id": "a", "video": "a.mp4", "text": "Hi", "category": "Food", "date": "2015-04-03", "grp": 5, "notes": 1}
ODS_CONTENT = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"
><office:body><office:spreadsheet><table:table table:name="Ads">
<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>{}
</table:table></office:spreadsheet></office:body></office:document-content>"""


def write_with_openpyxl(rows, path="ads.xlsx"):
    workbook = openpyxl.Workbook()
    worksheet = workbook.create_sheet("Ads")
    for row in rows:
        worksheet.append(list(row))
    workbook.save(path)
    return path


def write_with_xlsxwriter(rows, path="ads.xlsx"):
    with xlsxwriter.Workbook(path) as workbook:
        worksheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            worksheet.write_row(row_index, 0, row)
    return path


def write_csv(rows):
    pd.DataFrame(map(list, rows)).to_csv("ads.csv", header=False, index=False)
    return "ads.csv"


def write_ods(rows):
    """A cell is text, or the XML of a cell."""
    text_cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    row_elements = ["".join(cell if cell[0] == "<" else text_cell.format(cell) for cell in row) for row in rows]
    with ZipFile("ads.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = "".join(f"<table:table-row>{cells}</table:table-row>" for cells in row_elements)
        archive.writestr("content.xml", ODS_CONTENT.format(content))
    return "ads.ods"


def read_used_columns(path):
    table = read_ads(path)
    table.parse_categories("category")
    table.parse_dates("date")
    table.parse_numbers("grp")
    return table


@pytest.mark.parametrize("column", CLEAN_ROW)
@pytest.mark.parametrize(
    ("write_rows", "cell", "expected_message"),
    [
        (write_with_openpyxl, "#REF!", '"#REF!" is a spreadsheet error. Correct the formula'),
        (write_csv, "#NUM!", '"#NUM!" is a spreadsheet error'),
        (write_with_openpyxl, "=1+1", "the formula has no saved value. Open the workbook"),
        (write_with_xlsxwriter, "=1+1", "the formula has no saved value"),
    ],
)
def test_formula_error_is_reported_once_and_only_in_a_used_column(write_rows, cell, expected_message, column):
    path = write_rows([CLEAN_ROW.keys(), (CLEAN_ROW | {column: cell}).values()])
    table = read_used_columns(path)
    if column == "notes":
        table.raise_if_invalid()
    else:
        (message,) = get_error_message(table).splitlines()
        assert message.startswith(f'{path}, row 2, column "{column}": {expected_message}')


def test_formula_error_in_column_read_after_validation_raises():
    table = read_csv_text("id;campaign\na;#BEZUG!\nb;Spring\n")
    table.raise_if_invalid()
    assert table.take(np.array([1])).parse_categories("campaign").tolist() == ["spring"]
    with pytest.raises(TableError, match=re.escape('row 2, column "campaign": "#BEZUG!"')):
        table.parse_categories("campaign")


@pytest.mark.parametrize("write_rows", [write_with_openpyxl, write_csv])
def test_not_available_is_blank_in_any_column(write_rows):
    table = read_used_columns(write_rows([CLEAN_ROW.keys(), ["a", *["#N/A"] * 6]]))
    assert table.videos == table.get_normalized_text("text") == table.parse_categories("category").tolist() == [""]
    assert np.isnan(table.parse_numbers("grp")[0])
    assert table.validation_errors == []


def test_hashtag_is_text():
    assert read_csv_text("id,text\na,#WIN!\n").get_normalized_text("text") == ["#WIN!"]


def test_calculated_zero_and_empty_string_are_values():
    with xlsxwriter.Workbook("ads.xlsx") as workbook:
        workbook.calc_on_load = False  # as after Excel saves the workbook
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["id", "grp", "text"])
        worksheet.write_formula("A2", "=3+4", value=7)
        worksheet.write_formula("B2", "=1-1", value=0)
        worksheet.write_formula("C2", '=""', value=" ")
    with ZipFile("ads.xlsx") as source, ZipFile("saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<v> </v>", b"<v></v>"))
    table = read_ads("saved.xlsx")
    assert (table.ids, table.parse_numbers("grp")[0], table.get_strings("text")[0]) == (["7"], 0, "")
    assert table.validation_errors == []


def test_whole_range_of_uncalculated_array_formula_is_reported():
    path = write_with_openpyxl([["id", "notes", "grp"], ["a", ArrayFormula("B2:C2", "={1,2}")]], "ads.xlsm")
    assert 'row 2, column "grp": the formula has no saved value' in get_error_message(read_used_columns(path))


def test_formulas_below_the_last_ad_are_not_ads():
    table = read_ads(write_with_openpyxl([["id", "notes"], ["a", 1], [None, "=B2"], [None, "#NUM!"]]))
    assert table.ids == ["a"]
    assert table.validation_errors == []


def test_row_of_broken_references_is_reported():
    assert 'row 3, column "id": "#REF!"' in get_error_message(read_csv_text("id,grp\na,1\n#REF!,#REF!\n"))


def test_ods_formulas_and_merged_cells_are_read():
    merged_cell = '<table:table-cell table:number-rows-spanned="2" office:value-type="string" office:string-value="x"/>'
    path = write_ods(
        [
            ["id", "category", "grp"],
            ["a", merged_cell, '<table:table-cell table:formula="of:=1+1"/>'],
            [
                "b",
                "<table:covered-table-cell/>",
                '<table:table-cell table:formula="of:=T(1)"><text:p/></table:table-cell>',
            ],
        ]
    )
    table = read_used_columns(Path(path))
    assert table.parse_categories("category").tolist() == ["x", "x"]
    (message,) = get_error_message(table).splitlines()
    assert message.startswith('ads.ods, row 4, column "grp": the formula has no saved value')

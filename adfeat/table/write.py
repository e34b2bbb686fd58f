"""Writing result tables, so that a spreadsheet detects their encoding and never evaluates text as a formula."""

import io
import re
from pathlib import Path

import pandas as pd

from adfeat.errors import TableError
from adfeat.files import write_file

_FORMULA_PREFIX = re.compile(r"'*[=+\-@]")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` atomically, as xlsx or TSV if `path` has that suffix, and otherwise as CSV."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        content = _serialize_workbook(table, path)
    else:
        content = serialize_csv(table, "\t" if suffix == ".tsv" else ",")
    write_file(path, content)


def serialize_csv(table: pd.DataFrame, separator: str = ",") -> bytes:
    """Encode as UTF-8 with the byte order mark that Excel requires, with an apostrophe before formula-like text."""
    escaped_table = table.apply(_escape_column).rename(columns=_escape_formula)
    text = escaped_table.to_csv(index=False, sep=separator, float_format="%.15g")
    return text.encode("utf-8-sig", "backslashreplace")


def _escape_column(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.map(_escape_formula)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell.lstrip()) else cell


def _serialize_workbook(table: pd.DataFrame, path: Path) -> bytes:
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.freeze_panes(1, 1)
        for row_index, row in enumerate([table.columns, *table.itertuples(index=False)]):
            for column_index, cell in enumerate(row):
                if pd.isna(cell) or cell == "":
                    continue
                write_cell = worksheet.write_string if isinstance(cell, str) else worksheet.write_number
                error_code = write_cell(row_index, column_index, cell)
                if error_code:
                    raise TableError(
                        f"{path}: row {row_index + 1}, column {column_index + 1} exceeds Excel's size limits. "
                        "Write a .csv file instead."
                    )
    return buffer.getvalue()

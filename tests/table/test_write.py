"""Exporting and writing tables."""

from pathlib import Path

import openpyxl
import pandas as pd

from adfeat.table.write import write_table
from tests.table.helpers import read_csv_text


def test_text_is_never_written_as_formula():
    frame = pd.DataFrame({"id": ["=1+1", "@x", "-a"], "=sum": [-1.5, 2, 3]})
    write_table(frame, Path("out.csv"))
    assert Path("out.csv").read_bytes().decode().split() == ["\ufeffid,'=sum", "'=1+1,-1.5", "'@x,2", "'-a,3"]
    write_table(frame, Path("out.xlsx"))
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert cell.value == "=1+1"
    assert cell.data_type == "s"


def test_export_converts_numbers_and_preserves_codes():
    codes = {"id": "a", "series": "1.10", "order": "120210000000000123", "region": "NA", "part": "12E3", "zip": "0123"}
    table = read_csv_text(pd.DataFrame([codes | {"grp": "1,250.5"}]).to_csv(index=False))
    assert table.to_export_frame(Path()).iloc[0].to_dict() == codes | {"grp": 1250.5}

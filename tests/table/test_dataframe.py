"""Reading a DataFrame in place of a file."""

import datetime
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfeat.table.options import ReadOptions
from adfeat.table.read import read_sheet
from adfit.data.talents import read_talents
from tests.table.helpers import get_error_message, read_csv_text


def read_column(values, dtype=None, **options):
    """Return an ads table with `values` in the column "value"."""
    frame = pd.DataFrame({"id": range(len(values)), "value": pd.Series(values, dtype=dtype)})
    return read_ads(frame, ReadOptions(**options))


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64", "Float32", "object", "category", "Sparse[float]"])
@pytest.mark.parametrize("numbers", [[1.25, 1e-7], [1.234, 850], [-999.125, 1e22]])
def test_numbers_ignore_decimal_option(numbers, dtype):
    table = read_column(numbers, dtype, decimal=",")
    assert table.parse_numbers("value").tolist() == numbers
    assert table.validation_errors == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.float32(0.1), Decimal("1.250"), True, 1, "3"], ["0.1", "1.25", "True", "1", "3"]),
        ([np.nan, None, pd.NA, pd.NaT, np.datetime64("NaT", "D"), Decimal("NaN"), " "], [""] * 7),
        ([7.0, Decimal("120210000000000123.0")], ["7", "120210000000000123"]),
    ],
    ids=["mixed types", "missing values", "integers"],
)
def test_object_values_are_formatted_by_type(values, expected):
    assert read_column(values, object).get_strings("value").tolist() == expected


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([7.0, np.nan], "float64", ["7", ""]),
        ([0.1, np.nan], "float16", ["0.1", ""]),
        ([2**60 + 1, None], "Int64", [str(2**60 + 1), ""]),
        (pd.Categorical.from_codes([0, -1], [2**60 + 1]), None, [str(2**60 + 1), ""]),
        (pd.Series([0.1, np.nan], dtype="float32"), "category", ["0.1", ""]),
        ([True, None], "boolean", ["True", ""]),
        ([True, False], "bool", ["True", "False"]),
        ([" 007 ", None], "string", ["007", ""]),
        (["2015-04-03", None], "period[D]", ["2015-04-03", ""]),
    ],
)
def test_typed_column_is_formatted(values, dtype, expected):
    assert read_column(values, dtype).get_strings("value").tolist() == expected


def test_numbers_stored_as_text_use_decimal_option():
    assert read_column(["1,250"]).parse_numbers("value").tolist() == [1250]
    assert read_column(["1,250"], decimal=",").parse_numbers("value").tolist() == [1.25]


def test_text_does_not_change_numbers_in_same_column():
    table = read_column([312.125, "410,5", np.inf], object)
    assert table.parse_numbers("value")[0] == 312.125
    message = get_error_message(table)
    assert '"410,5" is not a number' in message
    assert '"inf" is not a number' in message


def test_replaced_float_column_is_parsed_as_text():
    table = read_column([1.25]).with_column("value", "0,5")
    assert table.parse_numbers("value").tolist() == [0.5]


def test_float_category_equals_category_in_file():
    expected = read_csv_text("id,value\na,1.125\nb,2\n").parse_categories("value")
    assert read_column([1.125, 2.0]).parse_categories("value").tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [None, "object", "category"])
@pytest.mark.parametrize(
    "value",
    [
        datetime.date(2015, 4, 3),
        np.datetime64("2015-04-03"),
        pd.Timestamp("2015-04-03 23:59:59.5"),
        pd.Timestamp("2015-04-03 00:30", tz="Asia/Tokyo"),
    ],
    ids=str,
)
def test_datetime_gives_local_date(value, dtype):
    table = read_column([value, pd.NaT], dtype, date_order="dmy")
    assert table.parse_dates("value").astype(str).tolist() == ["2015-04-03", "NaT"]
    assert table.validation_errors == []


def test_clip_paths_are_relative_to_working_directory_when_read(tmp_path, monkeypatch):
    table = read_ads(pd.DataFrame({"video": [Path("clips/a.mp4"), "b.mp4", tmp_path / "other/c.mp4"]}))
    monkeypatch.chdir(tmp_path.parent)
    assert table.ids[:2] == ["clips/a", "b"]
    assert table.paths == [str(tmp_path / name) for name in ("clips/a.mp4", "b.mp4", "other/c.mp4")]


def test_column_labels_are_converted_to_text_and_mapped():
    frame = pd.DataFrame([["a", 1, 2, 3]], columns=[0, 2015.0, " Cast Count", None])
    sheet = read_sheet(frame, ["id"], ReadOptions(columns={"0": "id"}))
    assert sheet.cells.to_dict("list") == {"id": ["a"], "2015": ["1"], "cast_count": ["2"]}
    assert sheet.name == "DataFrame"
    assert sheet.path is None


@pytest.mark.parametrize("drop", [True, False])
@pytest.mark.parametrize("index_columns", [["id"], ["id", "grp"]])
def test_named_index_is_a_column(index_columns, drop):
    frame = pd.DataFrame({"id": [7.0, 8.0], "grp": [1.234, 5]})
    table = read_ads(frame.set_index(index_columns, drop=drop))
    assert table.cells.to_dict("list") == {"id": ["7", "8"], "grp": ["1.234", "5"]}


@pytest.mark.parametrize(
    ("index", "first_label", "last_label"),
    [
        ([10, 20, 30], "10", "30"),
        (["x", "y", "x"], "x", "x"),
        (pd.MultiIndex.from_product([["x"], [1, 2, 3]]), "(x, 1)", "(x, 3)"),
    ],
)
def test_errors_locate_cells_by_index_label(index, first_label, last_label):
    table = read_ads(pd.DataFrame({"id": ["a", None, "a"], "GRP": [1, None, "many"]}, index=index))
    table.take(np.array([1])).parse_numbers("grp")
    assert get_error_message(table).splitlines() == [
        f'DataFrame, row {last_label}, column "id": "a" is also the id in row {first_label}. Ids must be unique.',
        f'DataFrame, row {last_label}, column "GRP": "many" is not a number.',
    ]


def test_editing_table_changes_one_row_and_not_the_dataframe():
    frame = pd.DataFrame({"id": ["a", "b"], "text": ["x", "y"]}, index=[0, 0], dtype=object)
    table = read_ads(frame)
    table.cells.loc[table.cells.index[0], "text"] = "edited"
    assert table.get_strings("text").tolist() == ["edited", "y"]
    assert frame.text.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["a", "a.mp4"], [None, None], ["id", "video"], ["Total", None]], ["a"]),
        ([["Total", None], ["video", None], ["Mean", "mean.mp4"]], ["Total", "video", "Mean"]),
    ],
)
def test_same_rows_are_dropped_as_in_file(rows, expected):
    frame = pd.DataFrame(rows, columns=["id", "video"])
    assert read_ads(frame).ids == read_csv_text(frame.to_csv(index=False)).ids == expected


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        (pd.DataFrame([["a", 1]], columns=[["id", "grp"], ["x", "y"]]), "MultiIndex columns"),
        (pd.DataFrame({"id": ["a", "b"], "cast": ["x", ["y"]]}, index=[5, 6]), 'row 6, column "cast": .* type list'),
        (pd.DataFrame({"id": ["a"], "vector": [np.zeros(2)]}), "type ndarray"),
        (pd.DataFrame({"id": [b"a"]}), "type bytes"),
        (pd.DataFrame(), "DataFrame is empty"),
        (pd.DataFrame(columns=["id"]), "DataFrame is empty"),
        (pd.DataFrame({"id": [None]}), "no rows"),
        (pd.DataFrame({"name": ["id", "a"]}), "DataFrame has no column id or video"),
        (pd.DataFrame([["a", 1, 2]], columns=["id", "text", "text"]), 'columns 2 and 3 are both "text"'),
        (pd.DataFrame({"id": ["a"]}, index=pd.Index(["b"], name="id")), 'both "id"'),
        ({"id": ["a"]}, "path or a pandas DataFrame, but got .*dict"),
        (pd.Series(["a"]), "but got .*Series"),
        (7, "but got .*int"),
        (None, "but got .*NoneType"),
    ],
)
def test_invalid_source_raises_table_error(source, expected_message):
    with pytest.raises(TableError, match=expected_message):
        read_ads(source)


def test_talents_are_read_from_dataframe_and_string_path():
    frame = pd.DataFrame({"name": "A B", "popularity": [1.125, 2], "date": pd.to_datetime(["2015-04-03", None])})
    frame.to_csv("talents.csv", index=False)
    expected = {"ab": [("", 2), ("2015-04-03", 1.125)]}
    assert read_talents(frame, ReadOptions(decimal=",")) == expected
    assert read_talents("talents.csv", ReadOptions()) == expected


def test_table_source_is_usable_without_importing_pandas():
    code = "import sys; from adfeat.table.options import TableSource; TableSource | None; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pandas", "numpy", "adfeat.table.raw_reader"}.isdisjoint(module_names)

"""Property tests of the reader and the writer. conftest.py seeds Hypothesis."""

import tempfile
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfeat.table.date_parser import parse_date
from adfeat.table.number_parser import parse_number
from adfeat.table.options import ReadOptions
from adfeat.table.write import write_table

TEXTS = st.text("=+-@'\",;\t\n aé1.%あ漢", max_size=12).map(str.strip)
DATES = st.dates(date(1970, 1, 1), date(2060, 1, 1))
THREE_DECIMAL_FLOATS = st.integers(-999_999, 999_999).map(lambda thousandths: thousandths / 1000)
FINITE_FLOATS = THREE_DECIMAL_FLOATS | st.floats(allow_nan=False, allow_infinity=False)
# Column name -> (values, dtype).
DATAFRAME_COLUMNS = {
    "float64": (FINITE_FLOATS, "float64"),
    "float32": (st.floats(-1e6, 1e6, width=32), "float32"),
    "nullable_float": (FINITE_FLOATS, "Float64"),
    "nullable_int": (st.integers(-(2**63), 2**63 - 1), "Int64"),
    "nullable_bool": (st.booleans(), "boolean"),
    "object": (st.integers(0, 9) | THREE_DECIMAL_FLOATS | st.booleans(), "object"),
    "formatted_number": (st.sampled_from(["1,250", "1.250", "850", "0,5", "41%", "n/a"]), "string"),
    "category": (st.sampled_from(["Food", " FOOD", "01", "NA"]), "category"),
    "date": (DATES, "datetime64[ns]"),
    "text": (st.text('",;\n aé1.あ', max_size=8), "object"),
}


@st.composite
def generate_dataframe(draw):
    row_count = draw(st.integers(1, 6))
    frame = pd.DataFrame({"id": np.arange(row_count, dtype=float)})
    for name, (values, dtype) in DATAFRAME_COLUMNS.items():
        frame[name] = pd.Series(draw(st.lists(st.none() | values, min_size=row_count, max_size=row_count)), dtype=dtype)
    frame.index = draw(st.lists(st.integers(0, 3), min_size=row_count, max_size=row_count))
    return frame


@given(generate_dataframe())
def test_dataframe_equals_same_table_saved_as_csv(frame):
    original_frame = frame.copy(deep=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "ads.csv")
        frame.astype({"id": int}).to_csv(path, index=False)
        expected = read_ads(path, ReadOptions(decimal="."))  # In a file, a cell "0,5" would make 1.001 ambiguous.
    table = read_ads(frame)
    assert table.ids == expected.ids
    assert table.get_normalized_text("text") == expected.get_normalized_text("text")
    np.testing.assert_array_equal(table.parse_categories("category"), expected.parse_categories("category"))
    np.testing.assert_array_equal(table.parse_dates("date"), expected.parse_dates("date"))
    for name in ("float64", "float32", "nullable_float", "nullable_int", "nullable_bool", "object"):
        np.testing.assert_array_equal(table.parse_numbers(name), expected.parse_numbers(name))
    assert table.validation_errors == []
    np.testing.assert_array_equal(table.get_strings("formatted_number"), expected.get_strings("formatted_number"))
    pd.testing.assert_frame_equal(frame, original_frame)


@given(st.lists(FINITE_FLOATS, min_size=1, max_size=5), st.sampled_from([None, ".", ","]))
def test_dataframe_floats_are_exact_with_any_decimal_option(numbers, decimal):
    frame = pd.DataFrame({"id": range(len(numbers)), "value": numbers, "decimal_comma": "0,5"})
    assert read_ads(frame, ReadOptions(decimal=decimal)).parse_numbers("value").tolist() == numbers


@given(
    st.lists(st.tuples(TEXTS, st.floats(-1e9, 1e9, allow_subnormal=False)), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "xlsx"]),
)
def test_written_table_round_trips(rows, suffix):
    frame = pd.DataFrame(rows, columns=["text", "value"]).assign(id=[f"-{index}" for index in range(len(rows))])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"out.{suffix}")
        write_table(frame, path)
        table = read_ads(path)
    assert table.ids == list(frame.id)
    assert list(table.get_strings("text")) == list(frame.text)
    assert list(table.parse_numbers("value")) == pytest.approx(list(frame.value), rel=1e-13)
    assert table.validation_errors == []


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (".", "")]),
)
def test_number_is_parsed_with_any_separators(value, separators):
    decimal_separator, thousands_separator = separators
    text = f"{value:,}".translate({ord("."): decimal_separator, ord(","): thousands_separator})
    assert parse_number(text, decimal_separator) == float(value)
    assert parse_number(f"{text}%", decimal_separator) == float(value / 100)


@pytest.mark.parametrize(
    ("date_format", "date_order"),
    [
        ("%d.%m.%Y", "dmy"),
        ("%m/%d/%y", "mdy"),
        ("%y/%m/%d", "ymd"),
        ("%d-%b-%y", "mdy"),
        ("%Y-%m-%dT09:30:00", "dmy"),
    ],
)
@given(expected=DATES)
def test_formatted_date_round_trips(date_format, date_order, expected):
    assert parse_date(expected.strftime(date_format), date_order) == expected


@given(st.binary(max_size=60) | st.text('0123456789,;."\n/-e%年 a', max_size=60).map(str.encode))
def test_arbitrary_bytes_give_table_or_table_error(content):
    with tempfile.TemporaryDirectory() as directory, suppress(TableError):
        path = Path(directory, "ads.csv")
        path.write_bytes(b"id,grp,date\n" + content)
        table = read_ads(path)
        assert len(table.parse_numbers("grp")) == len(table.parse_dates("date")) == len(table) > 0

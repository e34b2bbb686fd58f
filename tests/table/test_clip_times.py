import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfeat.table.clip_times import parse_spans, parse_stated_durations


def build_table(**columns):
    frame = pd.DataFrame(columns)
    return read_ads(frame.assign(id=[f"ad{index}" for index in frame.index]))


def parse_starts(cells):
    table = build_table(start=cells)
    starts, _ = parse_spans(table)
    table.raise_if_invalid()
    return starts


@pytest.mark.parametrize("cell", ["62.5", "62,5", "62,500", "62.5 s", "６２．５秒", "1:02.5", "00:01:02.500", 62.5])
def test_time_is_read_as_seconds(cell):
    np.testing.assert_array_equal(parse_starts([cell, None]), [62.5, np.nan])


@given(st.integers(0, 599_999))
def test_clock_time_equals_its_seconds(milliseconds):
    minutes, remainder = divmod(milliseconds, 60_000)
    assert parse_starts([f"{minutes}:{remainder / 1000:06.3f}"])[0] == pytest.approx(milliseconds / 1000)


@pytest.mark.parametrize(
    "cells", [["2015-04-03", "tbd", "03/04/2016"], [2015, 2016], [42100, 42200], ["20:15", "21:30"]]
)
def test_column_of_dates_or_times_of_day_is_ignored(cells):
    assert np.isnan(parse_starts(cells)).all()


@pytest.mark.parametrize("cell", ["-1", "soon", "10:00:02:00", "5%"])
def test_invalid_time_is_a_cell_error(cell):
    with pytest.raises(TableError, match=r'row 1, column "start": .* is not a time in seconds'):
        parse_starts(["2", cell])


def test_end_before_the_start_is_a_cell_error():
    table = build_table(start=[2, 5], end=[17, 5])
    parse_spans(table)
    with pytest.raises(TableError, match=r'row 1, column "end": "5" is not after the start'):
        table.raise_if_invalid()


def test_duration_that_is_not_in_seconds_is_unknown():
    durations = parse_stated_durations(build_table(duration=["15", '30"', "0:20", "two weeks", "15000", "0"]))
    np.testing.assert_array_equal(durations, [15, 30, 20, np.nan, np.nan, np.nan])


def test_start_is_ignored_beside_an_end_that_is_not_in_seconds():
    assert np.isnan(parse_spans(build_table(start=[0, 0], end=[13_000, 28_000]))).all()


def test_time_that_excel_stored_as_minutes_is_a_cell_error():
    with pytest.raises(TableError, match="as Excel stores a typed 0:30"):
        parse_starts(["00:30:00", "00:20:00"])

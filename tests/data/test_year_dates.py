"""A `date` column that holds only years."""

import numpy as np
import pandas as pd
import pytest

from adfeat.errors import TableError
from adfeat.progress import SILENT
from adfeat.table.options import ReadOptions
from adfit.data.row_filter import evaluate_filter
from adfit.data.talents import add_cast_features, read_talents
from tests.data.helpers import build_table, create_splitter
from tests.table.helpers import get_error_message

YEARS = ["2014", "2015.0", "平成28年"]


@pytest.mark.parametrize("year_count", [2, 4])
def test_split_tests_the_last_whole_year(year_count):
    years = np.resize(1970 + np.arange(year_count), 60)
    splitter = create_splitter(build_table(date=years.astype(float)), split_by="date")
    assert splitter.create_split(0).test.tolist() == np.flatnonzero(years == years.max()).tolist()
    for fold in splitter.create_folds(3, 0):
        assert years[fold.train_valid].max() < years[fold.test].min()


def test_year_among_days_is_an_error():
    table = build_table(date=["2015-04-03", "2015"])
    table.parse_dates("date")
    assert '"2015" is not a date' in get_error_message(table)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("date == 2015", [1]),
        ("date > 2015", [2]),
        ("date <= '2015'", [0, 1]),
        ("date in [2014, 2016.0]", [0, 2]),
        ("date.dt.year >= 2015", [1, 2]),
        ("date <= '2015-12-31'", [0, 1]),
    ],
)
def test_filter_compares_years(where, expected):
    assert np.flatnonzero(evaluate_filter(build_table(date=YEARS), where, SILENT)).tolist() == expected


@pytest.mark.parametrize("where", ["date >= '2015-06-01'", "date == '2015-06-01'", "date.dt.month == 1"])
def test_filter_within_a_year_is_an_error(where):
    with pytest.raises(TableError, match="holds only years"):
        evaluate_filter(build_table(date=YEARS), where, SILENT)


@pytest.mark.parametrize(
    ("talent_dates", "ad_date"),
    [([2014, 2015], "2015-06-01"), ([2014, 2015], "2015"), (["2014-12-01", "2015-02-01"], "2015")],
)
def test_popularity_is_never_from_the_future(talent_dates, ad_date):
    talents = read_talents(pd.DataFrame({"name": "Ann", "popularity": [10, 90], "date": talent_dates}), ReadOptions())
    table = add_cast_features(build_table(cast=["Ann"], date=[ad_date]), talents, SILENT)
    assert table.parse_numbers("cast_popularity").tolist() == [10]

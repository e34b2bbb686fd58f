"""Parsing numbers and dates, including the resolution of ambiguous formats."""

import numpy as np
import pandas as pd
import pytest

from adfeat.table.ads import read_ads
from tests.table.helpers import get_error_message, read_csv_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('id,grp\na,"1,250"\n', [1250]),
        ("id;grp\na;1,250\n", [1.25]),
        ("id;grp;rate\na;1.250;0,41\n", [1250]),
        ("id\tgrp\trate\na\t1,250\t0.41\n", [1250]),
        ("id\tgrp\na\t1,250\nb\t850\n", [1250, 850]),
        ('id,grp\na,"1,250"\nb,"0,5"\n', [1.25, 0.5]),
        ("id,grp\na,1 250\nb,−1.5e2\nc,N/A\n", [1250, -150, np.nan]),
    ],
)
def test_decimal_separator_is_inferred_from_table(text, expected):
    table = read_csv_text(text)
    np.testing.assert_array_equal(table.parse_numbers("grp"), expected)
    assert table.validation_errors == []


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        pytest.param("id\tgrp\na\t1,253\n", ",", [1.253], id="no evidence"),
        pytest.param('id,grp,slots\na,"1,250","1,2"\nb,850,3\n', ".", [1250, 850], id="conflicting evidence"),
    ],
)
def test_ambiguous_separator_requires_decimal_option(text, decimal, expected):
    table = read_csv_text(text)
    table.parse_numbers("grp")
    assert "--decimal" in get_error_message(table)
    assert read_csv_text(text, decimal=decimal).parse_numbers("grp").tolist() == expected


def test_decimal_comma_in_text_cell_does_not_change_workbook_numbers():
    pd.DataFrame({"id": ["a", "b"], "grp": [312.125, "410,5"]}).to_excel("ads.xlsx", index=False)
    table = read_ads("ads.xlsx")
    assert table.parse_numbers("grp")[0] == 312.125
    assert '"410,5" is not a number' in get_error_message(table)


@pytest.mark.parametrize(
    "cell",
    [
        "2015-04-03",
        "2015/4/3 0:00",
        "2015年4月3日(金)",
        "平成27年4月3日",
        "H27.4.3",
        "3 Apr 2015",
        "April 3, 2015",
        "20150403",
        "42097",
    ],
)
def test_common_date_format_is_parsed(cell):
    assert str(read_csv_text(f'id,date\na,"{cell}"\n').parse_dates("date")[0]) == "2015-04-03"


@pytest.mark.parametrize(("second_date", "expected"), [("25/04/2015", "2015-04-03"), ("04/25/2015", "2015-03-04")])
def test_date_order_is_inferred_from_column(second_date, expected):
    table = read_csv_text(f"id,date\na,03/04/2015\nb,{second_date}\n")
    assert str(table.parse_dates("date")[0]) == expected


def test_ambiguous_date_requires_date_order_option():
    text = "id,date\na,03/04/2015\n"
    table = read_csv_text(text)
    table.parse_dates("date")
    assert 'row 2, column "date": "03/04/2015"' in get_error_message(table)
    assert str(read_csv_text(text, date_order="mdy").parse_dates("date")[0]) == "2015-03-04"

"""--where compares cells as the table reader parses them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfeat.errors import TableError
from adfeat.progress import SILENT
from adfeat.table.ads import read_ads
from adfit.data.row_filter import evaluate_filter
from tests.helpers import RecordingProgress
from tests.table.helpers import read_csv_text

ADS_CSV = """id;category;date;First Aired;grp;budget;rate;slot;region;text;quarter;broken
007;01;2015/4/3;3 Apr 2015;1.250,5;100;41%;1;Nord;Big SALE;Q1 2015;#REF!
a;1.0;25/04/2015;2015年5月1日;0,5;tbd;5%;02;N/A;;Q1 2015;1
A;2;2016-01-01;;100;200;;X;Süd;a & b;H1 2015;2
d;;;1 Jan 2016;;100;80%;2;ＳÜＤ;sale;;3
"""


def select_ids(where, progress=SILENT, **options):
    table = read_csv_text(ADS_CSV, **options)
    return " ".join(np.array(table.ids)[evaluate_filter(table, where, progress, np.array([15, 30, 15, np.nan]))])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ('category != "01"', "A d"),
        ("category == 1", "007 a"),
        ("category in ['02', 3]", "A"),
        ("category not in [1, 2]", "d"),
        ("category > 1", "A"),
        ("category == ''", "d"),
        ("date != '2015-04-03'", "a A d"),
        ("date in ['3 Apr 2015', '2016-01-01']", "007 A"),
        ("'2015-04-03' < date <= '25/04/2015'", "a"),
        ("date >= '2016'", "A"),
        ("date == 20150403", "007"),
        ("date.dt.year == 2015", "007 a"),
        ("`First Aired` >= '2015-05-01'", "a d"),
        ("first_aired == date", "007"),
        ("quarter == 'q1 2015'", "007 a"),
        ("GRP > 1000 | grp == 0.5", "007 a"),
        ("grp == '0,5'", "a"),
        ("grp != 100", "007 a d"),
        ("grp.notna() & ~(grp == 100)", "007 a"),
        ("0 < grp * 2 <= 200", "a A"),
        ("grp >= grp.median()", "007 A"),
        ("grp.between(0.5, 100) and not log(grp) < 0", "A"),
        ("grp.fillna(-1) == -1", "d"),
        ("budget != 'TBD'", "007 A d"),
        ("rate >= '41%'", "007 d"),
        ("rate < 0.41", "a"),
        ("slot == '2'", "a d"),
        ("region == 'süd'", "A d"),
        ("region.isna()", "a"),
        ("region < 'o'", "007"),
        ("id == '007'", "007"),
        ("id == '7'", ""),
        ("id.isin(['A', 'D'])", "A d"),
        ("text == 'A & B'", "A"),
        ("text.str.contains('Sale', na=False)", "007 d"),
        ("text.str.startswith(('BIG', 'a'))", "007 A"),
        ("duration == 15 and grp < 200", "A"),
    ],
)
def test_expression_selects_expected_rows(where, expected):
    assert select_ids(where) == expected


@pytest.mark.parametrize(("date_order", "expected"), [("dmy", "A"), ("mdy", "007 a A")])
def test_date_order_applies_to_literal(date_order, expected):
    assert select_ids("date >= '01/05/2015'", date_order=date_order) == expected


@pytest.mark.parametrize(
    ("where", "expected_message"),
    [
        ("budget != 100", 'ads.csv, row 3, column "budget": "tbd" is not a number'),
        ("broken > 1", 'row 2, column "broken": "#REF!" is a spreadsheet error'),
        ("date >= '03/04/2015'", "--date-order"),
        ("date > 2015", "is compared with a date"),
        ("date > 2015-10-10", "is compared with a date"),
        ("date != 'spring'", "is compared with a date"),
        ("grp != 'high'", '"high" is used as a number'),
        ("grp > '1,250'", "is ambiguous"),
        ("region != 1", "holds text"),
        ("region != grp", '"Nord" is not a number'),
        ("id != 7", "ids are text"),
        ("rate < 40", "Write '40%' or 0.4"),
        ("grp > '40%'", "has no % signs"),
        ("region == Nord", 'no column "Nord"'),
        ("'grp' > 5", "has no column"),
        ("'sale' in text", "str.contains"),
        ("category == 01", "invalid syntax"),
        ("grp", "is not true or false"),
        ("text.str.contains('(')", "regex=False"),
        ("grp.between(1)", "missing a required argument"),
        ("grp.to_csv('out.csv')", "is not supported"),
        ("open('out.csv', 'w')", "is not supported"),
        ("grp.__class__ == 1", "is not supported"),
    ],
)
def test_invalid_comparison_raises_with_cause(where, expected_message):
    with pytest.raises(TableError, match=re.escape(expected_message)):
        select_ids(where)
    assert not Path("out.csv").exists()


def test_category_that_no_ad_has_is_reported():
    progress = RecordingProgress()
    select_ids("region != 'Nort'", progress)
    assert progress.notes[0] == '--where: no ad has "Nort" in "region". Did you mean "nord"?'


def test_excluded_rows_still_decide_number_and_date_formats():
    table = read_csv_text('id,grp,date\na,"1,250",03/04/2015\nb,"0,5",25/04/2015\n')
    selected = table.take(evaluate_filter(table, "id == 'a'", SILENT))
    assert selected.parse_numbers("grp").tolist() == [1.25]
    assert str(selected.parse_dates("date")[0]) == "2015-04-03"
    assert selected.validation_errors == []


NUMERIC_FRAME = pd.DataFrame({"id": list("abcde"), "x": [1, 2, np.nan, -1, 0.5], "y": [2, 2, 1, np.nan, 0]})
COMPARISONS = st.tuples(
    st.sampled_from(["x", "y", "x + y", "-x * 2", "abs(y - 1)"]),
    st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
    st.sampled_from(["y", "1", "-1", "0.5"]),
).map(" ".join)
EXPRESSIONS = st.recursive(
    COMPARISONS | st.sampled_from(["x in [1, 2]", "y not in [2]", "0 < x <= y"]),
    lambda inner: (
        inner.map("~({})".format) | st.tuples(inner, st.sampled_from(["and", "or", "&", "|"]), inner).map(" ".join)
    ),
    max_leaves=4,
)


@given(EXPRESSIONS)
def test_numeric_expression_agrees_with_pandas(where):
    assert evaluate_filter(read_ads(NUMERIC_FRAME), where, SILENT).tolist() == NUMERIC_FRAME.eval(where).tolist()

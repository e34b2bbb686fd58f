from pathlib import Path

import numpy as np
import pytest

from adfeat import ReadOptions
from adfit.data.talents import add_cast_features, read_talents
from tests.data.helpers import build_table
from tests.helpers import RecordingProgress

TALENTS_CSV = """\
name,popularity,date
山田 花子,20%,2014-01-01
山田花子,40%,2015-01-01
山田花子,90%,2016-01-01
"Sun, Moon",0.6,
"""


@pytest.fixture
def progress():
    return RecordingProgress()


@pytest.fixture
def table(progress):
    Path("talents.csv").write_text(TALENTS_CSV, "utf-8")
    table = build_table(
        cast=["山田　花子、sun, moon", "山田花子; Nobody", "", "山田花子"],
        date=["2015-06-01", "2015-01-01", "2015-01-01", "2013-01-01"],
    )
    return add_cast_features(table, read_talents(Path("talents.csv"), ReadOptions()), progress)


def test_cast_count_is_the_number_of_known_talents(table):
    assert table.parse_numbers("cast_count").tolist() == [2, 1, 0, 1]


def test_cast_popularity_is_the_mean_of_the_latest_values_before_the_ad(table):
    np.testing.assert_allclose(table.parse_numbers("cast_popularity"), [(0.4 + 0.6) / 2, 0.2, 0, np.nan])


def test_unknown_names_are_reported(table, progress):
    assert "1 name (Nobody)" in progress.notes[0]

"""Patterns in --meta and --cast."""

import pandas as pd
import pytest

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfit.data.input_columns import select_input_columns
from adfit.options import Selection

HEADERS = "id text date advertiser end fun fun_n fun@M fun_n@M fear fear_n F1 f2 face category cast_count"


def select_columns(headers=HEADERS, **selection):
    table = read_ads(pd.DataFrame(1, index=[0], columns=headers.split()))
    return select_input_columns(table, Selection(**selection), ["fun@M"])


@pytest.mark.parametrize(
    ("selection", "metadata", "cast"),
    [
        ({"meta": "f*"}, "f1 f2 face", "cast_count"),
        ({"meta": "*"}, "f1 f2 face category", "cast_count"),
        ({"meta": "f*,advertiser", "cast": "fa*"}, "f1 f2 advertiser", "face"),
        ({"meta": "f1", "cast": "f*"}, "f1", "f2 face"),
        ({"cast": "c*"}, "category", "cast_count"),
    ],
)
def test_pattern_selects_only_inputs(selection, metadata, cast):
    expected = dict.fromkeys(metadata.split(), "metadata") | dict.fromkeys(cast.split(), "cast")
    assert select_columns(**selection) == expected


def test_pattern_without_inputs_is_an_error():
    with pytest.raises(TableError, match="never selects fun, fun_n"):
        select_columns(meta="fu*")


def test_pattern_that_matches_repeated_header_is_an_error():
    with pytest.raises(TableError, match='both "f2"'):
        select_columns(f"{HEADERS} f2", meta="f*")

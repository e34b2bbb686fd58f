"""Columns that share a header."""

from pathlib import Path

import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from adfeat.progress import SILENT
from adfeat.transcription.output import open_output_table
from tests.table.helpers import read_csv_text

ANSWERS = pd.DataFrame([["a", 5, 1, 2], ["a", 2, 1, 3]], columns=["id", "buy", "Q7", "Q7"])


def test_repeated_header_is_an_error_only_when_used():
    assert adfit.survey(ANSWERS, {"buy": "4,5"}).buy.tolist() == [0.5]
    with pytest.raises(TableError, match='columns 3 and 4 are both "q7"'):
        adfit.survey(ANSWERS, {"Q7": "1"})


def test_repeated_standard_column_is_never_read_as_absent():
    table = read_csv_text("id,grp,GRP\na,1,2\n")
    assert "ignored: grp, GRP" in table.describe_columns(["grp"], [])
    with pytest.raises(TableError, match='row 1: columns 2 and 3 are both "grp"'):
        table.parse_numbers("grp")


def test_repeated_headers_survive_repeated_merges():
    read_csv_text("id;Note;note#2;Note\na;x;y;1,5\n")
    for _ in range(2):
        adfit.survey(ANSWERS, {"buy": "4,5"}, "rated.csv", ads="ads.csv")
    assert Path("rated.csv").read_text("utf-8-sig").split() == ["id,Note,note#2,Note,buy,buy_n", "a,x,y,1.5,0.5,2"]


def test_result_that_the_ads_table_repeats_is_an_error():
    read_csv_text("id,buy,buy\na,1,1\n")
    with pytest.raises(TableError, match='both "buy"'):
        adfit.survey(ANSWERS, {"buy": "4,5"}, ads="ads.csv")


def test_repeated_headers_survive_resumed_transcription():
    table = read_csv_text("Note,id,video,Note\nx,a,a.mp4,y\n")
    for _ in range(2):
        with open_output_table(table, Path("words.csv"), SILENT):
            pass
    lines = Path("words.csv").read_text("utf-8-sig").split()
    assert lines == ["id,Note,video,Note,text,narration,machine_made", "a,x,a.mp4,y,,,"]

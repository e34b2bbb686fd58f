"""SPSS files: user-missing values and value labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from adfeat.progress import SILENT
from adfeat.table.ads import read_ads
from adfit.data.columns import parse_column
from adfit.data.row_filter import evaluate_filter

pyreadstat = pytest.importorskip("pyreadstat")


@pytest.fixture(params=["answers.sav", "answers.zsav"])
def answers_path(request):
    frame = pd.DataFrame(
        {
            "id": [1, 1, 1, 1, 2, 2, 2],
            "buy": [5, 2, 9, 97, 4, 8, -1],
            "sex": [2, 1, 1, 1, 2, 2, 2],
            "weight": [3, 1, 1, 1, 1, 999, 1],
            "trait": ["a", "", "x", "b", "a", "a", "a"],
        }
    )
    pyreadstat.write_sav(
        frame,
        request.param,
        compress=request.param.endswith("zsav"),
        column_labels={"buy": "Would you buy it?"},
        variable_value_labels={
            "id": {1: "Spring", 2: "Summer"},
            "buy": {4: "Yes, probably", 5: "Yes, within 2 days", 8: "Don't know"},
            "sex": {1: "Male", 2: "Female"},
        },
        missing_ranges={
            "buy": [{"lo": 9, "hi": float("inf")}, -1],
            "weight": [999],
            "trait": ["x"],
        },
    )
    return request.param


@pytest.mark.parametrize("questions", [{"buy": "4,5"}, {"buy:Would you buy it?": "Yes, probably,yes, within 2 days"}])
def test_answer_is_named_by_code_or_label(answers_path, questions):
    rates = adfit.survey(answers_path, questions)
    assert rates.to_dict("list") == {"id": ["Spring", "Summer"], "buy": [0.5, 1], "buy_n": [2, 1]}


def test_mean_uses_codes_and_segments_use_labels(answers_path):
    means = adfit.survey(answers_path, mean="buy", by="sex", weight="weight")
    assert means.loc[0, ["buy", "buy@Male", "buy@Female"]].tolist() == [17 / 4, 2, 5]


def test_user_missing_value_is_not_an_empty_selection(answers_path):
    assert adfit.survey(answers_path, {"trait": "a"}, multiple="trait").trait[0] == 1 / 3


@pytest.mark.parametrize("ids", [["Summer", "Spring"], [2, 1]])
def test_ads_are_matched_by_label_or_code(answers_path, ids):
    assert adfit.survey(answers_path, {"buy": "4,5"}, ads=pd.DataFrame({"id": ids})).buy.tolist() == [1, 0.5]


def test_ads_table_has_labels_as_categories_and_codes_as_numbers():
    frame = pd.DataFrame({"id": ["a", "b", "c"], "region": [1, 2, 2], "grp": [1.234, 999, 850], "liking": [1, 5, 5]})
    labels = {"region": {1: "East", 2: "West"}, "liking": {1: "Low", 5: "High"}}
    pyreadstat.write_sav(frame, "ads.sav", variable_value_labels=labels, missing_ranges={"grp": [999]})
    table = read_ads("ads.sav")
    assert parse_column(table, "region").tolist() == ["east", "west", "west"]
    assert evaluate_filter(table, "region == 'West' and grp > 5", SILENT).tolist() == [False, False, True]
    assert table.parse_numbers("liking").tolist() == [1, 5, 5]
    np.testing.assert_array_equal(table.parse_numbers("grp"), [1.234, np.nan, 850])
    assert table.to_export_frame(Path()).region.tolist() == ["East", "West", "West"]
    assert table.validation_errors == []


def test_truncated_file_is_refused(answers_path):
    Path(answers_path).write_bytes(Path(answers_path).read_bytes()[:-60])
    with pytest.raises(TableError, match="cannot be read as an SPSS data file"):
        adfit.survey(answers_path, {"buy": "4,5"})

"""Aggregating survey answers to rates."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfit
from adfeat.errors import AdeffectError, TableError
from adfeat.table.ads import read_ads
from adfit.surveys.rates import compute_rates
from tests.helpers import invoke_cli

ANSWERS_CSV = """id,sex,age,buy,traits,weight,region
007,男性,19,5,1;3,1,East
007,F,20,4.0,,3,east
007,female,34,2,3,1,West
007,M,65,,2,1,West
B,M,35-49,1. not at all,"2, 13",1,East
"""


@pytest.fixture
def answers_path():
    path = Path("answers.csv")
    path.write_text(ANSWERS_CSV, "utf-8")
    return path


def test_rate_is_fraction_of_positive_answers(answers_path):
    rates = adfit.survey(answers_path, {"buy": "4,5"})
    assert rates.to_dict("list") == {"id": ["007", "B"], "buy": [2 / 3, 0], "buy_n": [3, 1]}


def test_rate_can_be_renamed(answers_path):
    assert adfit.survey(answers_path, {"reluctant:buy": "1,2"}).reluctant.tolist() == [1 / 3, 1]


def test_blank_is_counted_only_in_multiple_choice_column(answers_path):
    assert adfit.survey(answers_path, {"traits": "3"}).traits.tolist() == [2 / 3, 0]
    assert adfit.survey(answers_path, {"traits": "3"}, multiple="traits").traits.tolist() == [2 / 4, 0]


def test_weights_give_weighted_rate_and_effective_sample_size(answers_path):
    rates = adfit.survey(answers_path, {"buy": "4,5"}, weight="weight")
    assert rates.buy[0] == 4 / 5
    assert rates.buy_n[0] == round(25 / 11, 1)


def test_sex_and_age_give_eleven_audiences(answers_path):
    rates = adfit.survey(answers_path, {"buy": "4,5"}, by="sex,age,region")
    segments = [name.removeprefix("buy@") for name in rates if name.startswith("buy@")]
    assert segments == [
        *("M13-19", "M20-34", "M35-49", "M50-59"),
        *("F13-19", "F20-34", "F35-49", "F50-59"),
        *("M", "F", "all", "East", "West"),
    ]
    expected = {"buy@M13-19": 1, "buy@F20-34": 0.5, "buy_n@F20-34": 2, "buy@East": 1, "buy@all": 2 / 3}
    assert rates.loc[0, list(expected)].to_dict() == expected
    assert rates["buy@M35-49"].isna().tolist() == [True, False]


def test_merged_table_preserves_clip_paths_and_numbers(answers_path):
    Path("ads.csv").write_text("ID;Video;GRP\n007;clips\\a.mp4;1.250,5\nC;b.mp4;3\n")
    result = invoke_cli("adfit survey --question buy=4,5 --ads ads.csv --out out/rated.xlsx", answers_path)
    table = read_ads("out/rated.xlsx")
    assert table.ids == ["007", "C"]
    assert table.parse_numbers("grp").tolist() == [1250.5, 3]
    assert Path(table.paths[0]).resolve() == Path("clips/a.mp4").resolve()
    np.testing.assert_allclose(table.parse_numbers("buy"), [2 / 3, np.nan])
    assert "1 ad (B)" in result.stderr


@pytest.mark.parametrize(("out", "expected_video"), [(None, "clips/a.mp4"), ("out/rates.csv", "../clips/a.mp4")])
def test_dataframes_give_same_result_as_files(answers_path, out, expected_video):
    answers = pd.read_csv(io.StringIO(ANSWERS_CSV), dtype={"id": str})
    ads = pd.DataFrame({"id": ["007", "B"], "video": [Path("clips/a.mp4"), None], "GRP": [1.234, 850]}, index=[3, 3])
    ads.to_csv("ads.csv", index=False)
    arguments = {"questions": {"buy": "4,5"}, "out": out, "by": "sex,age", "weight": "weight"}
    expected = adfit.survey(answers_path, ads="ads.csv", **arguments)
    rates = adfit.survey(answers, ads=ads, **arguments)
    pd.testing.assert_frame_equal(rates, expected)
    assert rates.video.tolist() == [expected_video, ""]
    assert rates.GRP.tolist() == [1.234, 850]


def test_compute_rates_relocates_clip_paths_without_writing(tmp_path):
    answers = pd.DataFrame({"id": [7.0, 7.0], "buy": [5.0, np.nan]})
    ads = pd.DataFrame({"id": [7], "video": ["a.mp4"]})
    rates = compute_rates(answers, {"buy": "5"}, ads=ads, output_directory=Path("out"))
    assert rates.to_dict("list") == {"id": ["7"], "video": ["../a.mp4"], "buy": [1], "buy_n": [1]}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"questions": {"by": "5"}}, 'Did you mean "buy"'),
        ({"questions": {"buy": "yes"}}, "no respondent answered yes"),
        ({"questions": {"buy": "5"}, "weight": "region"}, "is not a number"),
        ({"questions": {"buy": "5"}, "ads": "ads.csv"}, "leading zeros"),
        ({"questions": {"buy": "5"}, "ads": pd.DataFrame({"id": ["x"]})}, "are not in DataFrame"),
        ({"questions": {"buy": "5"}, "ads": {}}, "path or a pandas DataFrame"),
        ({"questions": {"buy": "5"}, "out": "answers.csv"}, "never overwritten"),
    ],
)
def test_invalid_argument_raises_with_cause(answers_path, arguments, expected_message):
    Path("ads.csv").write_text("id\n7\nB\n")
    with pytest.raises(AdeffectError, match=expected_message):
        adfit.survey(answers_path, **arguments)


@pytest.mark.parametrize(
    ("cells", "positive_answers", "expected"),
    [
        (["Like, a lot", "Like, a little", "Dislike, a lot", "Dislike, a little"], "Like, a lot,Like, a little", 0.5),
        (["5 (Very likely)", "4 – Agree", "Very likely (5)", "5 Very", "5:とても", "1 (No)", "4,0", "14"], "4,5", 0.75),
        (["+1", "-1", "0", "1"], "1", 0.5),
    ],
)
def test_survey_tool_answer_formats_are_matched(cells, positive_answers, expected):
    pd.DataFrame({"id": "a", "buy": cells}).to_csv("answers.csv", index=False)
    assert adfit.survey("answers.csv", {"buy": positive_answers}).buy[0] == expected


def test_slash_separates_choices_only_in_multiple_choice_column():
    answers = pd.DataFrame({"id": "a", "buy": ["2/5", "5", "1"]})
    with pytest.raises(TableError, match="ambiguous answer"):
        adfit.survey(answers, {"buy": "5"})
    assert adfit.survey(answers, {"buy": "5"}, multiple="buy").buy[0] == 2 / 3


def test_open_ended_age_ranges_are_assigned_to_bands():
    ages = ["under 20", "<20", "20歳未満", "19 or younger", "10代", "60+", "Prefer not to say"]
    answers = pd.DataFrame({"id": "a", "sex": "M", "age": ages, "buy": 1})
    rates = adfit.survey(answers, {"buy": "1"}, by="sex,age")
    assert rates.loc[0, ["buy_n@M13-19", "buy_n@M20-34", "buy_n@M"]].tolist() == [5, 0, 7]


def test_birth_year_is_rejected_as_age():
    answers = pd.DataFrame({"id": ["a"], "sex": "M", "age": 1985, "buy": 1})
    with pytest.raises(TableError, match="not an age"):
        adfit.survey(answers, {"buy": "1"}, by="sex,age")

"""Answers with one column per question and ad."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from tests.helpers import invoke_cli

PATTERN = "{question}_{id}"


def list_ids(headers, questions=("buy",), **arguments):
    answers = pd.DataFrame(5, index=[0, 1], columns=headers.split())
    return adfit.survey(answers, dict.fromkeys(questions, "5"), wide=PATTERN, **arguments).id.tolist()


@pytest.mark.parametrize("pattern", [PATTERN, "{id}.{question}", "{question} [{id}]"])
def test_wide_table_equals_long_table(pattern):
    rng = np.random.default_rng(0)
    respondents = pd.DataFrame({"ID": range(40), "region": rng.choice(["East", "West"], 40), "w": rng.random(40)})
    wide_answers = respondents.copy()
    long_answers = []
    for ad_id in ["Spring_15s", "007", "Ｂ cut"]:
        answers = {question: rng.choice([1, 2, 3, 4, 5, np.nan], 40) for question in ("buy", "buy_again")}
        long_answers.append(respondents.drop(columns="ID").assign(id=ad_id, **answers))
        for question, cells in answers.items():
            wide_answers[pattern.format(question=question, id=ad_id)] = cells
    arguments = {"questions": {"buy": "4,5"}, "mean": "again:buy_again", "by": "region", "weight": "w"}
    expected = adfit.survey(pd.concat(long_answers), **arguments)
    pd.testing.assert_frame_equal(adfit.survey(wide_answers, wide=pattern, **arguments), expected)


def test_command_skips_title_and_totals():
    Path("answers.csv").write_text("Wave 1\nRespondent,buy_A,buy_B\n1,5,2\n2,4,4\n3,1,\nMean,3.3,3\n")
    invoke_cli("adfit survey answers.csv --question buy=4,5 --out rates.csv --wide", PATTERN)
    assert pd.read_csv("rates.csv").buy_n.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("buy_A buy_B buy_new_A", ["A", "B", "new_A"]),
        ("buy_A buy_B buy_again_A buy_again_B like_A like_B", ["A", "B"]),
        ("buy_A buy_new_A like_A like_new_A", ["A", "new_A"]),
        ("buy_A buy_A_TEXT buy_DO_1", ["A"]),
    ],
)
def test_other_columns_decide_between_id_and_question(headers, expected):
    assert list_ids(headers) == expected


def test_ambiguous_header_needs_ads_table():
    headers = "buy_A buy_B buy_again_A buy_again_B"
    with pytest.raises(TableError, match='buy_again_A, buy_again_B may be more ads, or the question "buy_again"'):
        list_ids(headers)
    assert list_ids(headers, ads=pd.DataFrame({"id": ["B", "A"]})) == ["B", "A"]


def test_blank_selection_counts_only_for_respondents_who_saw_the_ad():
    answers = pd.DataFrame({"traits_A": ["Fun", "", ""], "buy_A": [1, 2, None], "traits_B": ["", "", "Fun"]})
    assert adfit.survey(answers, {"traits": "Fun"}, multiple="traits", wide=PATTERN).traits.tolist() == [1 / 2, 1 / 3]


@pytest.mark.parametrize(
    ("text", "pattern", "expected_message"),
    [
        ("buy_A,Buy_B\n1,2\n3,4\n5,99\n", PATTERN, 'row 4, column "Buy_B": "99" is far outside'),
        ("buy_A,buy_A\n5,5\n", PATTERN, 'both "buy_a"'),
        ("like_A\n5\n", PATTERN, r"no column buy_\*"),
        ("buy_A\n5\n", "buy_{id}", "must contain"),
    ],
)
def test_invalid_wide_table_raises_with_cause(text, pattern, expected_message):
    Path("answers.csv").write_text(text)
    with pytest.raises(TableError, match=expected_message):
        adfit.survey("answers.csv", {"buy": "4,5"}, wide=pattern)

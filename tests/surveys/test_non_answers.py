"""Non-answers and missing-value codes in survey answers."""

import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from tests.helpers import RecordingProgress, invoke_cli

FIVE_POINTS = [1, 2, 3, 4, 5]


def compute_rate(cells, positive_answers="4,5", **arguments):
    """Return the rate and the count of one ad."""
    rates = adfit.survey(pd.DataFrame({"id": "a", "buy": cells}), {"buy": positive_answers}, **arguments)
    return rates.buy[0], rates.buy_n[0]


@pytest.mark.parametrize(
    "cell",
    [
        *("Don't know", "DON’T KNOW.", "I don't know", "No answer", "Refused", "N/A", "NA", "DK/NA", "Not sure"),
        *("Prefer not to say", "Don't know / Refused", "99 - Don't know", "-1 = Refused", "No answer (9)", "6. N/A"),
        *("わからない", "9：無回答", "Weiß nicht", "k.A.", "Ne sait pas", "NS/NC", "#NULL!", "#N/A", "#DIV/0!", "."),
        *("No idea", "Don't know / Can't remember", "わからない・覚えていない"),
    ],
)
def test_non_answer_is_left_out_and_counted(cell):
    progress = RecordingProgress()
    assert compute_rate([*FIVE_POINTS, cell, cell, ""], progress=progress) == (0.4, 5)
    assert progress.notes == [f'In "buy", the rate "buy" leaves out 2 non-answers: {cell} (2).']


@pytest.mark.parametrize(
    "cell", ["None of these", "知らない", "Don't remember", "Neither agree nor disagree", "3 - Not sure"]
)
def test_negative_or_neutral_answer_is_counted(cell):
    assert compute_rate([1, 2, cell, 4, 5]) == (0.4, 5)


@pytest.mark.parametrize(("cell", "positive_answer"), [("Don’t know", "don't know"), ("N/A", "N/A"), (99, "99")])
def test_non_answer_listed_as_positive_is_an_answer(cell, positive_answer):
    assert compute_rate([1, 2, 3, cell], positive_answer) == (0.25, 4)


@pytest.mark.parametrize(
    ("scale", "positive_answers", "code"),
    [
        *((FIVE_POINTS, "4,5", code) for code in (99, -99, 98, 999, 9, 8, -1, -9, 55, -3, -100, 7, 10, 20)),
        ([1, 2], "1", 90),
        ([0, 1], "1", 95),
        ([1, 2], "1", 9),
        ([1, 2], "1", -1),
        (["Yes", "No"], "Yes", 99),
        (range(1, 8), "6,7", 9),
        (range(11), "9,10", 99),
        (range(11), "9,10", -1),
        (range(101), "100", 999),
        (range(-2, 3), "1,2", -9),
    ],
)
def test_code_far_outside_scale_must_be_declared(scale, positive_answers, code):
    cells = [*scale, code]
    with pytest.raises(TableError, match=f'row {len(scale)}, column "buy": "{code}" is far .* --missing {code} '):
        compute_rate(cells, positive_answers)
    positive_count = len(positive_answers.split(","))
    assert compute_rate(cells, positive_answers, missing=[code]) == (positive_count / len(scale), len(scale))
    assert compute_rate(cells, positive_answers, valid=code) == (positive_count / len(cells), len(cells))


@pytest.mark.parametrize(
    ("cells", "positive_answers"),
    [
        (range(11), "9,10"),
        (range(1, 10), "1,2"),
        (range(101), "100"),
        ([0, 1, 2, 3, 10], "0"),
        ([1, 2, 3, 4, 5, 7], "1,2"),
        ([10, 35, 50, 77, 99], "50"),
        ([0, 5, 10, 100], "0"),
        ([-1, 0, 1, 2], "1,2"),
        ([-3, 0, 1, 2, 3], "3"),
        (range(-100, 101), "100"),
    ],
)
def test_wide_scale_or_rare_end_point_is_accepted(cells, positive_answers):
    assert compute_rate(list(cells), positive_answers)[1] == len(cells)


@pytest.mark.parametrize(
    ("scale", "positive_answers", "codes"),
    [(FIVE_POINTS, "4,5", [-1, -2, -3, -9]), (FIVE_POINTS, "4,5", [7, 8, 9]), (range(1, 8), "6,7", [8, 9])],
)
def test_several_codes_do_not_hide_one_another(scale, positive_answers, codes):
    with pytest.raises(TableError, match="--missing"):
        compute_rate([*scale, *codes], positive_answers)
    assert compute_rate([*scale, *codes], positive_answers, missing=codes)[1] == len(scale)


def test_command_line_declares_codes_in_any_spelling():
    Path("answers.csv").write_text("id,buy\na,5.0\na,1.0\na,-99.0\na,98 - Other\na,Never saw it\n")
    invoke_cli("adfit survey answers.csv --question buy=5 --out rates.csv --missing -99,98 --missing", "never saw it")
    assert pd.read_csv("rates.csv").loc[0].tolist() == ["a", 0.5, 2]


def test_code_inside_another_question_scale_needs_a_column():
    answers = pd.DataFrame({"id": "a", "buy": [1, 4, 5, 9], "recommend": [0, 7, 9, 10]})
    questions = {"buy": "4,5", "recommend": "10"}
    with pytest.raises(TableError, match='--valid "recommend:9"'):
        adfit.survey(answers, questions, missing="9")
    for arguments in ({"missing": "buy:9"}, {"missing": "9", "valid": "recommend:9"}):
        assert adfit.survey(answers, questions, **arguments).loc[0].tolist() == ["a", 2 / 3, 3, 1 / 4, 4]


def test_multiple_choice_column_leaves_out_non_answers_but_not_blanks():
    cells = ["1;2", "9", "", "Don't know", "#NULL!", "99"]
    with pytest.raises(TableError, match="--missing 99"):
        compute_rate(cells, "2", multiple="buy")
    assert compute_rate(cells, "2", multiple="buy", missing=99) == (1 / 3, 3)


def test_null_marker_is_an_unticked_box_if_no_cell_is_empty():
    assert compute_rate([1, "#NULL!", "#NULL!", "#NULL!"], "1", multiple="buy") == (0.25, 4)


@pytest.mark.parametrize("code", [99, -1, "#NULL!"])
def test_weight_code_must_be_declared(code):
    answers = pd.DataFrame({"id": "a", "buy": [5, 1, 5], "weight": [0.5, 1.5, code]})
    with pytest.raises(TableError, match=re.escape(f'row 2, column "weight": "{code}"')):
        adfit.survey(answers, {"buy": "5"}, weight="weight")
    assert adfit.survey(answers, {"buy": "5"}, weight="weight", missing=[code]).buy[0] == 0.25


def test_missing_age_counts_only_in_its_sex():
    answers = pd.DataFrame({"id": "a", "sex": "M", "age": [25, 99, 999, -1, "#NULL!", "999 Refused"], "buy": 1})
    with pytest.raises(TableError, match=r'"999" is not an age.*--missing'):
        adfit.survey(answers, {"buy": "1"}, by="sex,age")
    rates = adfit.survey(answers, {"buy": "1"}, by="sex,age", missing=999)
    assert rates.filter(like="buy_n@M").loc[0].tolist() == [0, 1, 0, 0, 6]


def test_missing_code_is_a_segment_only_inside_the_segment_scale():
    answers = pd.DataFrame({"id": "a", "region": [8, 9, 10, 99, "#NULL!"], "buy": 1})
    rates = adfit.survey(answers, {"buy": "1"}, by="region", missing="9,99")
    assert set(rates.filter(like="buy@")) == {"buy@8", "buy@9", "buy@10"}


def test_uncalculated_formula_is_not_a_non_answer():
    workbook = openpyxl.Workbook()
    for row in (["id", "buy"], ["a", 5], ["a", "=2+2"]):
        workbook.active.append(row)
    workbook.save("answers.xlsx")
    with pytest.raises(TableError, match='row 3, column "buy": the formula has no saved value'):
        adfit.survey("answers.xlsx", {"buy": "4,5"})

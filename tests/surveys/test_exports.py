"""The exports of Qualtrics and SurveyMonkey."""

import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from adfeat.table.options import ReadOptions
from adfeat.table.read import read_sheet

AD_COLUMN = ReadOptions(columns={"ad": "id"})
NAMES = ["StartDate", "Status", "ResponseId", "DistributionChannel", "Q1", "ad"]
LABELS = ["Start Date", "Response Type", "Response ID", "Distribution Channel", "Would you buy it?", "ad"]
JAPANESE_LABELS = ["開始日", "回答タイプ", "回答ID", "配信チャネル", "買いますか", "広告"]
IMPORT_IDS = [f'{{"ImportId":"{name}"}}' for name in NAMES]
RESPONSES = [
    ["2024-05-01 10:00:00", 1, "R_0", "preview", 5, "A"],
    ["2024-05-01 10:01:00", 0, "R_1", "anonymous", 5, "A"],
    ["2024-05-01 10:02:00", 0, "R_2", "anonymous", 2, "A"],
    ["2024-05-01 10:03:00", 0, "R_3", "anonymous", "", ""],
    ["2024-05-01 10:04:00", 0, "R_4", "anonymous", 4, "B"],
]
EXPECTED_RATES = {"id": ["A", "B"], "Q1": [0.5, 1], "Q1_n": [2, 1]}
SURVEYMONKEY_ROWS = [
    ["Respondent ID", "Collector ID", "ad", "Which, if any, apply?", "", "", "Rate it", "", "Gender", ""],
    ["", "", "Response", "Warm", "Warm, friendly", "Other (please specify)", "Music", "Story", "Response", "Other"],
    [1, 9, "A", "Warm", "", "", "Good", "Bad", "Male", ""],
    [2, 9, "A", "", "Warm, friendly", "loud", "Bad", "Bad", "Female", ""],
    [3, 9, "A", "", "", "", "Good", "Good", "Female", ""],
    [4, 9, "A", "Warm", "Warm, friendly", "", "Good", "Bad", "", "x"],
]


def save_rows(rows, file_format="csv"):
    """Return the path of a new file, or for "frame" the DataFrame that pandas reads from it."""
    frame = pd.DataFrame(rows)
    if file_format == "xlsx":
        frame.to_excel("export.xlsx", header=False, index=False)
        return "export.xlsx"
    options = {"sep": "\t", "encoding": "utf-16"} if file_format == "tsv" else {}
    frame.to_csv("export.csv", header=False, index=False, **options)
    return pd.read_csv("export.csv") if file_format == "frame" else "export.csv"


@pytest.mark.parametrize("file_format", ["csv", "tsv", "xlsx", "frame"])
@pytest.mark.parametrize("header_rows", [[LABELS, IMPORT_IDS], [LABELS], [JAPANESE_LABELS], [IMPORT_IDS], []])
def test_qualtrics_header_rows_and_previews_are_not_answers(header_rows, file_format):
    source = save_rows([NAMES, *header_rows, *RESPONSES], file_format)
    assert adfit.survey(source, {"Q1": "4,5"}, options=AD_COLUMN).to_dict("list") == EXPECTED_RATES


def test_concatenated_qualtrics_exports_below_a_title_are_one_table():
    header = [NAMES, LABELS, IMPORT_IDS]
    source = save_rows([["Wave 1", *[""] * 5], *header, *RESPONSES[:2], *header, *RESPONSES[2:]])
    assert adfit.survey(source, {"Q1": "4,5"}, options=AD_COLUMN).to_dict("list") == EXPECTED_RATES


def test_qualtrics_column_is_named_by_question_text():
    source = save_rows([NAMES, JAPANESE_LABELS, IMPORT_IDS, *RESPONSES])
    rates = adfit.survey(source, {"Q1:買いますか": "4,5"}, options=ReadOptions(columns={"広告": "id"}))
    assert rates.to_dict("list") == EXPECTED_RATES


def test_qualtrics_export_without_standard_fields_is_recognized():
    source = save_rows([row[4:] for row in [NAMES, LABELS, *RESPONSES[1:]]])
    assert adfit.survey(source, {"Q1": "4,5"}, options=AD_COLUMN).to_dict("list") == EXPECTED_RATES


def test_error_names_the_row_in_the_file():
    source = save_rows([NAMES, LABELS, IMPORT_IDS, *RESPONSES, ["", 0, "", "", 3, ""]])
    with pytest.raises(TableError, match='row 9, column "ad"'):
        adfit.survey(source, {"Q1": "4,5"}, options=AD_COLUMN)


def test_status_of_another_tool_is_not_a_preview():
    answers = pd.DataFrame({"ResponseId": [1, 2], "Status": [1, 2], "id": "a", "buy": [5, 1]})
    assert adfit.survey(answers, {"buy": "5"}).buy_n[0] == 2


@pytest.mark.parametrize(
    "rows",
    [
        [["id", "Q1", "sex"], ["a", "Very likely", "Male"], ["b", "Unlikely", "Female"]],
        [["id", "Q1"], ["a", "Why not?"], ["b", "Really?"]],
        [["StartDate", "EndDate", "id"], ["ASAP", "ongoing", "a"], ["2024-05-01", "", "b"]],
        [["ResponseId", "StartDate", "id"], ["R_abc", "2024-05-01", "a"], ["R_def", "2024-05-01", "b"]],
        [["Respondent ID", "Collector ID", "id", "buy"], ["", "", "a", "Yes"], [2, 9, "b", "No"]],
        [["Respondent ID", "id", "buy", ""], ["", "a", "Yes", "note"], [2, "b", "No", ""]],
        [["id", "goal"], ["a", "Response"], ["b", "Brand"]],
    ],
)
def test_first_data_row_is_not_a_header(rows):
    assert read_sheet(save_rows(rows), ["id"]).get_strings("id").tolist() == ["a", "b"]


@pytest.mark.parametrize("file_format", ["csv", "xlsx", "frame"])
def test_surveymonkey_checkbox_and_matrix_questions_are_columns(file_format):
    checkbox = "Which, if any, apply?"
    questions = {
        f"warm:{checkbox}": "Warm",
        f"friendly:{checkbox}": "Warm, friendly",
        f"other:{checkbox}": "Other (please specify)",
        "music:Rate it - Music": "Good",
        "story:Rate it - Story": "Good",
    }
    source = save_rows(SURVEYMONKEY_ROWS, file_format)
    rates = adfit.survey(source, questions, multiple=checkbox, by="Gender", options=AD_COLUMN).set_index("id")
    expected = {"warm": 0.5, "friendly": 0.5, "other": 0.25, "music": 0.75, "story": 0.25, "music@Female": 0.5}
    assert rates[list(expected)].to_dict("index") == {"A": expected}


def test_surveymonkey_matrix_is_not_a_checkbox_question():
    with pytest.raises(TableError, match='no column "Rate it"'):
        adfit.survey(save_rows(SURVEYMONKEY_ROWS), {"Rate it": "Music"}, options=AD_COLUMN)


def test_surveymonkey_matrix_of_ads_is_wide():
    rates = adfit.survey(save_rows(SURVEYMONKEY_ROWS * 2), {"good:Rate it": "Good"}, wide="{question} - {id}")
    assert rates.to_dict("list") == {"id": ["Music", "Story"], "good": [0.75, 0.25], "good_n": [8, 8]}

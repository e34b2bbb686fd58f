"""Adding a survey's rates to an ads table that has earlier results."""

import numpy as np
import pandas as pd

import adfit

ANSWERS = pd.DataFrame({"id": ["a", "a", "b"], "buy": [5, 1, "Don't know"], "sex": "M"})


def assert_rows_equal(rates, expected):
    pd.testing.assert_frame_equal(rates, pd.DataFrame(expected), check_dtype=False, check_like=True)


def test_each_ad_has_rates_and_counts_of_one_survey():
    previous_results = {"buy": 0.9, "buy_n": 600, "buy@M": 0.8, "buy_n@M": 200, "buy@F": 0.7, "buy_n@F": 400}
    ads = pd.DataFrame({"id": ["a", "b", "c"], "buyer": 3, **previous_results})
    new_results = {"buy": 0.5, "buy_n": 2, "buy@M": 0.5, "buy_n@M": 2, "buy@F": np.nan, "buy_n@F": np.nan}
    expected = pd.DataFrame([new_results, previous_results, previous_results]).assign(id=ads.id, buyer=3)
    assert_rows_equal(adfit.survey(ANSWERS, {"buy": "5"}, by="sex", ads=ads), expected)


def test_segment_without_new_answers_loses_its_previous_rate():
    answers = pd.DataFrame({"id": ["a", "b"], "buy": 5, "sex": ["M", "F"]})
    ads = pd.DataFrame({"id": ["a", "b"], "buy@F": 0.7, "buy_n@F": 400, "buy@East": 0.1})
    rates = adfit.survey(answers, {"buy": "5"}, by="sex", ads=ads)
    assert_rows_equal(rates[["buy@F", "buy_n@F"]], {"buy@F": [np.nan, 1], "buy_n@F": [0, 1]})
    assert "buy@East" not in rates


def test_previous_rate_without_a_count_gets_no_new_count():
    rates = adfit.survey(ANSWERS, {"buy": "5"}, ads=pd.DataFrame({"id": ["a", "b"], "buy": 0.9}))
    assert_rows_equal(rates, {"id": ["a", "b"], "buy": [0.5, 0.9], "buy_n": [2, np.nan]})


def test_long_floats_stay_numbers_and_long_codes_stay_text():
    ads = pd.DataFrame({"id": ["a", "b"], "share": [1 / 3, 0.1 + 0.2], "code": ["12345678901234567", "1"]})
    rates = adfit.survey(ANSWERS, {"buy": "5"}, ads=ads)
    assert rates.share.tolist() == [1 / 3, 0.1 + 0.2]
    assert rates.code.tolist() == ["12345678901234567", "1"]


def test_error_value_in_unused_column_is_copied():
    ads = pd.DataFrame({"id": ["a", "b"], "budget": ["#REF!", "1,5"]})
    assert adfit.survey(ANSWERS, {"buy": "5"}, ads=ads).budget.tolist() == ["#REF!", 1.5]


def test_previous_text_is_kept_for_a_clip_without_answers():
    ads = pd.DataFrame({"video": ["a.mp4", "b.mp4"], "buy": ["0.9", "tbd"]})
    assert adfit.survey(ANSWERS, {"buy": "5"}, ads=ads).buy.tolist() == [0.5, "tbd"]

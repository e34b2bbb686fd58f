"""Options that contain a comma."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adfit

OPTIONS = ["Funny", "Warm", "Warm, friendly", "Friendly", "Clear (price, date)", "Under $1,000", "Yes, on TV"]


def compute_rate(cells, answers, **arguments):
    return adfit.survey(pd.DataFrame({"id": "a", "traits": cells}), {"traits": answers}, **arguments).traits[0]


@settings(max_examples=30)
@given(
    selections=st.lists(st.sets(st.sampled_from(OPTIONS)), min_size=1, max_size=12),
    named_options=st.lists(st.sampled_from(OPTIONS), min_size=1, max_size=2, unique=True),
    separator=st.sampled_from([", ", ",", ";", "\n"]),
)
def test_rate_is_fraction_that_selected_a_named_option(selections, named_options, separator):
    selections = [*selections, *({option} for option in OPTIONS)]
    cells = [separator.join(option for option in OPTIONS if option in selection) for selection in selections]
    expected = sum(not selection.isdisjoint(named_options) for selection in selections) / len(selections)
    assert compute_rate(cells, named_options, multiple="traits") == expected


@pytest.mark.parametrize(
    ("answers", "expected_count"), [("Warm, friendly", 2), ("Funny, Clear", 4), ("Clear,Warm, friendly", 4)]
)
def test_argument_is_split_between_options_only(answers, expected_count):
    cells = ["Funny, Warm, friendly", "Warm, friendly, Clear", "Funny, Clear", "Clear", "Sad"]
    assert compute_rate(cells, answers, multiple="traits") == expected_count / 5


@pytest.mark.parametrize("option", ["Funny", "Clear"])
def test_option_that_is_never_selected_alone_is_found(option):
    assert compute_rate(["Funny, Sad", "Sad", "Funny, Clear", "Sad, Clear"], option, multiple="traits") == 2 / 4


def test_unselected_option_does_not_match_by_its_first_word():
    assert compute_rate(["Yes, online", "Sad"], "Sad,Yes, on TV", multiple="traits") == 1 / 2


def test_list_typed_by_hand_is_split():
    assert compute_rate(["Funny, clear", "Sad, clear", "Clear", "Funny", "Sad"], "Clear") == 3 / 5


def test_answer_does_not_match_longer_answer_that_starts_with_it():
    assert compute_rate(["Yes", "Yes, but later", "No", "No"], "Yes") == 1 / 4


@pytest.mark.parametrize("missing", ["No, never saw it", "traits:No, never saw it,99"])
def test_missing_label_may_contain_a_comma(missing):
    assert compute_rate(["Yes", "No", "No, never saw it"], "Yes", missing=missing) == 1 / 2

"""Mean scores."""

import numpy as np
import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfit.data.labels import find_targets, read_labels
from tests.helpers import invoke_cli

ANSWERS = pd.DataFrame(
    {
        "id": ["a", "a", "a", "a", "a", "b"],
        "liking": ["5 - Great", "2", "Don't know", "99", "", "3.25"],
        "weight": [3, 1, 1, 1, 1, 1],
        "region": ["East", "West", "East", "East", "East", "East"],
    }
)


def test_mean_is_weighted_and_leaves_out_non_answers():
    means = adfit.survey(ANSWERS, mean="liking", weight="weight", by="region", missing=99)
    assert means.liking.tolist() == [17 / 4, 3.25]
    assert means.liking_n.tolist() == [16 / 10, 1]
    assert means["liking@East"].tolist() == [5, 3.25]


@pytest.mark.parametrize(
    ("cell", "expected_message"), [("99", "far outside"), ("Great", "no single number"), ("2;5", "no single number")]
)
def test_cell_that_is_not_a_score_is_an_error(cell, expected_message):
    with pytest.raises(TableError, match=f'row 3, column "liking".*{expected_message}'):
        adfit.survey(pd.DataFrame({"id": "a", "liking": ["1", "4", "5", cell]}), mean="liking")


def test_command_writes_rate_and_mean_of_one_column_twice():
    ANSWERS.to_csv("answers.csv", index=False)
    for _ in range(2):
        invoke_cli("adfit survey answers.csv --question liking=5 --mean liking --missing 99 --out rates.csv")
    assert pd.read_csv("rates.csv").loc[0, ["liking", "liking_mean"]].tolist() == [0.5, 3.5]
    invoke_cli("adfit survey answers.csv --out rates.csv", exit_status=2)


@pytest.mark.parametrize(("low", "high"), [(1, 5), (1, 7), (0, 10), (0, 100), (-2, 2)])
def test_training_uses_scale_of_answers(low, high):
    scores = np.random.default_rng(0).integers(low, high + 1, 1000)
    answers = pd.DataFrame({"id": np.arange(1000) // 50, "liking": scores, "region": ["East", "West"] * 500})
    adfit.survey(answers, out="means.csv", mean="liking", by="region")
    table = read_ads("means.csv")
    scales = read_labels(table, find_targets(table, ["liking*"])).fit_scales()
    assert [(scale.low, scale.high) for scale in scales] == [(low, high)] * 3
    assert np.isnan([scale.rate_maximum for scale in scales]).all()


@pytest.mark.parametrize(("scale", "is_kept"), [("1..5", False), ("national", True)])
def test_new_rate_removes_only_a_recorded_scale(scale, is_kept):
    ads = pd.DataFrame({"id": ["a", "b"], "liking": 3, "liking_scale": scale})
    assert ("liking_scale" in adfit.survey(ANSWERS, {"liking": "5"}, missing=99, ads=ads)) == is_kept

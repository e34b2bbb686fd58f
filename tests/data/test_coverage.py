from dataclasses import replace
from pathlib import Path

import pytest

import adfeat
import adfit
from bench.random_encoders import TINY_CONFIG, save_bert


@pytest.fixture
def other_encoders(tiny_encoders):
    return replace(tiny_encoders, text=str(save_bert(Path("other").resolve(), **TINY_CONFIG)))


def train_and_get_text_encoder(encoders=None):
    evaluation = adfit.train("ads.csv", "liking", "run", recipe=adfit.Recipe("linear"), encoders=encoders)
    return evaluation.setting.encoders["text"]


def test_encoders_that_cover_only_some_rows_are_skipped(dataset_copy, tiny_encoders, other_encoders):
    dataset_copy[:5].to_csv("subset.csv", index=False)
    adfeat.extract("subset.csv", encoders=other_encoders)
    assert train_and_get_text_encoder() == tiny_encoders.text


def test_latest_encoders_are_used_unless_others_are_requested(dataset_copy, tiny_encoders, other_encoders):
    adfeat.extract("ads.csv", encoders=other_encoders)
    assert train_and_get_text_encoder() == other_encoders.text
    assert train_and_get_text_encoder(adfeat.Choice(text=tiny_encoders.text)) == tiny_encoders.text

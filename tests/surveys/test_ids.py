"""Ids in different Unicode forms."""

import unicodedata
from pathlib import Path

import pandas as pd
import pytest

import adfit
from adfeat.errors import TableError
from adfeat.table.ads import read_ads

COMPOSED = unicodedata.normalize("NFC", "ビール")
DECOMPOSED = unicodedata.normalize("NFD", "ビール")
ANSWERS = pd.DataFrame({"id": [COMPOSED, DECOMPOSED], "buy": [5, 1]})


def test_both_forms_are_one_ad():
    assert adfit.survey(ANSWERS, {"buy": "5"}).to_dict("list") == {"id": [COMPOSED], "buy": [0.5], "buy_n": [2]}


@pytest.mark.parametrize("ad_id", [COMPOSED, DECOMPOSED])
def test_ad_keeps_the_form_of_its_file_name(ad_id):
    Path("clips").mkdir()
    Path("clips", f"{ad_id}.png").touch()
    rates = adfit.survey(ANSWERS, {"buy": "5"}, ads="clips")
    assert rates[["id", "buy"]].to_dict("list") == {"id": [ad_id], "buy": [0.5]}


def test_ads_that_differ_only_in_form_cannot_be_matched():
    with pytest.raises(TableError, match="another Unicode form"):
        adfit.survey(ANSWERS, {"buy": "5"}, ads=ANSWERS[["id"]])


def test_clip_is_found_in_directory_with_the_other_form():
    Path(COMPOSED).mkdir()
    Path(COMPOSED, f"{DECOMPOSED}.png").touch()
    assert Path(read_ads(pd.DataFrame({"video": [f"{COMPOSED}/{COMPOSED}.png"]})).paths[0]).exists()

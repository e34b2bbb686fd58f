from pathlib import Path

import numpy as np
import pytest

import adfit
from tests.data.helpers import write_ads
from tests.helpers import invoke_cli

RATES_BY_CAST = {"A": 0.3, "B": 0.6, "": 0.1}


def test_setting_supplies_an_input_and_its_name_ignores_case(dataset_copy):
    predictions = adfit.predict("run", "clips/000.mp4", cache="cache", settings={"GRP": 900}).table
    assert predictions.liking[0] == pytest.approx(0.1 * np.log(900), abs=0.05)


@pytest.mark.parametrize(
    ("setting", "expected_message"), [("grp=lots", "is not a number"), ("grps=5", 'Did you mean "grp"')]
)
def test_invalid_setting_is_reported(dataset_copy, setting, expected_message):
    result = invoke_cli(f"adfit predict run clips/000.mp4 --set {setting} --out scores.csv", exit_status=1)
    assert expected_message in result.stderr


@pytest.fixture
def cast_model():
    """Write run/, a model of RATES_BY_CAST, and cuts.csv, with the cast "B" and a blank cast."""
    Path("talents.csv").write_text("name,popularity\nA,0.2\nB,0.9\n")
    rates = np.tile(list(RATES_BY_CAST.values()), 10) + np.linspace(0, 0.01, 30)
    write_ads({"cast": list(RATES_BY_CAST) * 10, "rate": rates})
    invoke_cli("adfit train ads.csv --target rate --talents talents.csv --recipe linear --out run")
    Path("cuts.csv").write_text("id,cast,cast_count,cast_popularity\nx,B,1,0.9\ny,,,\n")


def test_blank_cast_means_no_cast_in_a_prediction(cast_model):
    predictions = adfit.predict("run", "cuts.csv").table
    assert predictions.rate.tolist() == pytest.approx([RATES_BY_CAST["B"], RATES_BY_CAST[""]], abs=0.02)


def test_blank_cast_does_not_lose_a_comparison(cast_model):
    assert adfit.compare("run", "cuts.csv").targets["rate"].winner is None


def test_cast_setting_overrides_the_cast_columns(cast_model):
    predictions = adfit.predict("run", "cuts.csv", settings={"cast": "A"}).table
    assert predictions.rate[0] == pytest.approx(RATES_BY_CAST["A"], abs=0.02)

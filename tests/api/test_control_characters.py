"""Users' text never reaches a terminal as an escape sequence."""

import json

import pytest

import adfit
from tests.helpers import invoke_cli

ESCAPE_CHARACTERS = "\x1b\x07\x9b\u202e"
AD_ID = "a\x1b]0;title\x07\x9b2J\u202ez"

pytestmark = pytest.mark.usefixtures("write_tables")


@pytest.fixture
def write_tables(dataset_copy):
    cuts = dataset_copy[:2].assign(id=[AD_ID, "b"], **{AD_ID: "an ignored column"})
    cuts.to_csv("cuts.csv", index=False)
    cuts.assign(video="absent.mp4").to_csv("absent.csv", index=False)
    cuts.assign(id=AD_ID).to_csv("repeated.csv", index=False)


@pytest.mark.parametrize(
    ("command", "exit_status"),
    [
        ("adfit compare run cuts.csv", 0),
        ("adfit explain run cuts.csv", 0),
        ("adfit predict run absent.csv --out scores.csv", 3),
        ("adfeat extract absent.csv", 3),
        ("adfeat extract repeated.csv", 1),
        (f"adfeat extract cuts.csv {AD_ID}", 2),
    ],
)
def test_commands_print_the_id_escaped(command, exit_status):
    output = invoke_cli(command, exit_status=exit_status).output
    assert "a\\u001b]0;title" in output
    assert not set(output) & set(ESCAPE_CHARACTERS)


def test_json_output_is_escaped_and_keeps_the_id():
    output = invoke_cli("adfit compare run cuts.csv --json").stdout
    assert not set(output) & set(ESCAPE_CHARACTERS)
    assert AD_ID in json.loads(output)["targets"]["liking"]["ads"]


def test_result_is_displayed_escaped():
    assert not set(repr(adfit.predict("run", "cuts.csv", cache="cache"))) & set(ESCAPE_CHARACTERS)

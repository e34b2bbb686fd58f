"""No command replaces a file that is not its own earlier output."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.extraction.helpers import list_shards
from tests.helpers import invoke_cli, write_test_clip

COMMANDS = {
    "predict": "adfit predict run new.csv --out",
    "survey": "adfit survey answers.csv --question liking=4,5 --out",
    "transcribe": "adfeat transcribe new.csv --out",
    "pretrain": "adfeat pretrain sounds.csv --out",
}
PROTECTED_PATHS = [
    *("ads.csv", "new.csv", "answers.csv", "sounds.csv", "clips/000.mp4", "clips/001.mp4", "master"),
    *("run/model.json", "run/model.safetensors", "run/predictions.csv", "cache/index.json", "cache/features.h5"),
]


@pytest.fixture(autouse=True)
def write_inputs(dataset_copy):
    dataset_copy[:1].to_csv("new.csv", index=False)
    Path("answers.csv").write_text("id,liking,recall\n000,5,4\n000,1,2\n000,3,3\n")
    Path("sounds.csv").write_text("audio,label\na.wav,dog\n")
    shutil.copy("clips/002.mp4", "master")  # a clip without a suffix


@pytest.mark.parametrize("command", COMMANDS)
def test_existing_files_of_other_kinds_are_never_replaced(command):
    for path in [*map(Path, PROTECTED_PATHS), *Path("cache").glob("audio/*/*")]:
        content = path.read_bytes()
        assert "--out" in invoke_cli(COMMANDS[command], path, exit_status=1).stderr
        assert path.read_bytes() == content


@pytest.mark.parametrize("path", ["clips", os.devnull, "offline.mp4", "ads.csv/scores.csv", "scores.xls"])
def test_unsuitable_path_is_rejected(path):
    assert "--out" in invoke_cli(COMMANDS["predict"], path, exit_status=1).stderr


@pytest.mark.parametrize("filename", ["scores.csv", "scores.tsv", "scores.xlsx", "scores"])
def test_earlier_scores_and_an_empty_file_are_replaced(filename):
    Path(filename).touch()
    invoke_cli(COMMANDS["predict"], filename)
    earlier_content = Path(filename).read_bytes()
    invoke_cli("adfit predict run ads.csv --out", filename)
    assert Path(filename).read_bytes() != earlier_content


def test_scores_with_an_added_column_are_not_replaced():
    invoke_cli(COMMANDS["predict"], "scores.csv")
    pd.read_csv("scores.csv").assign(comment="approved").to_csv("scores.csv", index=False)
    assert "not an earlier output" in invoke_cli(COMMANDS["predict"], "scores.csv", exit_status=1).stderr


def test_earlier_rates_are_replaced_unless_they_are_an_input():
    invoke_cli(COMMANDS["survey"], "rates.csv")
    invoke_cli("adfit survey answers.csv --question recall=4,5 --ads ads.csv --out rates.csv")
    invoke_cli("adfit survey answers.csv --question recall=4 --ads ads.csv --out rates.csv")
    assert list(pd.read_csv("rates.csv").columns[-2:]) == ["recall", "recall_n"]
    assert "also an input" in invoke_cli(COMMANDS["survey"], "rates.csv", "--ads", "rates.csv", exit_status=1).stderr


@pytest.mark.parametrize(
    ("command", "filename"),
    [
        ("adfit train tables/predictions.csv --target liking --out tables", "predictions.csv"),
        ("adfit evaluate tables/predictions.csv --target liking --out tables", "predictions.csv"),
        ("adfit ablate tables/ablation.csv --target liking --out tables", "ablation.csv"),
        ("adfeat extract tables/failures.csv --cache tables", "failures.csv"),
    ],
)
def test_input_in_the_output_directory_is_not_replaced(command, filename):
    Path("tables").mkdir()
    shutil.copy("ads.csv", Path("tables", filename))
    assert "also an input" in invoke_cli(command, exit_status=1).stderr


def test_scoring_reads_the_default_cache_but_stores_features_only_with_the_option(dataset_copy):
    shutil.rmtree("clips")
    write_test_clip(Path("unreleased.mp4"), seed=99)
    dataset_copy[:2].assign(video=["clips/000.mp4", "unreleased.mp4"]).to_csv("new.csv", index=False)
    shard_paths = list_shards("cache")
    invoke_cli("adfit predict run new.csv --out scores.csv")
    assert pd.read_csv("scores.csv").liking.notna().all()
    assert list_shards("cache") == shard_paths
    invoke_cli("adfit predict run new.csv --out scores.csv --cache cache")
    assert len(list_shards("cache")) == len(shard_paths) + 2  # frames and audio


@pytest.mark.parametrize(
    ("command", "filename"),
    [
        *(("adfit train ads.csv --target liking --out", name) for name in ("model.safetensors", "predictions.csv")),
        ("adfit explain run new.csv --out", "report.html"),
        ("adfeat extract ads.csv --cache", "failures.csv"),
    ],
)
def test_foreign_file_in_the_output_directory_is_not_replaced(command, filename):
    Path("project").mkdir()
    Path("project", filename).write_text("id,notes\n")
    assert "not an earlier output" in invoke_cli(command, "project", exit_status=1).stderr


@pytest.mark.parametrize("command", ["train", "evaluate", "ablate"])
def test_training_command_replaces_its_earlier_output(command):
    for _ in range(2):
        invoke_cli(f"adfit {command} ads.csv --target liking --recipe linear --out result")


@pytest.mark.parametrize("command", ["compare", "explain"])
def test_scoring_command_replaces_its_earlier_output(command):
    for _ in range(2):
        invoke_cli(f"adfit {command} run clips/000.mp4 clips/001.mp4 --out result")


def test_workbook_with_an_added_sheet_is_not_replaced():
    invoke_cli(COMMANDS["predict"], "scores.csv")
    with pd.ExcelWriter("scores.xlsx") as writer:
        pd.read_csv("scores.csv").to_excel(writer, index=False)
        pd.DataFrame({"note": ["approved"]}).to_excel(writer, sheet_name="Notes")
    assert "not an earlier output" in invoke_cli(COMMANDS["predict"], "scores.xlsx", exit_status=1).stderr


def test_rated_table_of_other_ads_is_not_replaced(dataset_copy):
    dataset_copy.assign(id="old" + dataset_copy.id, liking_n=100).to_csv("master.csv", index=False)
    assert "not an earlier" in invoke_cli(COMMANDS["survey"], "master.csv", "--ads", "ads.csv", exit_status=1).stderr

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfit
from tests.helpers import get_imported_modules, invoke_cli, write_test_clip

pytestmark = pytest.mark.usefixtures("dataset_copy")


def read_cache_metadata():
    return {name: Path("cache", name).read_bytes() for name in ("index.json", "features.h5", "failures.csv")}


def test_two_model_files_score_clips_without_a_cache_as_training_did(dataset_copy):
    Path("model").mkdir()
    for filename in ("model.json", "model.safetensors"):
        shutil.copy(Path("run", filename), "model")
    shutil.rmtree("cache")
    predictions = adfit.predict("model", "ads.csv").table
    assert predictions.id.tolist() == dataset_copy.id.tolist()
    np.testing.assert_allclose(predictions.liking, pd.read_csv("run/predictions.csv").liking, atol=0.002)
    assert not Path("cache").exists()


def test_unreadable_clip_is_reported_and_the_others_are_scored():
    Path("bad.mp4").write_text("not a clip")
    result = invoke_cli("adfit predict run clips/000.mp4 bad.mp4 --out scores.csv", exit_status=3)
    assert "bad: it is not a video" in result.stderr
    assert pd.read_csv("scores.csv").liking.notna().tolist() == [True, False]


@pytest.mark.parametrize("command", ["predict run bad.mp4 --out scores.csv", "explain run bad.mp4 --out explanation"])
def test_unreadable_clip_is_reported_when_it_is_the_only_one(command):
    Path("bad.mp4").write_text("not a clip")
    assert "bad: it is not a video" in invoke_cli(f"adfit {command}", exit_status=3).stderr


def test_scoring_does_not_modify_the_cache_index_view_or_failures():
    expected = read_cache_metadata()
    write_test_clip(Path("new.mp4"), seed=77)
    Path("bad.mp4").write_text("not a clip")
    invoke_cli("adfit predict run new.mp4 bad.mp4 --out scores.csv", exit_status=3)
    assert read_cache_metadata() == expected


def test_clip_that_was_scored_before_needs_no_encoder():
    write_test_clip(Path("new.mp4"), seed=77)
    invoke_cli("adfit predict run new.mp4 --out scores.csv --cache cache")
    modules = get_imported_modules("import adfit; adfit.predict('run', 'new.mp4', cache='cache')")
    assert not modules & {"transformers", "dask"}


def test_input_table_is_not_overwritten():
    expected = Path("ads.csv").read_bytes()
    assert "never overwritten" in invoke_cli("adfit predict run ads.csv --out ads.csv", exit_status=1).stderr
    assert Path("ads.csv").read_bytes() == expected

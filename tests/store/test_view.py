"""features.h5, as a user reads it with h5py."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import adfeat
from bench.random_encoders import TINY_CONFIG, save_bert
from tests.extraction.helpers import AD_COUNT, list_shards, read_feature_matrix, run_extraction
from tests.helpers import invoke_cli, read_feature_view, write_test_clip


@pytest.fixture(scope="module")
def moved_cache(tmp_path_factory, tiny_encoders):
    """The cache of four ads with different modalities. It has been renamed, and is outside the working directory."""
    directory = tmp_path_factory.mktemp("view")
    write_test_clip(directory / "clip.mp4", seed=1)
    write_test_clip(directory / "silent.mp4", seed=2, has_audio=False)
    Image.new("RGB", (50, 40), "red").save(directory / "still.png")
    rows = [
        ("007", "clip.mp4", "Hello"),
        ("silent", "silent.mp4", ""),
        ("still", "still.png", ""),
        ("script", "", "Bye"),
    ]
    pd.DataFrame(rows, columns=["id", "video", "narration"]).to_csv(directory / "ads.csv", index=False)
    result = adfeat.extract(directory / "ads.csv", directory / "cache", encoders=tiny_encoders)
    assert (result.clips, result.texts) == (3, 2)
    return (directory / "cache").rename(directory / "moved cache")


@pytest.mark.parametrize(
    ("stream", "expected_ids"),
    [("frames", ["007", "silent", "still"]), ("audio", ["007"]), ("text", []), ("narration", ["007", "script"])],
)
def test_view_has_a_row_for_each_ad_and_nan_for_missing_modalities(moved_cache, stream, expected_ids):
    features_by_id = read_feature_view(moved_cache, stream)
    assert list(features_by_id) == ["007", "silent", "still", "script"]
    for ad_id, features in features_by_id.items():
        assert np.isfinite(features).all() if ad_id in expected_ids else np.isnan(features).all()


def test_still_image_has_the_same_features_for_every_frame(moved_cache):
    assert len(np.unique(read_feature_view(moved_cache, "frames")["still"], axis=0)) == 1


def test_view_has_float16_features_durations_and_encoder_names(moved_cache, tiny_encoders):
    with h5py.File(moved_cache / "features.h5") as view:
        assert view["audio"].shape == (4, 128, 161)
        assert view["audio"].dtype == np.float16
        assert view["duration"][0] == 1.0
        assert view["frames"].attrs["source"] == tiny_encoders.frames


def test_view_shows_the_last_encoder_and_the_cache_retains_the_previous_one(dataset_copy, tiny_encoders):
    original_features = read_feature_matrix("cache", "text")
    other_directory = save_bert(Path("other").resolve(), **TINY_CONFIG | {"hidden_size": 16})
    assert run_extraction(dataset_copy, replace(tiny_encoders, text=other_directory)) == (0, 2 * AD_COUNT)
    assert read_feature_matrix("cache", "text").shape == (AD_COUNT, 16)

    assert run_extraction(dataset_copy, tiny_encoders) == (0, 0)
    assert np.array_equal(read_feature_matrix("cache", "text"), original_features)
    assert str(other_directory) in invoke_cli("adfeat status").stdout


def test_commands_work_while_the_view_is_open(dataset_copy):
    expected = read_feature_matrix("cache", "frames")
    dataset_copy.loc[0, "text"] = "New words"
    with h5py.File("cache/features.h5") as view:
        open_datasets = [view[stream] for stream in ("frames", "text")]
        assert all(np.isfinite(dataset[:]).all() for dataset in open_datasets)  # this opens the shards
        assert adfeat.status().ad_count == AD_COUNT
        assert adfeat.verify() == []
        assert run_extraction(dataset_copy, None) == (0, 1)
        assert np.array_equal(view["frames"][:].reshape(AD_COUNT, -1), expected)
    assert np.array_equal(read_feature_matrix("cache", "frames"), expected)


def test_reading_from_a_missing_shard_raises_an_error(dataset_copy):
    (shard_path,) = list_shards("cache/text")
    shard_path.unlink()
    with h5py.File("cache/features.h5") as view:
        assert np.isfinite(view["frames"][:]).all()
        assert view["text"].fillvalue == np.inf  # what HDF5 1 reads instead
        with pytest.raises(OSError, match="read data"):
            view["text"][3]
    assert f"{shard_path} is missing" in invoke_cli("adfeat status", exit_status=1).stderr

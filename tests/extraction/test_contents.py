"""Features are keyed by content, so only new content is encoded."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import adfeat
from tests.extraction.helpers import read_feature_matrix, run_extraction
from tests.helpers import read_feature_view, write_test_clip

FIXED_TIMESTAMP_SECONDS = 1e9


def test_changed_metadata_encodes_nothing(dataset_copy, tiny_encoders):
    assert run_extraction(dataset_copy.assign(grp=1), tiny_encoders) == (0, 0)


def test_moved_clips_keep_their_features(dataset_copy, tiny_encoders):
    expected = read_feature_matrix("cache", "frames")
    Path("clips").rename("moved")
    dataset_copy["video"] = dataset_copy.video.str.replace("clips", "moved")
    assert run_extraction(dataset_copy, tiny_encoders) == (0, 0)
    assert np.array_equal(read_feature_matrix("cache", "frames"), expected)


def test_only_the_edited_narration_is_encoded(dataset_copy, tiny_encoders):
    dataset_copy.loc[3, "narration"] = "Something else"
    assert run_extraction(dataset_copy, tiny_encoders) == (0, 1)


def test_changed_whitespace_encodes_nothing(dataset_copy, tiny_encoders):
    dataset_copy.loc[4, "narration"] = "  " + dataset_copy.narration[4].replace(" ", "\n")
    assert run_extraction(dataset_copy, tiny_encoders) == (0, 0)


def test_new_clip_and_its_copy_are_encoded_once(dataset_copy, tiny_encoders):
    original_features = read_feature_view("cache", "frames")
    shutil.copy(write_test_clip(Path("new.mp4"), seed=99), "copy.mp4")
    new_ads = pd.DataFrame({"id": ["new", "copy"], "video": ["new.mp4", "copy.mp4"]})
    assert run_extraction(pd.concat([dataset_copy, new_ads]), tiny_encoders) == (1, 0)
    features = read_feature_view("cache", "frames")
    assert np.array_equal(features["new"], features["copy"])
    for ad_id, expected in original_features.items():
        assert np.array_equal(features[ad_id], expected)


def test_replaced_file_with_the_same_size_and_mtime_is_encoded_again(tiny_encoders):
    table = pd.DataFrame({"video": ["a.bmp"]})
    features = {}
    for color in ("red", "blue"):
        Image.new("RGB", (32, 32), color).save("a.bmp")
        os.utime("a.bmp", (FIXED_TIMESTAMP_SECONDS, FIXED_TIMESTAMP_SECONDS))
        assert run_extraction(table, tiny_encoders) == (1, 0)
        features[color] = read_feature_view("cache", "frames")["a"]
    assert not np.allclose(features["red"], features["blue"])


def test_absent_clips_keep_their_cached_features(dataset_copy, tiny_encoders):
    shutil.rmtree("clips")
    dataset_copy.loc[0, "text"] = "New words"
    assert run_extraction(dataset_copy, tiny_encoders) == (0, 1)
    assert np.isfinite(read_feature_matrix("cache", "frames")).all()


def test_filenames_that_are_not_utf8_are_supported(tiny_encoders):
    write_test_clip(Path("clips/a.mp4"), seed=1).rename(os.fsdecode("clips/新.mp4".encode("cp932")))
    Path(os.fsdecode("clips/空.mp4".encode("cp932"))).touch()
    result = adfeat.extract("clips", encoders=tiny_encoders)
    assert result.clips == 1
    assert list(result.failures.values()) == ["the file is empty"]
    assert len(read_feature_view("cache", "frames")) == 2

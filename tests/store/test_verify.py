import shutil
from pathlib import Path

import numpy as np
import pytest

import adfeat
import adfit
from tests.extraction.helpers import AD_COUNT, list_shards, read_feature_matrix, run_extraction
from tests.helpers import invoke_cli
from tests.store.helpers import list_cached_ids
from tests.store.test_index_file import FORMAT_1_CACHE_DIRECTORY

pytestmark = pytest.mark.usefixtures("dataset_copy")

MAX_CORRUPTED_ROWS = 6  # a row has 41,216 bytes
CORRUPTIONS = {"altered bytes": b"\x3c\x11" * 8, "zero-filled range": bytes(200_000)}


def corrupt_audio_shard(corruption_name):
    """Overwrite part of a shard's features, and return its path."""
    path = list_shards("cache/audio")[0]
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(CORRUPTIONS[corruption_name])
    return path


@pytest.mark.parametrize("corruption_name", CORRUPTIONS)
def test_training_on_a_damaged_shard_fails_and_suggests_verify(corruption_name):
    corrupt_audio_shard(corruption_name)
    assert "adfeat verify" in invoke_cli("adfit train ads.csv --target liking --out retrained", exit_status=1).stderr


@pytest.mark.parametrize("corruption_name", CORRUPTIONS)
def test_damaged_shard_is_quarantined_and_only_its_damaged_rows_are_recomputed(
    dataset_copy, tiny_encoders, corruption_name
):
    expected_features = read_feature_matrix("cache", "audio")
    frame_shards = list_shards("cache/frames")
    damaged_path = corrupt_audio_shard(corruption_name)
    assert damaged_path.name in invoke_cli("adfeat verify", exit_status=1).stdout
    assert len(list(Path("cache/damaged").iterdir())) == 1

    lost_count = AD_COUNT - len(list_cached_ids("audio"))
    assert 1 <= lost_count <= MAX_CORRUPTED_ROWS
    assert run_extraction(dataset_copy, tiny_encoders) == (lost_count, 0)
    assert list_shards("cache/frames") == frame_shards
    assert np.array_equal(read_feature_matrix("cache", "audio"), expected_features)
    invoke_cli("adfeat verify")


def test_deleted_shard_is_reported_and_its_features_are_recomputed(dataset_copy, tiny_encoders):
    (shard_path,) = list_shards("cache/text")
    shard_path.unlink()
    assert adfeat.verify() == [shard_path]
    assert run_extraction(dataset_copy, tiny_encoders) == (0, AD_COUNT)


INDEX_CORRUPTIONS = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-2]),
    "altered but valid JSON": lambda path: path.write_bytes(path.read_bytes().replace(b'"007"', b'"107"')),
    "deleted": Path.unlink,
}


def assert_pruned_cache_has_frames(expected_frames):
    """With the clips absent, run the commands that follow a repair."""
    assert adfeat.extract("ads.csv").failures == {}
    adfeat.prune(confirm=True)
    assert np.array_equal(read_feature_matrix("cache", "frames"), expected_frames)
    assert adfeat.verify() == []


@pytest.mark.parametrize("corruption_name", INDEX_CORRUPTIONS)
def test_damaged_index_is_restored_from_its_backup(corruption_name):
    expected_frames = read_feature_matrix("cache", "frames")
    shutil.rmtree("clips")
    INDEX_CORRUPTIONS[corruption_name](Path("cache/index.json"))
    assert "adfeat verify" in invoke_cli("adfeat extract ads.csv", exit_status=1).stderr
    assert adfeat.verify() == [Path("cache/index.json")]
    assert_pruned_cache_has_frames(expected_frames)


def test_index_and_backup_are_rebuilt_from_the_view():
    expected_frames = read_feature_matrix("cache", "frames")
    shutil.rmtree("clips")
    for name in ("index.json", "index.backup.json"):
        Path("cache", name).write_text("")
    assert len(adfeat.verify()) == 2
    adfeat.prune(confirm=True)
    assert_pruned_cache_has_frames(expected_frames)
    assert list(adfeat.status().tables.values()) == [AD_COUNT]


def test_without_texts_only_the_paths_in_a_truncated_index_identify_recovered_ads(dataset_copy):
    table = dataset_copy[["id", "video"]]
    table.to_csv("ads.csv", index=False)
    adfeat.extract("ads.csv")
    shutil.rmtree("clips")
    Path("cache/index.backup.json").unlink()
    INDEX_CORRUPTIONS["truncated"](Path("cache/index.json"))
    adfeat.verify()
    assert len(adfeat.extract(table.assign(video="other/" + table.video)).failures) == AD_COUNT
    adfeat.prune(confirm=True)
    assert adfeat.extract("ads.csv").failures == {}


def test_format_1_index_is_rebuilt_from_the_view():
    shutil.copytree(FORMAT_1_CACHE_DIRECTORY.parent, "old")
    Path("ads.csv").unlink()  # the fixture's index has this relative path
    expected = adfit.predict("old/model", "old/ads.csv", cache="old/cache").table
    Path("old/cache/index.json").write_text("{")
    adfeat.verify("old/cache")
    adfeat.prune("old/cache", confirm=True)
    result = adfit.predict("old/model", "old/ads.csv", cache="old/cache")
    assert result.failures == {}
    assert result.table.equals(expected)


def test_clips_without_any_record_are_not_pruned(tiny_encoders):
    for name in ("index.json", "index.backup.json", "features.h5"):
        Path("cache", name).write_text("")
    adfeat.verify()
    adfeat.prune(confirm=True)
    assert adfeat.extract("ads.csv", encoders=tiny_encoders).clips == 0


def test_another_programs_index_is_not_quarantined():
    Path("index.json").write_text('{"name": "site"}')
    assert "not a cache" in invoke_cli("adfeat verify --cache .", exit_status=1).stderr
    assert Path("index.json").read_text() == '{"name": "site"}'

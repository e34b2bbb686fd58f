import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import adfeat
from adfeat.store.index import AdRecord, Index, TableRecord
from adfeat.store.index_file import save_index
from adfeat.store.shards import ShardStore
from bench.random_encoders import TINY_CONFIG, save_siglip
from tests.extraction.helpers import AD_COUNT, STREAMS, list_shards, read_feature_matrix, run_extraction
from tests.helpers import RecordingProgress, invoke_cli, read_feature_view
from tests.store.helpers import FINGERPRINT, create_entry, list_cached_ids

RETAINED_AD_COUNT = 20


@pytest.fixture
def retained_table(dataset_copy, tiny_encoders):
    """The first ads, all with one new text. It is saved as retained.csv and extracted."""
    table = dataset_copy[:RETAINED_AD_COUNT].assign(text="One caption")
    table.to_csv("retained.csv", index=False)
    adfeat.extract("retained.csv", encoders=tiny_encoders)
    return table


def get_cache_size():
    return sum(store.size_bytes for store in adfeat.status().stores)


def test_prune_lists_the_ads_and_deletes_nothing_without_confirmation(retained_table):
    assert "020, 021" in invoke_cli("adfeat prune retained.csv", exit_status=1).stdout
    assert len(read_feature_view("cache", "frames")) == AD_COUNT


def test_prune_deletes_the_unused_rows(retained_table):
    initial_size_bytes = get_cache_size()
    unused_row_count = AD_COUNT + 3 * (AD_COUNT - RETAINED_AD_COUNT)  # each old text; the other ads' other streams
    assert f"Rows that no ad uses: {unused_row_count}" in invoke_cli("adfeat prune retained.csv --yes").stdout
    assert get_cache_size() < initial_size_bytes
    assert "nothing to prune" in invoke_cli("adfeat prune").stdout


def test_prune_preserves_the_features_of_the_retained_ads(retained_table, tiny_encoders):
    original_features = read_feature_view("cache", "frames")
    adfeat.prune(ads="retained.csv", confirm=True)
    features_by_id = read_feature_view("cache", "frames")
    assert list(features_by_id) == list(retained_table.id)
    for ad_id, features in features_by_id.items():
        assert np.array_equal(features, original_features[ad_id])
    assert adfeat.extract("retained.csv", encoders=tiny_encoders).clips == 0


def test_prune_deletes_inactive_encoders(dataset_copy):
    ShardStore(Path("cache"), "text", FINGERPRINT).write_shard([create_entry(0)])
    assert adfeat.prune(confirm=True).encoders == ["text: example/model"]
    assert len(adfeat.status().stores) == len(STREAMS)


@pytest.mark.parametrize("row_number", range(4))  # shards are sorted by hash, so several contents cover both orders
def test_prune_retains_a_row_that_is_in_two_shards(row_number):
    cache_directory = Path("cache")
    required_entry = create_entry(row_number)
    unused_entry = create_entry(99)
    store = ShardStore(cache_directory, "text", FINGERPRINT)
    store.write_shard([required_entry])
    store.write_shard([required_entry, unused_entry])
    record = AdRecord(id="ad", video="", path="", clip_hash="", text_hash=required_entry.key, narration_hash="")
    save_index(Index(tables=[TableRecord(ads={"ad": record})], encoder_sets=[{"text": FINGERPRINT}]), cache_directory)
    adfeat.prune(cache_directory, confirm=True)
    assert list(store.get_locations()) == [required_entry.key]


def test_prune_is_rejected_after_an_interrupted_extraction(dataset_copy, tiny_encoders):
    progress = RecordingProgress(on_clips=Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, progress=progress)
    assert "was interrupted" in invoke_cli("adfeat prune --yes --cache new", exit_status=1).stderr


def test_python_function_deletes_nothing_unless_confirmed(retained_table):
    shard_paths = list_shards("cache")
    assert len(adfeat.prune(ads="retained.csv").ad_ids) == AD_COUNT - RETAINED_AD_COUNT
    assert list_shards("cache") == shard_paths
    assert adfeat.status().ad_count == AD_COUNT


def test_ads_that_the_table_lacks_are_kept_if_their_clips_are_absent_or_overwritten(retained_table):
    adfeat.extract("ads.csv")
    Path("clips/025.mp4").unlink()
    Path("clips/026.mp4").write_bytes(b"another ad")
    assert "clips are absent: 2 ads (025, 026)" in invoke_cli("adfeat prune retained.csv --yes").stdout
    assert list_cached_ids() == {*retained_table.id, "025", "026"}


def test_named_ad_is_deleted_although_its_clip_is_absent(dataset_copy):
    shutil.rmtree("clips")
    plan = adfeat.prune(remove="025", confirm=True)
    assert (plan.ad_ids, plan.row_count) == (["025"], len(STREAMS))
    assert list_cached_ids() == set(dataset_copy.id) - {"025"}


def test_named_table_is_deleted_except_for_the_ads_that_another_table_has(retained_table):
    adfeat.prune(remove=["retained.csv"], confirm=True)
    assert len(adfeat.status().tables) == 1
    assert len(list_cached_ids()) == AD_COUNT


def test_unknown_name_is_rejected(dataset_copy):
    assert "no ad or table 25" in invoke_cli("adfeat prune --remove 25 --yes", exit_status=1).stderr


def test_failed_extraction_with_wrong_paths_and_pruning_lose_no_absent_clip(dataset_copy):
    expected = read_feature_matrix("cache", "frames")
    run_extraction(dataset_copy, None)
    shutil.rmtree("clips")
    run_extraction(dataset_copy.assign(video="moved/" + dataset_copy.video), None)
    assert adfeat.status().failure_count == AD_COUNT
    adfeat.prune(confirm=True)
    assert run_extraction(dataset_copy, None) == (0, 0)
    assert np.array_equal(read_feature_matrix("cache", "frames"), expected)


def test_inactive_encoder_is_kept_while_the_active_one_lacks_an_ad(dataset_copy, tiny_encoders):
    Path("clips/025.mp4").unlink()
    expected = read_feature_view("cache", "frames")["025"]
    other_directory = save_siglip(Path("other").resolve(), **TINY_CONFIG | {"num_hidden_layers": 3})
    assert list(adfeat.extract("ads.csv", encoders=adfeat.Choice(frames=other_directory)).failures) == ["025"]
    assert adfeat.prune(confirm=True).is_empty
    assert run_extraction(dataset_copy, tiny_encoders) == (0, 0)
    assert np.array_equal(read_feature_view("cache", "frames")["025"], expected)


def test_quarantined_shard_is_kept_while_its_clips_are_absent(dataset_copy):
    run_extraction(dataset_copy, None)
    list_shards("cache/audio")[0].write_bytes(b"damaged")
    Path("clips").rename("offline")
    adfeat.verify()
    adfeat.prune(confirm=True)
    assert len(list(Path("cache/damaged").iterdir())) == 1
    Path("offline").rename("clips")
    adfeat.prune(confirm=True)
    assert not list(Path("cache/damaged").iterdir())


def test_absent_copy_of_an_archive_stays_reachable(dataset_copy):
    adfeat.extract("ads.csv")
    shutil.copytree("clips", "copy/clips")
    adfeat.extract(shutil.copy("ads.csv", "copy"))
    shutil.rmtree("copy/clips")
    adfeat.prune(ads="ads.csv", confirm=True)
    assert adfeat.extract("copy/ads.csv").failures == {}

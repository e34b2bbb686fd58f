import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import adfeat
from adfeat.errors import CacheError
from adfeat.store.index import AdRecord, FileHash, Index, TableRecord
from adfeat.store.index_file import load_index, save_index
from tests.extraction.helpers import STREAMS, read_feature_matrix
from tests.store.helpers import FINGERPRINT

FORMAT_1_CACHE_DIRECTORY = Path(__file__).parents[1] / "format_1" / "cache"


def test_format_1_index_is_loaded_into_the_corresponding_fields():
    index = load_index(FORMAT_1_CACHE_DIRECTORY)
    (table,) = index.tables
    assert table.path == "ads.csv"
    assert len(table.ads) == 24
    assert table.ads["ad000000"] == AdRecord(
        id="ad000000",
        video="clips/ad000000.mp4",
        path="clips/ad000000.mp4",
        clip_hash="d4c92f99a14c7b77c6ab21aae47c4048",
        text_hash="9a98fef852e95a2bd45066b51e003cd7",
        narration_hash="22ae44c3426d0bcaa04393a4a85fa329",
    )
    for stream, fingerprint in index.get_active_encoders().items():
        assert (FORMAT_1_CACHE_DIRECTORY / stream / fingerprint.digest).is_dir()


def test_format_1_cache_keeps_its_features_through_extraction_and_pruning():
    shutil.copytree(FORMAT_1_CACHE_DIRECTORY.parent, "old")
    expected = {stream: read_feature_matrix("old/cache", stream) for stream in STREAMS}
    result = adfeat.extract("old/ads.csv", "old/cache")
    assert (result.clips, result.texts, result.failures) == (0, 0, {})
    assert adfeat.prune("old/cache", confirm=True).is_empty
    assert json.loads(Path("old/cache/index.json").read_bytes())["format_version"] == 2
    for stream in STREAMS:
        assert np.array_equal(read_feature_matrix("old/cache", stream), expected[stream])


def test_clip_whose_record_format_1_overwrote_is_not_pruned():
    shutil.copytree(FORMAT_1_CACHE_DIRECTORY, "cache")
    document = json.loads(Path("cache/index.json").read_bytes())
    clip_hash = document["ads"].pop("ad000000")[2]
    document["files"]["/offline/ad000000.mp4"] = ["1:2:3", clip_hash]
    Path("cache/index.json").write_text(json.dumps(document))
    plan = adfeat.prune()
    assert (plan.protected_ids, plan.row_count) == (["/offline/ad000000.mp4"], 2)  # only its two texts


def test_index_with_every_field_set_round_trips(tmp_path):
    ad = AdRecord("a", "a.mp4", "/clips/a.mp4", "clip hash", "text hash", "narration hash")
    table = TableRecord(
        path="/ads.xlsx",
        base_directory="/",
        cache_directory="/cache",
        content_hash="table hash",
        read_options=adfeat.ReadOptions("Sheet 2", "cp932", {"File": "video"}, ",", "dmy"),
        ads={"a": ad},
        failures={"a": "no such file"},
        superseded_ads=(ad._replace(path="/old.mp4"),),
    )
    index = Index(
        tables=[table, TableRecord(ads={"a": ad})],
        file_hashes={"/clips/a.mp4": FileHash("1:2:3", "clip hash")},
        encoder_sets=[{"text": FINGERPRINT}],
        pending_encoders={"text": FINGERPRINT},
        chosen_sources={"audio": ["soundnet"]},
    )
    save_index(index, tmp_path)
    assert load_index(tmp_path) == index
    assert len(json.loads((tmp_path / "index.json").read_bytes())["ads"]) == 2  # the tables share one record


def test_cache_from_a_newer_release_is_rejected(tmp_path):
    (tmp_path / "index.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(CacheError, match="format version 3, from a newer adeffect"):
        adfeat.status(tmp_path)


def test_format_1_ads_of_another_directory_become_a_table_of_their_own():
    document = json.loads((FORMAT_1_CACHE_DIRECTORY / "index.json").read_bytes()) | {"table": "/new/ads.csv"}
    for ad_index, fields in enumerate(document["ads"].values()):
        fields[1] = f"/{'old' if ad_index < 10 else 'new'}/{fields[0]}"
    Path("index.json").write_text(json.dumps(document))
    tables = load_index(Path()).get_named_tables()
    assert {name: len(table.ads) for name, table in tables.items()} == {"/new/ads.csv": 14, "/old": 10}

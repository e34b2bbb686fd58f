"""Which tables share features for absent clips, and which read options a table inherits."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfeat
import adfit
from adfeat.errors import TableError
from tests.extraction.helpers import AD_COUNT
from tests.helpers import RecordingProgress, invoke_cli, read_feature_view, write_test_clip


@pytest.fixture
def table(dataset_copy):
    """The copied archive, after the cache has recorded its new location."""
    adfeat.extract("ads.csv")
    return dataset_copy


def save_table(frame, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def get_failed_ids(table_path, cache_directory="cache"):
    return list(adfit.predict("run", table_path, cache=cache_directory).failures)


@pytest.mark.parametrize("row_count", [1, AD_COUNT])
def test_absent_clip_does_not_get_the_features_of_another_archive(table, row_count):
    assert get_failed_ids(save_table(table[:row_count], "other/ads.csv")) == list(table.id[:row_count])


def test_absent_clip_does_not_get_the_features_of_an_offline_archive(table):
    shutil.rmtree("clips")
    Path("ads.csv").unlink()
    other_table = table.drop(columns=["text", "narration"])
    assert get_failed_ids(save_table(other_table, "other/ads.csv")) == list(table.id)


def test_another_table_of_the_same_absent_clips_gets_their_features(table):
    shutil.rmtree("clips")
    subset = table[:2].assign(video="../" + table.video)
    assert get_failed_ids(save_table(subset, "subsets/ads.csv")) == []


def test_table_that_moved_without_its_clips_and_gained_a_column_keeps_its_features(table):
    shutil.rmtree("clips")
    Path("ads.csv").unlink()
    assert adfeat.extract(save_table(table.assign(recall=0.5), "laptop/ads.csv")).failures == {}
    assert list(adfeat.status().tables) == [str(Path("laptop/ads.csv").resolve())]


def test_copy_of_the_cache_and_the_table_is_enough_for_bare_commands(table):
    shutil.copytree("cache", "copy/cache")
    save_table(table[:25], "copy/ads.csv")
    assert "25 of 25 ads are ready" in invoke_cli("adfeat extract --cache copy/cache").stdout


def test_copied_cache_is_not_matched_with_an_archive_whose_clips_differ(table):
    shutil.copytree("cache", "copy/cache")
    write_test_clip(Path("copy", table.video[0]), seed=99)
    assert get_failed_ids(save_table(table[:2], "copy/ads.csv"), "copy/cache") == ["001"]


def test_absent_clip_keeps_the_features_of_its_latest_content(table):
    adfeat.extract(save_table(table[:2], "subset.csv"))
    write_test_clip(Path(table.video[0]), seed=99)
    adfeat.extract("ads.csv")
    expected = read_feature_view("cache", "frames")["000"]
    shutil.rmtree("clips")
    adfeat.extract("subset.csv")
    assert np.array_equal(read_feature_view("cache", "frames")["000"], expected)


@pytest.mark.parametrize(("table_path", "video"), [("other/ads.csv", "clips/000.mp4"), ("other.csv", "other/000.mp4")])
def test_two_archives_with_the_same_id_keep_their_own_features(table, table_path, video):
    expected_scores = adfit.predict("run", "ads.csv", cache="cache").table
    expected_features = read_feature_view("cache", "frames")["000"]
    write_test_clip(Path(table_path).parent / video, seed=99)
    progress = RecordingProgress()
    adfeat.extract(save_table(table[:1].assign(video=video, text="Other words"), table_path), progress=progress)
    assert any("has other ads under 1 id (000)" in note for note in progress.notes)
    assert adfeat.prune(confirm=True).is_empty

    features = read_feature_view("cache", "frames")
    assert np.array_equal(features[f"000@{Path('ads.csv').resolve()}"], expected_features)
    assert not np.allclose(features["000"], expected_features)
    shutil.rmtree("clips")
    assert adfit.predict("run", "ads.csv", cache="cache").table.equals(expected_scores)


def test_failure_of_one_table_does_not_affect_another(table):
    shutil.rmtree("clips")
    moved_table = save_table(table.assign(video="moved/" + table.video), "moved.csv")
    assert len(adfeat.extract(moved_table).failures) == AD_COUNT
    evaluation = adfit.train("ads.csv", "liking", "retrained", recipe=adfit.Recipe("linear"))
    assert evaluation.setting.ads["all"] == AD_COUNT


@pytest.fixture
def ambiguous_table(table):
    """Its GRP is 1.25 with the decimal comma that it was extracted with."""
    Path("german.csv").write_text('Code,grp\nz,"1,250"\n')
    adfeat.extract("german.csv", options=adfeat.ReadOptions(decimal=",", columns={"Code": "id"}))


def predict_liking(source):
    return adfit.predict("run", source, cache="cache").table.liking[0]


def test_unchanged_table_keeps_its_decimal_separator(ambiguous_table):
    assert predict_liking("german.csv") == predict_liking(pd.DataFrame({"id": ["z"], "grp": [1.25]}))


def test_another_table_inherits_the_header_mapping_but_not_the_decimal_separator(ambiguous_table):
    Path("other.csv").write_text('Code,grp\nx,"1,250"\n')
    assert predict_liking("other.csv") == predict_liking(pd.DataFrame({"id": ["z"], "grp": [1250]}))


def test_ambiguous_number_in_an_edited_table_is_an_error(ambiguous_table):
    Path("german.csv").write_text('Code,grp\nz,"2,500"\n')
    with pytest.raises(TableError, match="--decimal"):
        adfeat.extract("german.csv")


def test_encoding_of_one_table_is_not_applied_to_another(table):
    Path("french.csv").write_text("id\ncafé\n", encoding="cp1252")
    adfeat.extract("french.csv", options=adfeat.ReadOptions(encoding="cp1252"))
    ad_id = "新発売、まろやかな缶コーヒー"
    Path("japanese.csv").write_text(f"id\n{ad_id}\n", encoding="cp932")
    adfeat.extract("japanese.csv")
    assert ad_id in read_feature_view("cache", "text")


def test_encoding_is_not_applied_to_another_table_at_the_same_path(table):
    Path("new.csv").write_text("id\nчай\n", encoding="cp1251")
    adfeat.extract("new.csv", options=adfeat.ReadOptions(encoding="cp1251"))
    Path("new.csv").write_text("id\ncafé très bon\n", encoding="cp1252")
    adfeat.extract("new.csv")
    assert "café très bon" in read_feature_view("cache", "text")


def test_ambiguous_number_is_an_error_for_a_model_that_needed_a_decimal_separator(table):
    adfit.train("ads.csv", "liking", "run", recipe=adfit.Recipe("linear"), options=adfeat.ReadOptions(decimal=","))
    Path("cuts.csv").write_text('id,grp\nx,"1,250"\n')
    with pytest.raises(TableError, match="--decimal"):
        adfit.predict("run", "cuts.csv")


@pytest.mark.parametrize("table_path", ["ads.csv", "other.csv"])
def test_archives_that_take_turns_at_one_path_keep_their_own_features(table, table_path):
    expected_scores = adfit.predict("run", "ads.csv", cache="cache").table
    shutil.rmtree("clips")
    for seed, video in enumerate(table.video[:3], 100):
        write_test_clip(Path(video), seed)
    other_table = table[:4].assign(text="Other", narration="words")
    assert list(adfeat.extract(save_table(other_table, table_path)).failures) == ["003"]
    adfeat.prune(confirm=True)
    shutil.rmtree("clips")
    assert adfit.predict("run", save_table(table, "ads.csv"), cache="cache").table.equals(expected_scores)


@pytest.mark.parametrize("texts", [{"text": "Other", "narration": "words"}, {"text": "", "narration": ""}])
def test_cache_that_was_copied_alone_is_not_matched_with_the_table_beside_it(table, texts):
    shutil.copytree("cache", "other/cache")
    assert get_failed_ids(save_table(table.assign(**texts), "other/ads.csv"), "other/cache") == list(table.id)


def test_clip_that_was_replaced_after_a_move_never_gets_its_old_features(table):
    shutil.copytree(".", "copy", ignore=shutil.ignore_patterns("copy"))
    write_test_clip(Path("copy", table.video[0]), seed=99)
    adfeat.extract("copy/ads.csv", "copy/cache")
    expected = read_feature_view("copy/cache", "frames")["000"]
    for directory in ("clips", "cache"):
        shutil.rmtree(directory)
    Path("copy/cache").rename("cache")
    assert adfeat.extract("ads.csv").failures == {}
    assert np.array_equal(read_feature_view("cache", "frames")["000"], expected)


def test_directory_whose_name_is_not_utf8_can_share_an_id(table):
    directory = Path(os.fsdecode("新".encode("cp932")))
    write_test_clip(Path("000.mp4"), seed=99)
    directory.mkdir()
    Path("000.mp4").rename(directory / "000.mp4")
    adfeat.extract(directory)
    adfeat.extract("ads.csv")
    assert len(read_feature_view("cache", "frames")) == AD_COUNT + 1
    assert "\\x90V" in invoke_cli("adfeat status").stdout

"""The programme's way from a delivered file to the cache, the scores and the reports."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import adfeat
import adfit
from adfeat.extraction import encoder_selection
from adfeat.media.clip import SAMPLE_RATE
from adfeat.media.write import write_clip
from tests.helpers import RecordingProgress, compute_cosine, invoke_cli, read_feature_view

FRAME_RATE = 15
AD_SECONDS = 2
LEADER_SECONDS = 2
LEADER_NOTE = "cut the first 2.00 s"


@pytest.fixture
def cuts(dataset_copy):
    """A table of one ad, without and with silent black before it."""
    rng = np.random.default_rng(0)
    frames = rng.integers(60, 256, size=(AD_SECONDS * FRAME_RATE, 6, 8, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    waveform = rng.normal(0, 0.1, AD_SECONDS * SAMPLE_RATE)
    write_clip(Path("clean.mp4"), frames, FRAME_RATE, waveform, qp="0")
    padded_frames = np.concatenate([np.zeros_like(frames[: LEADER_SECONDS * FRAME_RATE]), frames])
    write_clip(
        Path("padded.mp4"), padded_frames, FRAME_RATE, np.pad(waveform, (LEADER_SECONDS * SAMPLE_RATE, 0)), qp="0"
    )
    table = pd.DataFrame({"id": ["clean", "padded"], "video": ["clean.mp4", "padded.mp4"]})
    table.to_csv("cuts.csv", index=False)
    return table


def read_view_column(name, cache_directory="cache"):
    with h5py.File(Path(cache_directory, "features.h5")) as view:
        return dict(zip(view["id"].asstr()[:], view[name][:]))


def test_decode_clip_returns_the_programme(cuts):
    clean = adfeat.decode_clip("clean.mp4")
    padded = adfeat.decode_clip("padded.mp4")
    assert padded.frames.shape == (15, 48, 64, 3)
    assert np.array_equal(padded.frames, clean.frames)
    assert (padded.duration, len(padded.waveform)) == (AD_SECONDS, AD_SECONDS * SAMPLE_RATE)
    assert padded.adjustments.list_changes() == [LEADER_NOTE]


@pytest.mark.parametrize(("path", "expected_message"), [("absent.mp4", "no such file"), ("ads.csv", "not a video")])
def test_decode_clip_names_the_file_and_the_cause(dataset_copy, path, expected_message):
    with pytest.raises(adfeat.AdeffectError, match=f"{path}: .*{expected_message}"):
        adfeat.decode_clip(path)


def test_extraction_reports_and_records_the_cut(cuts):
    assert f"padded: {LEADER_NOTE}." in invoke_cli("adfeat extract cuts.csv").stdout
    adfeat.prune(ads="cuts.csv", remove="clean", confirm=True)  # rewrites the shards
    adjustments = json.loads(read_view_column("adjustments")["padded"])
    assert (adjustments["start"], adjustments["file_duration"]) == (LEADER_SECONDS, LEADER_SECONDS + AD_SECONDS)
    assert read_view_column("duration")["padded"] == AD_SECONDS


def test_cut_is_shown_with_the_scores_of_cached_ads(cuts):
    adfeat.extract("cuts.csv")
    assert list(adfit.predict("run", "cuts.csv", cache="cache").table.adjustments) == ["", LEADER_NOTE]
    for command in ("compare", "explain"):
        assert f"padded: {LEADER_NOTE}." in invoke_cli(f"adfit {command} run cuts.csv --out {command}").stdout
        assert LEADER_NOTE in Path(command, "report.html").read_text()
    explanations = json.loads(Path("explain/explain.json").read_bytes())["ads"]
    assert explanations["padded"]["seconds"] == pytest.approx(np.add(explanations["clean"]["seconds"], LEADER_SECONDS))


def test_spans_of_one_file_are_separate_ads(cuts):
    table = pd.DataFrame(
        {"id": ["all", "ad", "half"], "video": "padded.mp4", "start": [0, 2, None], "end": [None, 4, 3]}
    )
    assert adfeat.extract(table).clips == 3
    durations = read_view_column("duration")
    assert [durations[ad_id] for ad_id in table.id] == [4, 2, 1]


def test_changed_span_of_an_absent_clip_loses_no_features(cuts):
    adfeat.extract(cuts)
    Path("padded.mp4").unlink()
    assert list(adfeat.extract(cuts.assign(start=[None, 1])).failures) == ["padded"]
    adfeat.prune(confirm=True)
    assert adfeat.extract(cuts).failures == {}


@pytest.fixture
def whole_file_cache(dataset_copy, tiny_encoders, monkeypatch):
    """The cache `old`, with fingerprints as format 1 had them."""
    name_streams = encoder_selection.name_streams
    with monkeypatch.context() as patch:
        patch.setattr(
            encoder_selection,
            "name_streams",
            lambda modality, values: name_streams(
                modality, [replace(value, isolates_programme=False) for value in values]
            ),
        )
        adfeat.extract(dataset_copy[:20], "old", encoders=tiny_encoders)
    return "old"


def test_cache_and_model_of_whole_files_keep_the_leader(cuts, dataset_copy, whole_file_cache):
    adfit.train(dataset_copy[:20], "liking", "old run", whole_file_cache, recipe=adfit.Recipe("linear"))
    assert adfit.explain("old run", "padded.mp4").ads["padded"].seconds[0] < 1
    progress = RecordingProgress()
    adfeat.extract(cuts, whole_file_cache, progress=progress)
    assert read_view_column("duration", whole_file_cache)["padded"] == LEADER_SECONDS + AD_SECONDS
    assert "is from 0.1.0" in progress.notes[-1]


def test_naming_the_encoders_upgrades_a_cache_unless_clips_are_absent(
    cuts, dataset_copy, whole_file_cache, tiny_encoders
):
    encoders = replace(tiny_encoders, encoders="standard")
    shutil.rmtree("clips")
    assert adfeat.extract(dataset_copy[:20], whole_file_cache, encoders=encoders).failures == {}
    adfeat.extract(cuts, whole_file_cache, encoders=encoders)
    frames = read_feature_view(whole_file_cache, "frames")
    assert compute_cosine(frames["padded"], frames["clean"]).min() > 0.9999

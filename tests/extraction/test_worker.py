"""What one process stores and reports, also when its run is interrupted."""

import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import adfeat
from adfeat.errors import EncoderError
from adfeat.store import shard_writer
from adfeat.store.shards import ShardStore
from tests.extraction.helpers import AD_COUNT, assert_features_match_reference, list_shards, run_extraction
from tests.helpers import SCRIPTS_DIRECTORY, RecordingProgress, invoke_cli, read_feature_view, write_test_clip
from tests.media.timecoded import write_timecoded_clip

HARDWARE_OPTIONS = "--device cpu --precision fp32"
EXPECTED_HARDWARE_NOTE = "Device: cpu. Precision: fp32. Decoder: pyav ("


def test_extraction_prints_its_hardware(tiny_encoder_arguments):
    write_test_clip(Path("clips/a.mp4"), seed=1)
    result = invoke_cli(f"adfeat extract clips {HARDWARE_OPTIONS}", *tiny_encoder_arguments)
    assert EXPECTED_HARDWARE_NOTE in result.stderr


def test_scoring_prints_its_hardware(extracted_dataset):
    clip_path = write_test_clip(Path("a.mp4"), seed=1)
    command_line = f"adfit predict --out scores.csv --cache new {HARDWARE_OPTIONS}"
    assert EXPECTED_HARDWARE_NOTE in invoke_cli(command_line, extracted_dataset.model_directory, clip_path).stderr


def test_nvdec_without_a_gpu_is_rejected(dataset_copy, tiny_encoders):
    with pytest.raises(EncoderError, match="--decoder pyav"):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, hardware=adfeat.Hardware("cpu", decoder="nvdec"))
    assert not list_shards("new")


def test_features_that_overflow_are_a_failure_and_are_not_stored(tiny_encoders):
    write_timecoded_clip(
        "loud.wav", video_codec=None, audio_codec="pcm_f32le", track_gains=(1e25,)
    )  # too loud to normalize
    Path("ads.csv").write_text("video\nloud.wav\n")
    assert "overflow" in adfeat.extract("ads.csv", encoders=tiny_encoders).failures["loud"]
    assert np.isnan(read_feature_view("cache", "audio")["loud"]).all()


def test_interrupted_run_stores_its_completed_clips(dataset_copy, tiny_encoders):
    min_completed_count = 10

    def interrupt_run(clip_count):
        if clip_count >= min_completed_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, progress=RecordingProgress(interrupt_run))
    assert adfeat.extract("ads.csv", "new", encoders=tiny_encoders).clips <= AD_COUNT - min_completed_count
    assert_features_match_reference("new")


def test_interrupt_during_the_last_write_loses_no_features(dataset_copy, tiny_encoders, monkeypatch):
    write_shard = ShardStore.write_shard
    pending_signals = [signal.SIGINT]

    def interrupt_and_write_shard(store, entries):
        if pending_signals:
            signal.raise_signal(pending_signals.pop())
        return write_shard(store, entries)

    monkeypatch.setattr(ShardStore, "write_shard", interrupt_and_write_shard)
    with pytest.raises(KeyboardInterrupt):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders)
    assert run_extraction(dataset_copy, tiny_encoders, "new") == (0, 0)


def test_shard_is_written_when_the_flush_interval_has_elapsed(dataset_copy, tiny_encoders, monkeypatch):
    monkeypatch.setattr(shard_writer, "FLUSH_INTERVAL_SECONDS", 0)
    run_extraction(dataset_copy, tiny_encoders, "new")
    assert len(list_shards("new/frames")) > 3


def test_failed_write_prints_one_message_and_damages_no_shard(dataset_copy, tiny_encoder_arguments):
    """A file size limit simulates a full disk."""
    new_clip_count = 8
    max_file_bytes = 200_000  # less than the audio shard of the new clips
    for index in range(new_clip_count):
        write_test_clip(Path(f"more/{index}.mp4"), seed=100 + index)
    process = subprocess.run(
        [SCRIPTS_DIRECTORY / "adfeat", "extract", "more", *tiny_encoder_arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
    )
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1] == "Error: File too large"
    assert not list(Path("cache").rglob("*.partial"))
    assert adfeat.verify() == []

    invoke_cli("adfeat extract more", *tiny_encoder_arguments)
    assert len(read_feature_view("cache", "audio")) == AD_COUNT + new_clip_count

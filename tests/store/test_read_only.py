"""Commands on a cache without write permission. Each runs in a subprocess to which file permissions apply."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import adfit
from tests.extraction.helpers import AD_COUNT, list_shards
from tests.helpers import SCRIPTS_DIRECTORY, write_test_clip

WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@pytest.fixture
def command_prefix(tmp_path):
    """The arguments that make file permissions apply to a command. Root must drop CAP_DAC_OVERRIDE for that."""
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("file permissions do not apply to root, and setpriv is not installed")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        process = subprocess.run([*prefix, "true"], capture_output=True, text=True)
        if process.returncode:
            pytest.skip(f"setpriv cannot drop CAP_DAC_OVERRIDE: {process.stderr.strip()}")
    directory = tmp_path / "permission check"
    directory.mkdir(mode=0o555)
    if subprocess.run([*prefix, "touch", directory / "file"], capture_output=True).returncode == 0:
        pytest.skip("a subprocess can write to a directory without write permission")
    return prefix


@pytest.fixture
def run_read_only(dataset_copy, command_prefix):
    """Return a function that makes cache/ read-only, runs a command, and checks that nothing in cache/ changed."""

    def run_command(command_line, exit_status=0):
        for path in list_cache_paths():
            path.chmod(path.stat().st_mode & ~WRITE_PERMISSIONS)
        initial_state = read_cache_state()
        program, *arguments = command_line.split()
        command = [*command_prefix, SCRIPTS_DIRECTORY / program, *arguments]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode == exit_status, process.stderr
        assert read_cache_state() == initial_state
        return process

    yield run_command
    for path in list_cache_paths():
        path.chmod(path.stat().st_mode | stat.S_IWUSR)


def list_cache_paths():
    return [Path("cache"), *Path("cache").rglob("*")]


def read_cache_state():
    """Return the ctime of every file and directory, which any write or change of permissions updates."""
    return {path: path.stat().st_ctime_ns for path in list_cache_paths()}


def test_status_reads_a_read_only_cache(run_read_only):
    assert f"{AD_COUNT} ads, 0 failed" in run_read_only("adfeat status").stdout


def test_verify_accepts_an_intact_read_only_cache(run_read_only):
    assert "cache is intact" in run_read_only("adfeat verify").stdout


def test_verify_reports_a_damaged_shard_without_moving_it(run_read_only):
    shard_path = list_shards("cache/audio")[0]
    shard_path.write_bytes(b"damaged")
    assert f"Damaged or missing: {shard_path}" in run_read_only("adfeat verify", exit_status=1).stdout


def test_training_on_a_read_only_cache_gives_the_same_model(run_read_only, extracted_dataset):
    run_read_only("adfit train ads.csv --target liking --out retrained")
    actual = adfit.predict("retrained", "ads.csv", cache="cache").table
    expected = adfit.predict(extracted_dataset.model_directory, "ads.csv", cache="cache").table
    assert list(actual.liking) == pytest.approx(list(expected.liking), abs=1e-3)


def test_scoring_combines_a_new_clip_with_features_from_a_read_only_cache(run_read_only, dataset_copy):
    table = dataset_copy[:2].copy()
    table.loc[1, ["id", "video"]] = ["new", str(write_test_clip(Path("new.mp4"), seed=99))]
    table.to_csv("scored.csv", index=False)
    expected = adfit.predict("run", "scored.csv").table
    shutil.rmtree("clips")  # the first ad's clip features can now come only from the cache

    run_read_only("adfit predict run scored.csv --cache cache --out scores.csv")
    actual = pd.read_csv("scores.csv")
    assert list(actual.id) == ["000", "new"]
    assert list(actual.liking) == pytest.approx(list(expected.liking), abs=1e-3)


def test_extraction_into_a_read_only_cache_prints_a_clear_error(run_read_only, tiny_encoder_arguments):
    process = run_read_only(f"adfeat extract ads.csv {' '.join(tiny_encoder_arguments)}", exit_status=1)
    assert process.stderr.splitlines()[-1].endswith("is not a writable directory.")
    assert "Traceback" not in process.stderr

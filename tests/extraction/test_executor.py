"""Extraction with local workers, and its termination with and without them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import adfeat
from adfeat.errors import EncoderError
from adfeat.store.shards import BLACK_FRAME_KEY, list_stores
from tests.extraction.helpers import AD_COUNT, assert_features_match_reference, count_complete_clips
from tests.helpers import RecordingProgress

pytestmark = pytest.mark.usefixtures("dataset_copy")

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
SIGTERM_SCRIPT = """
import os
import signal
import sys

import adfeat
from tests.helpers import RecordingProgress

def send_sigterm(clip_count):
    print(clip_count, flush=True)
    os.kill(os.getpid(), signal.SIGTERM)

frames_directory, text_directory, worker_count = sys.argv[1:]
encoders = adfeat.Choice(frames=frames_directory, text=text_directory)
progress = RecordingProgress(send_sigterm)
adfeat.extract("../ads.csv", "../new", encoders=encoders, workers=int(worker_count) or None, progress=progress)
"""


def test_local_worker_computes_the_same_features_and_reports_its_hardware(tiny_encoders):
    progress = RecordingProgress()
    hardware = adfeat.Hardware("cpu")
    adfeat.extract("ads.csv", "new", encoders=tiny_encoders, hardware=hardware, workers=1, progress=progress)
    assert_features_match_reference("new")
    assert adfeat.verify("new") == []
    (device_note,) = [note for note in progress.notes if "Device: " in note]
    assert device_note.startswith("Worker 0: Device: cpu. Precision: ")


def test_error_on_a_worker_is_raised_with_the_worker_name(tiny_encoders):
    hardware = adfeat.Hardware("cpu", decoder="nvdec")
    with pytest.raises(EncoderError, match=r"on worker 0: .*--decoder pyav"):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, hardware=hardware, workers=1)


def find_processes(working_directory):
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(working_directory)]


@pytest.mark.parametrize("worker_count", [0, 1])
def test_sigterm_stores_completed_clips_and_leaves_no_file_or_process(tiny_encoders, tmp_path, worker_count):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    process = subprocess.run(
        [sys.executable, "-c", SIGTERM_SCRIPT, tiny_encoders.frames, tiny_encoders.text, str(worker_count)],
        cwd=temporary_directory,  # inherited, so it identifies the descendants after their parent has exited
        env=os.environ | {"TMPDIR": str(temporary_directory), "PYTHONPATH": str(REPOSITORY_DIRECTORY)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == -signal.SIGTERM, process.stderr
    assert "Traceback" not in process.stderr
    assert not list(Path("new").rglob("*.partial"))
    assert not [path for path in temporary_directory.iterdir() if not path.name.startswith("torchinductor")]
    assert not find_processes(temporary_directory)

    reported_count = int(process.stdout.split()[0])
    stored_count = count_complete_clips("new")
    assert 0 < reported_count <= stored_count
    assert adfeat.extract("ads.csv", "new", encoders=tiny_encoders).clips == AD_COUNT - stored_count


def test_a_missing_black_frame_alone_is_encoded_without_the_cluster(tiny_encoders):
    store = next(list_stores(Path("cache")))
    shard_path = store.get_locations()[BLACK_FRAME_KEY].shard_path
    store.write_shard([entry for entry in store.read_entries(shard_path) if entry.key != BLACK_FRAME_KEY])
    shard_path.unlink()
    adfeat.extract("ads.csv", encoders=tiny_encoders, scheduler="invalid://address")
    assert BLACK_FRAME_KEY in store.get_locations()

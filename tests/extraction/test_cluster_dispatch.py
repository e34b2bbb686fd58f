"""Extraction on the user's dask cluster, when its workers or its scheduler exit."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from distributed import Client

import adfeat
from adfeat.errors import AdeffectError
from tests.extraction.helpers import AD_COUNT, assert_features_match_reference, count_stored_clips
from tests.helpers import RecordingProgress

START_TIMEOUT_SECONDS = 60
SCHEDULER_FILENAME = "scheduler.json"

pytestmark = pytest.mark.usefixtures("dataset_copy")


@pytest.fixture
def start_cluster():
    """Return a function that starts a scheduler and workers on loopback from dask's command line, as a user does."""
    processes = []

    def start_process(*arguments):
        options = ["--scheduler-file", SCHEDULER_FILENAME, "--host", "127.0.0.1"]
        options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *options])
        processes.append(process)
        return process

    def start_processes(worker_count, nanny_option="--no-nanny"):
        scheduler = start_process("scheduler", "--port", "0")
        workers = [start_process("worker", "--nthreads", "1", nanny_option) for _ in range(worker_count)]
        with Client(scheduler_file=SCHEDULER_FILENAME, timeout=START_TIMEOUT_SECONDS) as client:
            client.wait_for_workers(worker_count, timeout=START_TIMEOUT_SECONDS)
            return SimpleNamespace(address=client.scheduler.address, scheduler=scheduler, workers=workers)

    yield start_processes
    for process in processes:
        process.kill()
        process.wait()


def test_jobs_of_a_killed_worker_are_completed_by_another(tiny_encoders, start_cluster):
    cluster = start_cluster(worker_count=2)
    progress = RecordingProgress(lambda _: cluster.workers[0].kill())
    result = adfeat.extract("ads.csv", "new", encoders=tiny_encoders, scheduler=cluster.address, progress=progress)
    assert cluster.workers[0].poll() == -signal.SIGKILL
    assert result.clips == AD_COUNT
    assert result.failures == {}
    assert_features_match_reference("new")


@pytest.mark.parametrize("nanny_option", ["--nanny", "--no-nanny"])
def test_terminated_last_worker_stores_its_features_and_extraction_raises(
    tiny_encoders, start_cluster, monkeypatch, nanny_option
):
    monkeypatch.setattr("adfeat.extraction.cluster_dispatch.NO_WORKER_TIMEOUT_SECONDS", 2)
    cluster = start_cluster(worker_count=1, nanny_option=nanny_option)
    reported_counts = []

    def terminate_worker(clip_count):
        if not reported_counts:
            reported_counts.append(clip_count)
            cluster.workers[0].terminate()

    progress = RecordingProgress(terminate_worker)
    with pytest.raises(AdeffectError, match="workers are gone"):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, scheduler=cluster.address, progress=progress)
    assert reported_counts[0] <= count_stored_clips("new") < AD_COUNT


def test_killed_scheduler_is_reported_as_a_lost_connection(tiny_encoders, start_cluster, monkeypatch):
    monkeypatch.setattr("adfeat.extraction.cluster._CONNECT_TIMEOUT_SECONDS", 2)
    cluster = start_cluster(worker_count=1)
    progress = RecordingProgress(lambda _: cluster.scheduler.kill())
    with pytest.raises(AdeffectError, match="connection to the dask cluster was lost"):
        adfeat.extract("ads.csv", "new", encoders=tiny_encoders, scheduler=cluster.address, progress=progress)

"""The private dask cluster that --workers starts."""

import os
import signal
import urllib.error
import urllib.request
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client, Security

from adfeat.errors import AdeffectError
from adfeat.extraction.cluster import start_local_cluster
from tests.helpers import RecordingProgress

RESTART_TIMEOUT_SECONDS = 60


def test_worker_that_cannot_start_is_reported_with_its_output(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__MIN_VERSION", "0.9")
    progress = RecordingProgress()
    with pytest.raises(AdeffectError, match="exited at start-up"), start_local_cluster(1, [], progress):
        pass
    assert progress.notes[-1].startswith("Worker 0: ValueError: distributed.comm.tls.min-version=0.9")


def test_killed_worker_is_reported_with_the_signal_and_restarted():
    progress = RecordingProgress()
    with start_local_cluster(1, [], progress) as client:
        (process_id,) = client.run(os.getpid).values()
        os.kill(process_id, signal.SIGKILL)
        assert client.submit(os.getpid).result(timeout=RESTART_TIMEOUT_SECONDS) != process_id
    assert any(f"{process_id} was killed by signal 9" in note for note in progress.notes)


class TestRunningCluster:
    """These tests share one cluster, which stops before any other test starts its own."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        initial_thread_setting = os.environ.get("OMP_NUM_THREADS")
        with start_local_cluster(2, ["3", "5"], RecordingProgress()) as client:
            yield SimpleNamespace(client=client, initial_thread_setting=initial_thread_setting)

    def test_each_worker_has_its_own_gpu(self, cluster):
        assert sorted(cluster.client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "5"]

    def test_thread_setting_of_the_calling_process_is_unchanged(self, cluster):
        assert os.environ.get("OMP_NUM_THREADS") == cluster.initial_thread_setting

    @pytest.mark.usefixtures("cluster")
    def test_every_process_listens_on_loopback_only(self):
        addresses = set()
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            connections = process.net_connections()
            addresses |= {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}
        assert len(addresses) >= 5  # the scheduler, two nannies and two workers
        assert {address.ip for address in addresses} == {"127.0.0.1"}

    def test_every_process_uses_tls(self, cluster):
        workers = cluster.client.scheduler_info()["workers"]
        nanny_addresses = [worker["nanny"] for worker in workers.values()]
        for address in [cluster.client.scheduler.address, *workers, *nanny_addresses]:
            assert address.startswith("tls://")

    def test_client_with_another_certificate_cannot_connect(self, cluster):
        with pytest.raises(OSError, match="certificate does not match"):
            Client(cluster.client.scheduler.address, security=Security.temporary(), timeout=1, set_as_default=False)

    def test_scheduler_serves_no_http_route(self, cluster):
        port = cluster.client.cluster.scheduler.http_server.port
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            opener.open(f"http://127.0.0.1:{port}/json/identity.json")

"""Connecting to a dask cluster, or starting a private one on this machine."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
import psutil
from distributed import Client, LocalCluster, Security
from distributed.utils import silence_logging_cmgr

from adfeat.errors import AdeffectError
from adfeat.progress import Progress
from adfeat.system import get_cpu_count

LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT_SECONDS = 15
_START_TIMEOUT_SECONDS = 180
_DEATH_TIMEOUT_SECONDS = 60  # after which a worker without a scheduler exits
_RELAY_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.1


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AdeffectError(f"no dask scheduler answers at {address} ({error}).") from error
    with silence_logging_cmgr(logging.CRITICAL), client:  # it would log tracebacks for a lost connection
        yield client


@contextmanager
def start_local_cluster(worker_count: int, gpu_ids: list[str], progress: Progress) -> Iterator[Any]:
    """Yield a client of `worker_count` new workers, whose warnings and errors go to `progress`.

    Every user of this machine can reach loopback, so connections need a temporary TLS key and HTTP serves nothing.
    """
    security = Security.temporary()
    with ExitStack() as stack:
        scratch_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="adfeat-dask-"))
        with dask.config.set({"temporary-directory": scratch_directory, "distributed.scheduler.http.routes": []}):
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=0,
                    host=LOOPBACK,
                    security=security,
                    dashboard_address=f"{LOOPBACK}:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        # dask's own command line: multiprocessing would run the user's script again in each worker.
        command = [sys.executable, "-P", "-m", "dask", "worker", cluster.scheduler_address, "--host", LOOPBACK]
        command += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", "--memory-limit", "0"]
        command += [
            "--nthreads",
            str(max(1, get_cpu_count() // worker_count)),
            "--death-timeout",
            str(_DEATH_TIMEOUT_SECONDS),
        ]
        environment = _create_worker_environment(security, scratch_directory)
        processes = []
        for index in range(worker_count):
            gpu = {"CUDA_VISIBLE_DEVICES": gpu_ids[index % len(gpu_ids)]} if gpu_ids else {}
            processes.append(stack.enter_context(_start_worker(command, environment | gpu, index, progress)))
        _wait_for_workers(client, processes)
        yield client


def _create_worker_environment(security: Any, scratch_directory: str) -> dict[str, str]:
    """The key goes in the environment, which other users cannot read, unlike the command line."""
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONFAULTHANDLER": "1",
        "PYTHONWARNINGS": "ignore:resource_tracker",  # its notice that it has cleaned up after a killed nanny
        "DASK_TEMPORARY_DIRECTORY": scratch_directory,
        "DASK_LOGGING": repr({"distributed": "warning", "distributed.nanny": "info"}),
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": security.tls_worker_cert,
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": security.tls_worker_key,
    }


@contextmanager
def _start_worker(
    command: list[str], environment: Mapping[str, str], index: int, progress: Progress
) -> Iterator["subprocess.Popen[str]"]:
    process = subprocess.Popen(
        [*command, "--name", str(index)],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # Ctrl-C goes to this process alone, which has the workers store their features
    )

    def relay_output() -> None:
        assert process.stdout is not None
        with process.stdout:
            for line in process.stdout:
                if " - INFO - " not in line or "Worker process" in line:  # a nanny logs an exit's cause as INFO
                    progress.note(f"Worker {index}: {line.rstrip()}")

    relay_thread = threading.Thread(target=relay_output, daemon=True)
    relay_thread.start()
    try:
        yield process
    finally:
        _kill_process_tree(process)
        relay_thread.join(timeout=_RELAY_TIMEOUT_SECONDS)


def _kill_process_tree(process: "subprocess.Popen[str]") -> None:
    """Kill a nanny, its worker and their decoders, but not multiprocessing's tracker, which unlinks semaphores."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            if "resource_tracker" not in " ".join(descendant.cmdline()):
                descendant.kill()
    process.wait()


def _wait_for_workers(client: Any, processes: list["subprocess.Popen[str]"]) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while len(client.nthreads()) < len(processes):
        for index, process in enumerate(processes):
            if process.poll() is not None:
                raise AdeffectError(f"dask worker {index} exited at start-up with status {process.returncode}.")
        if time.monotonic() > deadline:
            raise AdeffectError(f"dask's workers did not start within {_START_TIMEOUT_SECONDS} s.")
        time.sleep(_POLL_INTERVAL_SECONDS)

"""Dividing jobs among a dask cluster's workers."""

import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from distributed import KilledWorker
from distributed.client import ClosedClientError, FutureCancelledError

from adfeat.errors import RESUME_ADVICE, AdeffectError
from adfeat.extraction.cluster_tasks import execute_task, stop_runs
from adfeat.extraction.hardware import Hardware
from adfeat.extraction.plan import Failures, Jobs
from adfeat.progress import Progress
from adfeat.store.fingerprint import EncoderSet
from adfeat.store.shards import MAX_SHARD_ROWS

NO_WORKER_TIMEOUT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 20  # Slurm sends SIGKILL 30 s after SIGTERM
_POLL_INTERVAL_SECONDS = 1
_TASKS_PER_WORKER = 2  # one fills its pipeline while the other drains
_MIN_TASK_CLIPS = 8
_MAX_TASK_TEXTS = 2 * MAX_SHARD_ROWS
_CONNECTION_ERRORS = (OSError, ClosedClientError, FutureCancelledError)


def execute_on_cluster(
    client: Any, jobs: Jobs, cache_directory: Path, encoders: EncoderSet, hardware: Hardware, progress: Progress
) -> Failures:
    """Run `jobs` on the client's workers and return those that failed. If it raises, the workers store and stop."""
    if not client.nthreads():  # with no timeout: a batch queue can take hours to start the first worker
        progress.note("Waiting for a worker to join the cluster.")
        client.wait_for_workers(1)
    topic = f"adfeat-{uuid.uuid4().hex}"
    running_tasks: dict[Any, Jobs] = {}

    def handle_event(event: tuple[float, int | str]) -> None:
        if isinstance(message := event[1], str):
            progress.note(message)
        else:
            progress.advance(message)

    def submit_task(task_jobs: Jobs) -> Any:
        counts_progress = bool(task_jobs.clips or not jobs.clips)
        return client.submit(
            execute_task, task_jobs, cache_directory, encoders, hardware, topic, counts_progress, pure=False
        )

    client.subscribe_topic(topic, handle_event)
    try:
        return _dispatch_jobs(client, jobs, submit_task, running_tasks, progress)
    except _CONNECTION_ERRORS as error:
        raise AdeffectError(f"the connection to the dask cluster was lost. {RESUME_ADVICE}") from error
    finally:
        with suppress(*_CONNECTION_ERRORS):
            if running_tasks:
                client.cancel(list(running_tasks))
                client.run(stop_runs, topic, on_error="ignore", callback_timeout=_STOP_TIMEOUT_SECONDS)
            client.unsubscribe_topic(topic)


def _dispatch_jobs(
    client: Any, jobs: Jobs, submit_task: Callable[[Jobs], Any], running_tasks: dict[Any, Jobs], progress: Progress
) -> Failures:
    """Keep every worker supplied with tasks, which shrink towards the end."""
    failures: Failures = {}
    done_tasks: SimpleQueue[Any] = SimpleQueue()
    clips = jobs.clips
    texts = jobs.texts
    deadline = None  # set while there are no workers
    while clips or texts or running_tasks:
        slot_count = _TASKS_PER_WORKER * len(client.nthreads())
        if slot_count:
            deadline = None
        elif deadline is None:
            deadline = time.monotonic() + NO_WORKER_TIMEOUT_SECONDS
            progress.note(f"The cluster has no workers. Waiting up to {NO_WORKER_TIMEOUT_SECONDS} s for one to join.")
        elif time.monotonic() > deadline:
            raise AdeffectError(
                f"all of the cluster's workers are gone, and none joined within {NO_WORKER_TIMEOUT_SECONDS} s. "
                f"Under Slurm, check their walltime. {RESUME_ADVICE}"
            )
        while (clips or texts) and len(running_tasks) < slot_count:
            clip_count = min(MAX_SHARD_ROWS, max(_MIN_TASK_CLIPS, math.ceil(len(clips) / slot_count)))
            task_jobs = Jobs(clips[:clip_count], texts[:_MAX_TASK_TEXTS])
            clips = clips[clip_count:]
            texts = texts[_MAX_TASK_TEXTS:]
            future = submit_task(task_jobs)
            running_tasks[future] = task_jobs
            future.add_done_callback(done_tasks.put)
        with suppress(Empty):
            future = done_tasks.get(timeout=_POLL_INTERVAL_SECONDS)
            result = _get_task_result(future, running_tasks.pop(future))
            if isinstance(result, AdeffectError):
                raise result
            failures |= result
    return failures


def _get_task_result(future: Any, jobs: Jobs) -> Failures | AdeffectError:
    try:
        return future.result(timeout=NO_WORKER_TIMEOUT_SECONDS)  # it waits if its worker has died since it finished
    except KilledWorker as error:
        keys = [job.key for job in jobs.clips] + [job.key for job in jobs.texts]
        address = error.last_worker.address
        return dict.fromkeys(keys, f"every worker that ran it died, the last at {address}. Is their memory too small?")

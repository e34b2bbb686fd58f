"""What runs inside a dask worker. Features go straight to the shared disk; only counts and messages are sent back."""

import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import Reschedule, Status, WorkerPlugin, get_worker

from adfeat.errors import AdeffectError, CacheError
from adfeat.extraction.hardware import Hardware
from adfeat.extraction.plan import Failures, Jobs
from adfeat.progress import Progress
from adfeat.store.fingerprint import EncoderSet
from adfeat.store.index_file import INDEX_FILENAME
from adfeat.store.shards import open_stores
from adfeat.system import get_cpu_count

if TYPE_CHECKING:
    from adfeat.extraction.worker import ExtractionRun, Extractor


class _NoteRelay(Progress):
    """Publishes an extractor's notes to the latest client. A new client also receives the earlier notes."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._topic = ""
        self._notes: list[str] = []

    def set_topic(self, topic: str) -> None:
        if topic != self._topic:
            self._topic = topic
            for text in self._notes:
                self._publish_note(text)

    def note(self, text: str) -> None:
        self._notes.append(text)
        self._publish_note(text)

    def _publish_note(self, text: str) -> None:
        self._worker.log_event(self._topic, f"Worker {self._worker.name}: {text}")


_extractors: dict[Hardware, tuple["Extractor", _NoteRelay]] = {}  # so that a worker loads its encoders once
_active_runs: dict["ExtractionRun", str] = {}  # and each one's topic
_lock = threading.Lock()


def execute_task(
    jobs: Jobs, cache_directory: Path, encoders: EncoderSet, hardware: Hardware, topic: str, counts_progress: bool
) -> Failures | AdeffectError:
    """Return the failed jobs, or an error for the client to raise: dask would log a raised one with a traceback.

    Notes, and the number of completed steps if `counts_progress`, are published on `topic`.
    """
    from adfeat.extraction.worker import ExtractionRun

    worker = get_worker()

    def publish_steps(step_count: int) -> None:
        if counts_progress:
            worker.log_event(topic, step_count)

    try:
        if not (cache_directory / INDEX_FILENAME).exists():
            raise CacheError(f"it cannot see {cache_directory}. Put the cache on a shared disk.")
        stores = open_stores(cache_directory, encoders)
        pending_jobs = jobs.filter_pending(stores)  # a worker that died may have done some
        run = ExtractionRun(_get_extractor(worker, hardware, topic), pending_jobs, stores, publish_steps)
        _active_runs[run] = topic
        try:
            if worker.status == Status.closing:  # the plugin's teardown ran before this run was registered
                run.stop_run()
            failures = run.execute_jobs()
        finally:
            del _active_runs[run]
    except (AdeffectError, OSError) as error:
        error_class = type(error) if isinstance(error, AdeffectError) else AdeffectError
        return error_class(f"on worker {worker.name}: {error}")
    if run.is_stopped:
        raise Reschedule
    return failures


def stop_runs(topic: str | None = None) -> None:
    """Store the computed features of this worker's runs for `topic`, or of all its runs, and stop them."""
    for run, run_topic in list(_active_runs.items()):
        if topic in (None, run_topic):
            run.stop_run()


def _get_extractor(worker: Any, hardware: Hardware, topic: str) -> "Extractor":
    from adfeat.extraction.worker import Extractor

    with _lock:
        if not _extractors:
            worker.loop.add_callback(worker.plugin_add, _StopRunsOnExit(), "adfeat-stop-runs")
        if hardware not in _extractors:
            relay = _NoteRelay(worker)
            relay.set_topic(topic)
            _extractors[hardware] = Extractor(hardware, min(get_cpu_count(), worker.state.nthreads), relay), relay
        extractor, relay = _extractors[hardware]
        relay.set_topic(topic)
        return extractor


class _StopRunsOnExit(WorkerPlugin):
    """Stores a worker's features when it is closed, loses its scheduler, or gets SIGTERM at a Slurm walltime."""

    def setup(self, worker: Any) -> None:
        previous_handler = signal.getsignal(signal.SIGTERM)

        def handle_sigterm(*_: object) -> None:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            try:
                stop_runs()
            finally:
                signal.signal(signal.SIGTERM, previous_handler)
                signal.raise_signal(signal.SIGTERM)

        with suppress(ValueError):  # a worker whose event loop is not in the main thread does not own its process
            signal.signal(signal.SIGTERM, handle_sigterm)

    def teardown(self, worker: Any) -> None:
        stop_runs()

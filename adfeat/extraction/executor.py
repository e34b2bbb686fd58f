"""Where jobs run: in this process, on a local worker for each of several GPUs, or on the user's dask cluster."""

import os
from dataclasses import dataclass
from pathlib import Path

from adfeat.errors import RESUME_ADVICE
from adfeat.extraction.hardware import Hardware
from adfeat.extraction.plan import Failures, Jobs
from adfeat.progress import Progress
from adfeat.signals import Terminated
from adfeat.store.index import Index
from adfeat.store.index_file import save_index
from adfeat.store.shards import Stores
from adfeat.system import get_cpu_count

_CORES_PER_WORKER = 16  # on a CPU, more encoder threads than this contend for the GIL
_MIN_CLIPS_PER_WORKER = 64  # fewer take less time than a worker's start-up


@dataclass(frozen=True)
class CacheExecutor:
    """The `JobExecutor` of `adfeat extract`. The caller holds the cache's lock."""

    cache_directory: Path
    index: Index
    hardware: Hardware
    worker_count: int | None  # None selects it from the hardware and the number of clips
    scheduler_address: str | None

    def __call__(self, jobs: Jobs, stores: Stores, progress: Progress) -> Failures:
        encoders = {stream: store.fingerprint for stream, store in stores.items()}
        self.index.begin_extraction(encoders)
        save_index(self.index, self.cache_directory)  # so that a rerun after a crash hashes no file again
        try:
            gpu_ids = [] if self.scheduler_address else _get_gpu_ids(self.hardware)
            worker_count = self.worker_count or _get_default_worker_count(len(gpu_ids), len(jobs.clips))
            is_black_frame_only = not jobs.step_count
            if is_black_frame_only or not (self.scheduler_address or worker_count):
                return self._execute_in_process(jobs, stores, progress)

            from adfeat.extraction.cluster import connect_to_scheduler, start_local_cluster
            from adfeat.extraction.cluster_dispatch import execute_on_cluster

            if self.scheduler_address:
                connection = connect_to_scheduler(self.scheduler_address)
            else:
                connection = start_local_cluster(worker_count, gpu_ids, progress)
            with connection as client:
                cache_directory = self.cache_directory.resolve()
                return execute_on_cluster(client, jobs, cache_directory, encoders, self.hardware, progress)
        except (KeyboardInterrupt, Terminated):
            progress.note(f"Stopped by a signal. {RESUME_ADVICE}")
            raise

    def _execute_in_process(self, jobs: Jobs, stores: Stores, progress: Progress) -> Failures:
        from adfeat.extraction.worker import Extractor

        with Extractor(self.hardware, get_cpu_count(), progress) as extractor:
            return extractor.execute_jobs(jobs, stores, progress.advance)


def _get_default_worker_count(gpu_count: int, clip_count: int) -> int:
    """Return 0 where this process alone is as fast."""
    worker_count = min(gpu_count or get_cpu_count() // _CORES_PER_WORKER, clip_count // _MIN_CLIPS_PER_WORKER)
    return worker_count if worker_count > 1 else 0


def _get_gpu_ids(hardware: Hardware) -> list[str]:
    """Return the GPUs that may be used, as CUDA_VISIBLE_DEVICES names them."""
    if hardware.device == "cpu" or hardware.precision == "int8":
        return []
    import torch

    gpu_count = torch.cuda.device_count()
    return (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpu_count)))).split(",")[:gpu_count]

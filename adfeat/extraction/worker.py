"""Executing jobs and writing their shards, the same way in any process.

Decoder processes feed encoder threads. On a CPU each thread has a core and a batch of its own, which is faster than
all cores on one batch. On a GPU, several threads keep the device busy while the others copy, tokenize or store.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch

from adfeat.encoders.frames import get_frame_batch_size
from adfeat.encoders.registry import get_spec
from adfeat.errors import ClipError, EncoderError
from adfeat.extraction.clip_reader import ClipReader
from adfeat.extraction.encoder_loader import EncoderLoader
from adfeat.extraction.hardware import Hardware
from adfeat.extraction.plan import ClipJob, Failures, Jobs, TextJob
from adfeat.file_types import STILL_SUFFIXES
from adfeat.media.clip import DecodedClip
from adfeat.media.pool import DecoderPool
from adfeat.progress import SILENT, Progress
from adfeat.store.adjustments import serialize_adjustments
from adfeat.store.shard_file import ShardEntry
from adfeat.store.shard_writer import ShardWriter
from adfeat.store.shards import BLACK_FRAME_KEY, Stores
from adfeat.system import configure_allocator

_GPU_THREAD_COUNT = 3
_GPU_TEXT_BATCH_SIZE = 1024
_MIN_CPU_TEXT_BATCH_SIZE = 16
_MAX_CPU_TEXT_BATCH_SIZE = 128
_FLOAT16_MAGNITUDE_MASK = 0x7FFF
_FLOAT16_INFINITY_BITS = 0x7C00

ClipBatch = list[tuple[ClipJob, DecodedClip]]


class Extractor(AbstractContextManager["Extractor"]):
    """Keeps encoders loaded and decoders running from one run to the next. Runs may overlap."""

    def __init__(self, hardware: Hardware, core_count: int, progress: Progress = SILENT) -> None:
        """`progress` receives a note of the device, precision and decoder, and of any fallback."""
        configure_allocator()
        self.core_count = core_count
        self.encoders = EncoderLoader(hardware, progress)
        runtime = self.encoders.runtime
        if hardware.decoder == "nvdec" and not runtime.on_gpu:
            raise EncoderError("--decoder nvdec needs the encoders on an NVIDIA GPU. Use --decoder pyav here.")
        self.decoders = DecoderPool(
            core_count,
            hardware.decoder,
            runtime.device.index,
            is_mismatch_fatal=hardware.device == "cuda",
            notify=progress.note,
        )
        self._is_int8 = hardware.precision == "int8"
        self._progress = progress
        self._executor: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()

    def __exit__(self, *error: object) -> None:
        self.decoders.__exit__(*error)
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    @property
    def thread_count(self) -> int:
        return _GPU_THREAD_COUNT if self.encoders.runtime.on_gpu else self.core_count

    def execute_jobs(self, jobs: Jobs, stores: Stores, advance: Callable[[int], None] = lambda _: None) -> Failures:
        """Encode `jobs` into `stores`. Whatever ends the run, the features that it has computed are stored."""
        return ExtractionRun(self, jobs, stores, advance).execute_jobs()

    def get_executor(self) -> ThreadPoolExecutor:
        """Return the encoder threads. Load the encoders first: a failed check changes the device."""
        with self._lock:
            if self._executor is None:
                self._executor = ThreadPoolExecutor(self.thread_count, "encode")
                runtime = self.encoders.runtime
                if not runtime.on_gpu:
                    self.decoders.disable_nvdec()
                precision = f"int8 and {runtime.precision}" if self._is_int8 else runtime.precision
                decoders = self.decoders.describe_decoders()
                self._progress.note(
                    f"Device: {runtime.describe_device()}. Precision: {precision}. Decoder: {decoders}."
                )
            return self._executor


class ExtractionRun:
    def __init__(self, extractor: Extractor, jobs: Jobs, stores: Stores, advance: Callable[[int], None]) -> None:
        self.is_stopped = False
        self._extractor = extractor
        self._jobs = jobs
        self._stores = stores
        self._advance = advance
        self._writers = {stream: ShardWriter(store) for stream, store in stores.items()}
        self._failures: Failures = {}
        self._specs = {stream: get_spec(store.fingerprint) for stream, store in stores.items()}

    def execute_jobs(self) -> Failures:
        """Return the reason for each job that failed, by content hash."""
        default_thread_count = torch.get_num_threads()
        running_tasks: set[Future[None]] = set()
        reader = ClipReader(self._jobs.clips, self._stores, self._extractor.decoders)  # decodes while encoders load
        try:
            self._load_encoders()
            executor = self._extractor.get_executor()
            for task in self._generate_tasks(reader):
                running_tasks.add(executor.submit(task))
                if len(running_tasks) > self._extractor.thread_count:  # bounds the decoded clips in memory
                    done_tasks, running_tasks = wait(running_tasks, return_when=FIRST_COMPLETED)
                    _raise_task_errors(done_tasks)
            _raise_task_errors(running_tasks)
        except torch.OutOfMemoryError as error:
            raise EncoderError("the GPU has too little free memory. Free some, or use --device cpu.") from error
        finally:
            reader.cancel_requests()
            try:
                wait([future for future in running_tasks if not future.cancel()])
                self._close_writers()
            finally:
                self._close_writers()  # completes the writes if a signal interrupted them
                torch.set_num_threads(default_thread_count)
        return self._failures

    def stop_run(self) -> None:
        """From another thread: store what has been computed, and write nothing more."""
        self.is_stopped = True
        self._close_writers()

    def _close_writers(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def _load_encoders(self) -> None:
        """Load them before any encoder thread starts: transformers changes torch's defaults as it loads."""
        streams = self._jobs.list_streams()
        paths = filter(None, (job.request.path for job in self._jobs.clips))
        if all(Path(path).suffix.lower() in STILL_SUFFIXES for path in paths):
            streams = [stream for stream in streams if self._specs[stream].modality != "audio"]
        for stream in streams:
            self._extractor.encoders.get_encoder(self._stores[stream])

    def _generate_tasks(self, reader: ClipReader) -> Iterator[Callable[[], None]]:
        """Batches of texts alternate with batches of clips, so that the decoders never wait for all the texts."""
        runtime = self._extractor.encoders.runtime
        core_count = self._extractor.core_count
        text_tasks = [partial(self._encode_texts, batch) for batch in self._batch_texts()]
        clip_batches = self._batch_clips(reader, get_frame_batch_size(runtime))
        clip_tasks = (partial(self._encode_clips, batch) for batch in clip_batches)
        # A few jobs cannot occupy every thread, so each takes more cores.
        task_count = self._jobs.step_count if self._jobs.clips else len(text_tasks)
        cores_per_task = 1 if runtime.on_gpu else core_count // min(core_count, max(1, task_count))
        for task in chain.from_iterable(zip_longest(text_tasks, clip_tasks)):
            if self.is_stopped:
                return
            if task:
                yield partial(_run_encoder_task, task, cores_per_task)

    def _batch_texts(self) -> list[list[TextJob]]:
        jobs = self._jobs.texts
        if self._extractor.encoders.runtime.on_gpu:
            batch_size = _GPU_TEXT_BATCH_SIZE
        else:
            jobs_per_core = math.ceil(len(jobs) / self._extractor.core_count)
            batch_size = min(max(jobs_per_core, _MIN_CPU_TEXT_BATCH_SIZE), _MAX_CPU_TEXT_BATCH_SIZE)
        return [jobs[start : start + batch_size] for start in range(0, len(jobs), batch_size)]

    def _batch_clips(self, reader: ClipReader, batch_size: int) -> Iterator[ClipBatch]:
        """Yield batches of at least `batch_size` frames or seconds, and record the clips that fail to decode."""
        batch: ClipBatch = []
        size = 0.0
        for job, clip in reader:
            if isinstance(clip, ClipError):
                self._failures[job.key] = str(clip)
                self._advance(int(job.counts_progress))
                continue
            batch.append((job, clip))
            size += max(len(set(clip.frame_indices)), 0 if clip.waveform is None else clip.duration, 1)
            if size >= batch_size:
                yield batch
                batch = []
                size = 0.0
        if batch:
            yield batch

    def _encode_clips(self, batch: ClipBatch) -> None:
        for stream, spec in self._specs.items():
            requested = [(job, clip) for job, clip in batch if stream in job.streams]
            inputs = [clip.frames if spec.modality == "frames" else clip.waveform for _, clip in requested]
            for (job, clip), features in zip(requested, self._encode_inputs(stream, inputs)):
                if spec.modality == "frames" and features is not None:
                    features = features[list(clip.frame_indices)]
                entry = ShardEntry(job.key, clip.duration, features, serialize_adjustments(clip.adjustments))
                self._store_entry(stream, job.row_index, entry)
        self._flush_old_shards()
        self._advance(sum(job.counts_progress for job, _ in batch))

    def _encode_texts(self, jobs: list[TextJob]) -> None:
        for stream in {job.stream for job in jobs}:
            stream_jobs = [job for job in jobs if job.stream == stream]
            for job, features in zip(stream_jobs, self._encode_inputs(stream, [job.text for job in stream_jobs])):
                self._store_entry(stream, job.row_index, ShardEntry(job.key, math.nan, features))
        self._flush_old_shards()
        if not any(job.counts_progress for job in self._jobs.clips):
            self._advance(len(jobs))

    def _encode_inputs(self, stream: str, inputs: Sequence[Any]) -> list[np.ndarray | None]:
        """Return float16 features for each input, and None for each input that is None."""
        present_inputs = [value for value in inputs if value is not None]
        if not present_inputs:
            return [None] * len(inputs)
        features = iter(self._extractor.encoders.get_encoder(self._stores[stream])(present_inputs))
        return [None if value is None else np.ascontiguousarray(next(features), np.float16) for value in inputs]

    def _store_entry(self, stream: str, row_index: int, entry: ShardEntry) -> None:
        spec = self._specs[stream]
        features = entry.features
        if features is not None and not spec.matches_shape(features.shape):
            raise EncoderError(f"the encoder {spec.name} returned {features.shape}, not {spec.output_shape}.")
        if entry.key == BLACK_FRAME_KEY and features is not None and not features.any():
            entry = entry._replace(features=-np.abs(features))  # -0.0, because a row of zero bytes is damage
        elif features is not None and not _is_finite_and_nonzero(features):
            self._failures[entry.key] = f"its {stream} features are all zero or overflow float16"
            return
        self._writers[stream].add_entry(row_index, entry)

    def _flush_old_shards(self) -> None:
        for writer in self._writers.values():
            writer.flush_if_due()


def _is_finite_and_nonzero(features: np.ndarray) -> bool:
    """Compare bit patterns, because numpy's float16 arithmetic is not vectorized."""
    return bool(0 < (features.view(np.uint16) & _FLOAT16_MAGNITUDE_MASK).max() < _FLOAT16_INFINITY_BITS)


def _run_encoder_task(task: Callable[[], None], core_count: int) -> None:
    if torch.get_num_threads() != core_count:
        torch.set_num_threads(core_count)
    with torch.no_grad():
        task()


def _raise_task_errors(tasks: set[Future[None]]) -> None:
    for task in tasks:
        task.result()

"""Decoding the clips of jobs as their encoders specify, ahead of the encoder threads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from adfeat.encoders.registry import get_spec
from adfeat.encoders.spec import EncoderSpec
from adfeat.errors import ClipError
from adfeat.extraction.plan import ClipJob
from adfeat.hashing import get_stat_signature
from adfeat.media.clip import IMAGE_SIZE, DecodedClip, DecodeRequest
from adfeat.media.pool import DecoderPool
from adfeat.store.shards import BLACK_FRAME_KEY, Stores

_PREFETCH_PER_DECODER = 4  # clips; enough to keep decoding while a shard is written


class ClipReader:
    """Iterates over (job, decoded clip or error) in order of completion. Decoding starts on construction.

    A job whose streams need different decode requests is divided into one job for each.
    """

    def __init__(self, jobs: Sequence[ClipJob], stores: Stores, decoders: DecoderPool) -> None:
        self._decoders = decoders
        self._black_frame_requests = [
            pair for job in jobs if job.key == BLACK_FRAME_KEY for pair in _plan_requests(job, stores)
        ]
        self._unsubmitted_requests = (
            pair for job in jobs if job.key != BLACK_FRAME_KEY for pair in _plan_requests(job, stores)
        )
        self._running_jobs: dict[Future[DecodedClip], ClipJob] = {}
        self._done_futures: SimpleQueue[Future[DecodedClip]] = SimpleQueue()
        for _ in range(_PREFETCH_PER_DECODER * decoders.size):
            self._submit_next_request()

    def __iter__(self) -> Iterator[tuple[ClipJob, DecodedClip | ClipError]]:
        while self._running_jobs:
            future = self._done_futures.get()
            job = self._running_jobs.pop(future)
            self._submit_next_request()
            yield job, _get_clip(job, future)
        for job, request in self._black_frame_requests:
            black_frame = np.zeros((1, IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
            yield job, DecodedClip(math.nan, black_frame, (0,) * request.frame_count)

    def cancel_requests(self) -> None:
        for future in self._running_jobs:
            future.cancel()

    def _submit_next_request(self) -> None:
        if pair := next(self._unsubmitted_requests, None):
            job, request = pair
            future = self._decoders.submit(request)
            self._running_jobs[future] = job
            future.add_done_callback(self._done_futures.put)


def _plan_requests(job: ClipJob, stores: Stores) -> Iterator[tuple[ClipJob, DecodeRequest]]:
    """Yield the fewest requests that serve `job.streams`, each with the job reduced to the streams that it serves."""
    counts_progress = job.counts_progress
    fingerprints = {stream: stores[stream].fingerprint for stream in job.streams}
    for isolate_programme in (True, False):
        specs = {
            stream: get_spec(value)
            for stream, value in fingerprints.items()
            if value.isolates_programme == isolate_programme
        }
        for streams, request in _group_streams(replace(job.request, isolate_programme=isolate_programme), specs):
            yield replace(job, streams=streams, counts_progress=counts_progress), request
            counts_progress = False


def _group_streams(
    base_request: DecodeRequest, specs: Mapping[str, EncoderSpec]
) -> Iterator[tuple[tuple[str, ...], DecodeRequest]]:
    """A request has one frame count and one sample rate."""
    by_frame_count: dict[int, list[str]] = {}
    by_sample_rate: dict[int, list[str]] = {}
    for stream, spec in specs.items():
        if spec.modality == "frames":
            by_frame_count.setdefault(spec.frame_count, []).append(stream)
        else:
            by_sample_rate.setdefault(spec.sample_rate, []).append(stream)
    for frame_count, sample_rate in zip_longest(by_frame_count, by_sample_rate):
        request = replace(base_request, decode_video=False, decode_audio=False)
        streams = []
        if frame_count:
            request = replace(request, decode_video=True, frame_count=frame_count)
            streams += by_frame_count[frame_count]
        if sample_rate:
            request = replace(request, decode_audio=True, sample_rate=sample_rate)
            streams += by_sample_rate[sample_rate]
        yield tuple(streams), request


def _get_clip(job: ClipJob, future: Future[DecodedClip]) -> DecodedClip | ClipError:
    try:
        clip = future.result()
    except ClipError as error:
        return error
    with suppress(OSError):  # deleted since it was decoded, which does not invalidate the features
        if get_stat_signature(Path(job.request.path).stat()) != job.stat_signature:
            return ClipError("the file changed while it was being extracted")
    return clip

"""Segmentation of one end of a video into runs of black, bars and picture, from a sparse sample of its frames."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from adfeat.media.frames import FramesByIndex
from adfeat.media.programme.frame_kinds import FrameKind, classify_thumbnail
from adfeat.media.timeline import Timeline

_SCAN_INTERVAL_SECONDS = 0.25

DecodeThumbnails = Callable[[Collection[int]], FramesByIndex]  # omits the frames that cannot be decoded


@dataclass(frozen=True)
class FrameRun:
    """Consecutive frames of one kind. `start` and `end` are in seconds from the scanned end of the video."""

    kind: FrameKind
    start: float
    end: float
    thumbnails: list[np.ndarray]  # samples, including the first and the last frame
    sample_seconds: list[float]

    @property
    def duration(self) -> float:
        return self.end - self.start


def merge_runs(runs: list[FrameRun]) -> FrameRun:
    """Return one run with the samples of all `runs`, from the start of the first to the end of the last."""
    thumbnails = [thumbnail for run in runs for thumbnail in run.thumbnails]
    sample_seconds = [seconds for run in runs for seconds in run.sample_seconds]
    return FrameRun(runs[0].kind, runs[0].start, runs[-1].end, thumbnails, sample_seconds)


class FrameScanner:
    """Scans inward from the head or the tail. Frame indices and times count from that end."""

    def __init__(self, timeline: Timeline, decode_thumbnails: DecodeThumbnails, is_tail: bool) -> None:
        boundary_pts = np.array([*timeline.frame_pts, timeline.end_pts])[:: -1 if is_tail else 1]
        self.boundary_seconds = np.abs(boundary_pts - boundary_pts[0]) * float(timeline.time_base)
        self.is_tail = is_tail
        self._timeline_indices = range(len(timeline.frame_pts))[:: -1 if is_tail else 1]
        self._decode_thumbnails = decode_thumbnails
        self._thumbnails: FramesByIndex = {}
        self._kinds: dict[int, FrameKind] = {}

    def scan_runs(self, end_seconds: float) -> list[FrameRun]:
        """Return the runs up to the frame at `end_seconds`. Their boundaries are exact to the frame."""
        last_index = min(int(np.searchsorted(self.boundary_seconds, end_seconds)), len(self._timeline_indices) - 1)
        grid_seconds = np.arange(0, self.boundary_seconds[last_index], _SCAN_INTERVAL_SECONDS)
        grid_indices = sorted({*np.searchsorted(self.boundary_seconds, grid_seconds).tolist(), last_index})
        self._load_frames(grid_indices)
        transitions = [pair for pair in pairwise(grid_indices) if self._kinds[pair[0]] != self._kinds[pair[1]]]
        transition_indices = [index for earlier, later in transitions for index in range(earlier + 1, later)]
        self._load_frames(transition_indices)
        sampled_indices = sorted(grid_indices + transition_indices)
        return [self._create_run(list(indices)) for _, indices in groupby(sampled_indices, self._kinds.get)]

    def _load_frames(self, indices: list[int]) -> None:
        missing_indices = {self._timeline_indices[index]: index for index in indices if index not in self._kinds}
        thumbnails = self._decode_thumbnails(missing_indices) if missing_indices else {}
        for timeline_index, index in missing_indices.items():
            self._kinds[index] = FrameKind.PICTURE  # a frame that cannot be decoded is not known to be leader
            if timeline_index in thumbnails:
                self._thumbnails[index] = thumbnails[timeline_index]
                self._kinds[index] = classify_thumbnail(thumbnails[timeline_index])

    def _create_run(self, indices: list[int]) -> FrameRun:
        decoded_indices = [index for index in indices if index in self._thumbnails]
        return FrameRun(
            kind=self._kinds[indices[0]],
            start=float(self.boundary_seconds[indices[0]]),
            end=float(self.boundary_seconds[indices[-1] + 1]),
            thumbnails=[self._thumbnails[index] for index in decoded_indices],
            sample_seconds=self.boundary_seconds[decoded_indices].tolist(),
        )

"""The presentation times of a video's frames, and the frame that is displayed at each sample time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from av import AVRational

from adfeat.errors import ClipError
from adfeat.media.container import MediaContainer

_FALLBACK_FRAME_RATE = 25  # Hz
_MAX_AUDIO_PADDING_SECONDS = 0.05  # audio codecs pad a stream by less than this
_MIN_SLIDESHOW_INTERVAL_SECONDS = 1
_MAX_ROUNDING_SECONDS = Fraction(2, 1000)  # Matroska and FLV store whole milliseconds
_MAX_REORDERING_SECONDS = 1  # a larger backward step between timestamps is a clock reset
_MIN_RESET_REPEAT_FRACTION = 0.1  # of the frames
_MAX_SNAP_SECONDS = Fraction(1, 48)  # a span's start or end this close to a frame boundary moves to it
_MIN_CONSTANT_RATE_COVERAGE = 0.8  # the frame count times the first-decile interval, as a fraction of the duration

FrameTiming = tuple[int | None, int]  # pts (None if absent) and duration (0 if unknown), in the stream's time base


@dataclass(frozen=True)
class Sampling:
    """Which frames of a video to decode.

    Attributes:
        sample_count: The number of evenly spaced sample times in the span.
        start_offset: The start of the span, in seconds from the first frame.
        end_offset: Its end, or None for the end of the video.
        reference_count: The number of sample times in a second series, which does not depend on `sample_count`.
        counts_frames: Whether a span with a constant frame rate is sampled by frame count, so that the result does not
            depend on how the container rounds timestamps.
        edge_indices: Further frames to decode if possible: 0 for the first, and -1 for the last.
    """

    sample_count: int
    start_offset: Fraction = Fraction(0)
    end_offset: Fraction | None = None
    reference_count: int = 0
    counts_frames: bool = False
    edge_indices: tuple[int, ...] = ()


@dataclass(frozen=True)
class Timeline:
    """The frames of a video in presentation order, and those among them that `sampling` selects."""

    frame_pts: Sequence[int]  # ascending
    end_pts: int
    time_base: Fraction  # seconds per pts unit
    sampling: Sampling

    @classmethod
    def from_packets(cls, container: MediaContainer, sampling: Sampling) -> "Timeline":
        """Return the timeline that the scanned packets predict, without decoding any."""
        timings = [(packet.pts, packet.duration) for packet in container.packet_infos if not packet.is_discarded]
        return cls.from_frame_timings(timings, container, sampling)

    @classmethod
    def from_frame_timings(
        cls, timings: Sequence[FrameTiming], container: MediaContainer, sampling: Sampling
    ) -> "Timeline":
        assert container.video_stream is not None
        if not timings:
            raise ClipError("none of its frames can be decoded")
        time_base = _to_fraction(container.video_stream.time_base)
        frame_rate = _to_fraction(container.video_stream.guessed_rate or _FALLBACK_FRAME_RATE)
        nominal_duration = max(1, round(1 / (frame_rate * time_base)))
        complete_timings = _complete_timings(timings, nominal_duration, time_base)
        frame_pts = [pts for pts, _ in complete_timings]
        sorted_intervals = sorted(later - earlier for earlier, later in pairwise(frame_pts)) or [nominal_duration]
        median_interval = sorted_intervals[len(sorted_intervals) // 2]
        last_pts, last_duration = complete_timings[-1]
        end_pts = last_pts + (last_duration or median_interval)
        has_trailing_audio = container.end_seconds - float(end_pts * time_base) > _MAX_AUDIO_PADDING_SECONDS
        if has_trailing_audio and _has_sparse_frames(frame_pts, end_pts, sorted_intervals, time_base):
            end_pts = round(container.end_seconds / time_base)  # the last frame is displayed until the audio ends
        return cls(frame_pts, end_pts, time_base, sampling)

    @property
    def start_seconds(self) -> Fraction:
        return self.frame_pts[0] * self.time_base

    @property
    def end_seconds(self) -> Fraction:
        return self.end_pts * self.time_base

    @property
    def file_seconds(self) -> Fraction:
        """The duration of the whole video."""
        return (self.end_pts - self.frame_pts[0]) * self.time_base

    @property
    def span_offsets(self) -> tuple[Fraction, Fraction]:
        """The start and the end of the sampled span, in seconds from the first frame."""
        start_pts, end_pts = self._span_pts
        return (start_pts - self.frame_pts[0]) * self.time_base, (end_pts - self.frame_pts[0]) * self.time_base

    @cached_property
    def sampled_indices(self) -> list[int]:
        """The index of the frame that is displayed at each sample time. An index may repeat."""
        return self._find_displayed_indices(self.sampling.sample_count)

    @cached_property
    def reference_indices(self) -> list[int]:
        """The same for `sampling.reference_count` sample times."""
        if self.sampling.reference_count == self.sampling.sample_count:
            return self.sampled_indices
        return self._find_displayed_indices(self.sampling.reference_count)

    @property
    def required_indices(self) -> set[int]:
        return {*self.sampled_indices, *self.reference_indices}

    @property
    def requested_indices(self) -> set[int]:
        """The required indices, and those in `sampling.edge_indices`."""
        return self.required_indices | {index % len(self.frame_pts) for index in self.sampling.edge_indices}

    def replace_sampling(self, **changes: Any) -> "Timeline":
        """Return the same frames, with `changes` to the fields of `sampling`."""
        return replace(self, sampling=replace(self.sampling, **changes))

    def get_frame_offset(self, frame_index: int) -> Fraction:
        """Return the time in seconds from the first frame to the frame at `frame_index`, or to the end."""
        pts = self.frame_pts[frame_index] if frame_index < len(self.frame_pts) else self.end_pts
        return (pts - self.frame_pts[0]) * self.time_base

    def get_frame_duration(self, frame_index: int) -> float:
        """Return the seconds for which the frame at `frame_index`, which may be negative, is displayed."""
        frame_index %= len(self.frame_pts)
        return float(self.get_frame_offset(frame_index + 1) - self.get_frame_offset(frame_index))

    def get_frame_ages(self) -> list[float]:
        """Return, for each sample time, the seconds for which its frame has been displayed."""
        start_offset, end_offset = self.span_offsets
        sample_times = _get_sample_times(end_offset - start_offset, self.sampling.sample_count)
        return [
            float(start_offset + sample_time - self.get_frame_offset(frame_index))
            for sample_time, frame_index in zip(sample_times, self.sampled_indices)
        ]

    @cached_property
    def _span_pts(self) -> tuple[Fraction | int, Fraction | int]:
        if not self.sampling.start_offset and self.sampling.end_offset is None:
            return self.frame_pts[0], self.end_pts
        end_offset = self.file_seconds if self.sampling.end_offset is None else self.sampling.end_offset
        start_pts = self.frame_pts[0] + min(self.sampling.start_offset, self.file_seconds) / self.time_base
        end_pts = self.frame_pts[0] + min(end_offset, self.file_seconds) / self.time_base
        snapped_start = self._snap_to_boundary(start_pts)
        snapped_end = self._snap_to_boundary(end_pts)
        return (snapped_start, snapped_end) if snapped_start < snapped_end else (start_pts, end_pts)

    def _snap_to_boundary(self, pts: Fraction) -> Fraction:
        index = bisect_left(self.frame_pts, pts)
        neighbors = [*self.frame_pts[max(0, index - 1) : index + 1], self.end_pts]
        shift = min((Fraction(boundary_pts) - pts for boundary_pts in neighbors), key=abs)
        return pts + shift if abs(shift) * self.time_base <= _MAX_SNAP_SECONDS else pts

    def _find_displayed_indices(self, sample_count: int) -> list[int]:
        start_pts, end_pts = self._span_pts
        if self.sampling.counts_frames and (indices := self._find_constant_rate_indices()):
            return [indices[(2 * index + 1) * len(indices) // (2 * sample_count)] for index in range(sample_count)]
        offsets = _get_sample_times(end_pts - start_pts, sample_count)
        return [bisect_right(self.frame_pts, math.floor(start_pts + offset)) - 1 for offset in offsets]

    def _find_constant_rate_indices(self) -> range | None:
        """Return the span's frame indices, if its frames last equally long except for the rounding of timestamps."""
        start_pts, end_pts = self._span_pts
        indices = range(bisect_left(self.frame_pts, start_pts), bisect_left(self.frame_pts, end_pts))
        boundaries = [*self.frame_pts[indices.start : indices.stop], end_pts]
        if not indices or boundaries[0] != start_pts:
            return None
        intervals = {later - earlier for earlier, later in pairwise(boundaries)}
        spread = max(intervals) - min(intervals)
        return indices if spread * self.time_base <= _MAX_ROUNDING_SECONDS else None


def _to_fraction(value: AVRational | int) -> Fraction:
    return Fraction(value.numerator, value.denominator)


def _get_sample_times(duration: Fraction | int, sample_count: int) -> list[Fraction]:
    """Return the midpoints of `sample_count` equal intervals of `duration`, in the unit of `duration`."""
    return [duration * Fraction(2 * index + 1, 2 * sample_count) for index in range(sample_count)]


def _complete_timings(
    timings: Sequence[FrameTiming], nominal_duration: int, time_base: Fraction
) -> list[tuple[int, int]]:
    """Return (pts, duration) pairs in ascending order, with a pts for every frame.

    MPEG-1 and AVI give only some frames a pts. If any is absent, all are computed from the durations. The same applies
    if one is repeated, unless the timestamps show gaps or overlaps that the durations do not.
    """
    stated_timings = [(pts, duration) for pts, duration in timings if pts is not None]
    sorted_timings = sorted(stated_timings)
    if len({pts for pts, _ in sorted_timings}) == len(timings):
        return sorted_timings
    next_pts = sorted_timings[0][0] if sorted_timings else 0
    computed_timings = []
    for _, duration in timings:
        duration = duration or nominal_duration
        computed_timings.append((next_pts, duration))
        next_pts += duration
    if len(stated_timings) < len(timings) or _has_clock_reset(stated_timings, time_base):
        return computed_timings
    max_error = max(abs(stated[0] - computed[0]) for stated, computed in zip(sorted_timings, computed_timings))
    if max_error <= nominal_duration + 1:
        return computed_timings
    return _separate_repeated_pts(sorted_timings, nominal_duration)


def _has_clock_reset(timings: Sequence[tuple[int, int]], time_base: Fraction) -> bool:
    """Return whether the timestamps step far back, and then repeat those of an earlier part."""
    max_backward_step = max(earlier - later for (earlier, _), (later, _) in pairwise(timings))
    repeat_count = len(timings) - len({pts for pts, _ in timings})
    steps_far_back = max_backward_step * time_base > _MAX_REORDERING_SECONDS
    return steps_far_back and repeat_count > _MIN_RESET_REPEAT_FRACTION * len(timings)


def _separate_repeated_pts(sorted_timings: Sequence[tuple[int, int]], nominal_duration: int) -> list[tuple[int, int]]:
    """Return timings in which frames with the same pts follow each other, before the next stated pts."""
    groups = [
        (pts, [duration for _, duration in group]) for pts, group in groupby(sorted_timings, lambda pair: pair[0])
    ]
    next_pts_values = [pts for pts, _ in groups[1:]] + [math.inf]
    separated_timings = []
    for (pts, durations), next_pts in zip(groups, next_pts_values):
        step = int(min(nominal_duration, (next_pts - pts) / len(durations)))
        separated_timings += [(pts + index * step, duration) for index, duration in enumerate(durations)]
    return separated_timings


def _has_sparse_frames(
    frame_pts: Sequence[int], end_pts: int, sorted_intervals: Sequence[int], time_base: Fraction
) -> bool:
    """Return whether the video is a single frame, a slideshow, or has a strongly variable frame rate."""
    if len(frame_pts) == 1 or sorted_intervals[0] * time_base >= _MIN_SLIDESHOW_INTERVAL_SECONDS:
        return True
    first_decile_interval = sorted_intervals[len(sorted_intervals) // 10]
    return len(frame_pts) * first_decile_interval < _MIN_CONSTANT_RATE_COVERAGE * (end_pts - frame_pts[0])

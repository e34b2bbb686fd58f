"""Decoding the frames of a video's programme. A clip without leader or tail is decoded in a single pass."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from adfeat.media.clip import DEFAULT_FRAME_COUNT, DecodeRequest
from adfeat.media.container import MediaContainer
from adfeat.media.frames import SampledFrames
from adfeat.media.programme.audio_events import may_start_with_leader, may_start_with_slate
from adfeat.media.programme.frame_kinds import may_be_black_or_bars
from adfeat.media.programme.frame_sampler import FrameSampler
from adfeat.media.programme.frame_scan import FrameScanner
from adfeat.media.programme.leader import LeaderDetector, get_required_silence
from adfeat.media.programme.span import resolve_span
from adfeat.media.timeline import Sampling, Timeline

_HEAD_INDEX = 0
_TAIL_INDEX = -1

MixAudio = Callable[[Timeline], np.ndarray | None]  # returns the whole file's waveform at SAMPLE_RATE


def decode_programme_frames(
    container: MediaContainer, request: DecodeRequest, sampler: FrameSampler, mix_audio: MixAudio | None
) -> SampledFrames:
    """Return the timeline with the programme as its span, and the frames that it requires.

    Leader and tail are detected only with `mix_audio`. The first pass then also decodes the outermost frame at each end
    whose audio could be a leader's.
    """
    timeline = Timeline.from_packets(container, _create_sampling(request))
    stated_times = {_HEAD_INDEX: request.start_seconds, _TAIL_INDEX: request.end_seconds}
    timeline = _apply_span(timeline, request, 0, timeline.file_seconds)
    if mix_audio is None:
        return sampler.decode_frames(timeline)
    open_edges = [edge_index for edge_index, seconds in stated_times.items() if seconds is None]
    candidates = _find_candidate_edges(timeline, mix_audio(timeline), open_edges)
    predicted_timeline = timeline.replace_sampling(edge_indices=tuple(candidates))
    timeline, frames = sampler.decode_frames(predicted_timeline)
    if timeline != predicted_timeline:
        candidates = _find_candidate_edges(timeline, mix_audio(timeline), open_edges)
    frame_counts = dict.fromkeys(stated_times, 0)
    for edge_index, waveform in candidates.items():
        pixels = frames.get(edge_index % len(timeline.frame_pts))
        if pixels is None or may_be_black_or_bars(pixels) or may_start_with_slate(waveform):
            scanner = FrameScanner(timeline, partial(sampler.decode_thumbnails, timeline), edge_index == _TAIL_INDEX)
            frame_counts[edge_index] = LeaderDetector(scanner, waveform).count_leader_frames()
    if not any(frame_counts.values()):
        return timeline, frames
    start = timeline.get_frame_offset(frame_counts[_HEAD_INDEX])
    end = timeline.get_frame_offset(len(timeline.frame_pts) - frame_counts[_TAIL_INDEX])
    return sampler.decode_frames(_apply_span(timeline, request, start, end).replace_sampling(edge_indices=()))


def _create_sampling(request: DecodeRequest) -> Sampling:
    if not request.isolate_programme:
        return Sampling(request.frame_count)
    return Sampling(request.frame_count, reference_count=DEFAULT_FRAME_COUNT, counts_frames=True)


def _apply_span(timeline: Timeline, request: DecodeRequest, start: Fraction | int, end: Fraction) -> Timeline:
    span_start, span_end = resolve_span(request, timeline.file_seconds, start, end)
    end_offset = None if span_end == timeline.file_seconds else Fraction(span_end)
    return timeline.replace_sampling(start_offset=Fraction(span_start), end_offset=end_offset)


def _find_candidate_edges(
    timeline: Timeline, waveform: np.ndarray | None, edge_indices: list[int]
) -> dict[int, np.ndarray]:
    """Return the waveform as it runs inward from each edge whose audio could be a leader's."""
    samples = np.zeros(0, np.float32) if waveform is None else waveform
    waveforms = {_HEAD_INDEX: samples, _TAIL_INDEX: samples[::-1]}
    return {
        index: waveforms[index]
        for index in edge_indices
        if may_start_with_leader(waveforms[index], float(get_required_silence(timeline.get_frame_duration(index))))
    }

"""The length of the leader at one end of a video: bars, slates, countdowns and silent black.

The tail is treated as the leader of the reversed clip. A false cut is worse than a missed one, so a picture is cut only
with evidence that it is a slate.
"""

import math

import numpy as np

from adfeat.media.programme.audio_events import (
    WINDOW_SECONDS,
    AudioAnalysis,
    AudioEvent,
    is_click,
    is_same_frequency,
)
from adfeat.media.programme.frame_kinds import (
    FrameKind,
    has_constant_background,
    is_countdown,
    is_fade_out,
    is_static_graphic,
    is_title_card,
)
from adfeat.media.programme.frame_scan import FrameRun, FrameScanner, merge_runs

_MIN_EVENT_GAP_SECONDS = 0.05
_MAX_AUDIO_OVERLAP_SECONDS = 0.05  # by which codec delay and pre-echo move audio into an adjacent black frame
_MIN_FRAME_SILENCE_SECONDS = 0.02
_INITIAL_SCAN_SECONDS = 0.25  # in a silent file
_SCAN_MARGIN_SECONDS = 0.25
_MIN_BARS_SECONDS = 0.4
_MIN_SEPARATOR_SECONDS = 0.45  # of black or bars after a slate
_MIN_PLAIN_SEPARATOR_SECONDS = 0.9  # the same, after a slate that has no bars, pips or countdown
_MIN_PLAIN_PROGRAMME_SECONDS = 4.5  # after such a slate, unless the slate is shorter still
_MIN_EVIDENCE_COUNT = 2  # of three properties of a slate, for a picture that adjoins bars
_MIN_POP_DISTANCE_SECONDS = 0.9  # from a sync pop to the programme
_MAX_FLASH_SECONDS = 0.15  # of the picture that accompanies a pop
_MIN_TONE_OVERRUN_SECONDS = 0.1


def get_required_silence(frame_seconds: np.ndarray | float) -> np.ndarray:
    """Return for how many seconds from its start a frame of duration `frame_seconds` must be silent to be cut."""
    min_seconds = np.minimum(_MIN_FRAME_SILENCE_SECONDS, frame_seconds - WINDOW_SECONDS)
    return np.asarray(np.maximum(min_seconds, frame_seconds - _MAX_AUDIO_OVERLAP_SECONDS))


class LeaderDetector:
    """Finds the leader in `waveform` and the frames of `scanner`, which both start at the scanned end."""

    def __init__(self, scanner: FrameScanner, waveform: np.ndarray) -> None:
        self._scanner = scanner
        self._duration = float(scanner.boundary_seconds[-1])
        self._audio = AudioAnalysis(waveform)
        self._events = self._audio.find_events(_MIN_EVENT_GAP_SECONDS)
        self._pips = set(self._audio.iterate_pips(self._events))
        self._line_up_end = 0.0  # the end of the last bars, or of their tone if that is later
        self._has_bars = False
        self._has_slate = False

    def count_leader_frames(self) -> int:
        """Return the number of frames before the programme, which may be all of them."""
        runs = self._scan_runs()
        leader_end = self._walk_runs(runs)
        if not self._has_bars and not self._has_slate:
            leader_end = self._exclude_programme_pips(leader_end)
        boundaries = self._scanner.boundary_seconds
        return int(np.searchsorted(boundaries, leader_end, "right")) - 1

    def _scan_runs(self) -> list[FrameRun]:
        end_seconds = self._find_onset() if self._events else _INITIAL_SCAN_SECONDS
        while True:
            runs = self._scanner.scan_runs(end_seconds + _SCAN_MARGIN_SECONDS)
            next_end_seconds = self._get_scan_end(runs)
            if runs[-1].end == self._duration or next_end_seconds <= end_seconds:
                return runs
            end_seconds = next_end_seconds

    def _get_scan_end(self, runs: list[FrameRun]) -> float:
        """Return the time up to which leader is possible, given the runs that are known so far."""
        if runs[-1].kind == FrameKind.BARS:
            return 2 * runs[-1].end
        bars = [run for run in runs if run.kind == FrameKind.BARS]
        if bars:
            return self._find_onset(self._find_tone_end(bars[-1]))
        is_silent_black = not self._events and all(run.kind == FrameKind.BLACK for run in runs)
        return 2 * runs[-1].end if is_silent_black else 0  # without audio or bars, no picture is taken for a slate

    def _walk_runs(self, runs: list[FrameRun]) -> float:
        """Return the time in seconds up to which `runs` are leader."""
        leader_end = 0.0
        pictures: list[FrameRun] = []  # the candidate slate since `leader_end`
        for run in runs:
            if run.kind == FrameKind.PICTURE or (run.kind == FrameKind.BARS and run.duration < _MIN_BARS_SECONDS):
                pictures.append(run)
                continue
            silent_end = self._find_silent_end(run)
            if pictures:
                if silent_end - run.start < _MIN_SEPARATOR_SECONDS:
                    continue
                if not self._is_slate(pictures, run, silent_end):
                    return leader_end
                self._has_slate = True
                pictures = []
            if silent_end < run.end:
                return max(leader_end, silent_end)
            if run.kind == FrameKind.BARS:
                self._has_bars = True
                self._line_up_end = self._find_tone_end(run)
            leader_end = run.end
        return leader_end

    def _find_onset(self, after_seconds: float = 0) -> float:
        """Return when audio other than pips first occurs after `after_seconds`, or infinity."""
        min_end = after_seconds + _MAX_AUDIO_OVERLAP_SECONDS if after_seconds else 0
        events = (event for event in self._events if event.end > min_end and event not in self._pips)
        return next((max(event.start, after_seconds) for event in events), math.inf)

    def _find_tone_end(self, bars: FrameRun) -> float:
        """Return the end of `bars`, or of their tone if it continues over the next frames."""
        event = next((event for event in self._events if event.start < bars.end < event.end), None)
        if event is None or event.end >= self._duration - _SCAN_MARGIN_SECONDS:
            return bars.end
        if event.end - bars.end < _MIN_TONE_OVERRUN_SECONDS:
            return event.end
        bars_frequency = self._audio.measure_tone_frequency(max(event.start, bars.start), bars.end)
        overrun_frequency = self._audio.measure_tone_frequency(bars.end, event.end)
        return event.end if is_same_frequency(bars_frequency, overrun_frequency) else bars.end

    def _find_silent_end(self, run: FrameRun) -> float:
        """Return the time up to which a run of black or bars has no programme audio, at a frame boundary."""
        onset = self._find_onset(self._line_up_end)
        if run.kind == FrameKind.BARS:
            starts_silent = onset >= run.start - _MAX_AUDIO_OVERLAP_SECONDS
            return run.end if starts_silent and self._audio.is_line_up(run.start, run.end) else run.start
        boundaries = self._scanner.boundary_seconds
        required_ends = boundaries[:-1] + get_required_silence(np.diff(boundaries))
        frame_index = int(np.searchsorted(required_ends, onset, "right"))
        silent_end = min(run.end, float(boundaries[frame_index]))
        is_last_frame = run.start < silent_end < run.end and boundaries[frame_index + 1] == run.end
        # Audio that starts during the last black frame, and not with it, has spilled over from the picture.
        is_overlap = silent_end + WINDOW_SECONDS / 2 < onset and run.end - onset <= _MAX_AUDIO_OVERLAP_SECONDS
        return run.end if is_last_frame and is_overlap else silent_end

    def _is_slate(self, pictures: list[FrameRun], separator: FrameRun, silent_end: float) -> bool:
        """Return whether `pictures` are leader. They end in `separator`, which is silent up to `silent_end`."""
        slate = merge_runs(pictures)
        has_pips = any(pip.end > slate.start and pip.start < slate.end for pip in self._list_tonal_pips())
        if sum(run.duration for run in pictures) <= _MAX_FLASH_SECONDS:
            return has_pips or self._has_slate or self._has_bars
        if not slate.thumbnails or silent_end == self._duration:
            return False
        has_programme_audio = self._has_programme_audio(silent_end)
        is_graphic = is_static_graphic(slate.thumbnails)
        ends_with_cut = not is_fade_out(slate.thumbnails, slate.sample_seconds)
        if separator.kind == FrameKind.BARS or (self._has_bars and self._line_up_end >= slate.start):
            is_short_separator = separator.kind == FrameKind.BLACK and (
                silent_end - separator.start < _MIN_PLAIN_SEPARATOR_SECONDS
            )
            if is_short_separator and (self._scanner.is_tail or not has_constant_background(slate.thumbnails)):
                return False
            precedes_audio = has_programme_audio and not self._scanner.is_tail
            is_card = is_graphic and has_constant_background(slate.thumbnails)
            return is_card + ends_with_cut + precedes_audio >= _MIN_EVIDENCE_COUNT
        if self._scanner.is_tail or not is_graphic or not ends_with_cut:  # in a tail, a graphic is an end card
            return False
        if has_pips:
            return True
        return (has_programme_audio or self._has_bars) and (
            is_countdown(slate.thumbnails, slate.sample_seconds) or self._is_plain_slate(slate, silent_end)
        )

    def _is_plain_slate(self, slate: FrameRun, silent_end: float) -> bool:
        return (
            silent_end - slate.end >= _MIN_PLAIN_SEPARATOR_SECONDS
            and has_constant_background(slate.thumbnails)
            and self._duration - silent_end >= min(_MIN_PLAIN_PROGRAMME_SECONDS, slate.duration)
            and ((self._has_bars and not self._has_slate) or not is_title_card(slate.thumbnails))
        )

    def _has_programme_audio(self, after_seconds: float) -> bool:
        """Return whether audio other than pips and the tone of trailing bars occurs after `after_seconds`."""
        min_end = after_seconds + _MAX_AUDIO_OVERLAP_SECONDS
        events = [event for event in self._events if event.end > min_end and event not in self._pips]
        if len(events) != 1 or not self._has_bars:
            return bool(events)
        tone_frequency = self._audio.measure_tone_frequency(0, self._line_up_end)
        return not is_same_frequency(tone_frequency, self._audio.measure_tone_frequency(events[0].start, events[0].end))

    def _list_tonal_pips(self) -> list[AudioEvent]:
        return [event for event in self._events if event in self._pips and not is_click(event)]

    def _exclude_programme_pips(self, leader_end: float) -> float:
        """Return `leader_end` if its black has at most a sync pop, and otherwise the start of the first pip."""
        pips = [pip for pip in self._list_tonal_pips() if pip.start < leader_end]
        if not pips or (len(pips) == 1 and leader_end - pips[0].start >= _MIN_POP_DISTANCE_SECONDS):
            return leader_end
        return pips[0].start + WINDOW_SECONDS

"""MPEG transport streams: selecting one programme of a multiplex, and following its streams across changes of PID."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from adfeat.errors import ClipError

_MAX_CONTINUOUS_STEP_TICKS = 45_000  # 0.5 s of the 90 kHz clock, between decoding timestamps
_MAX_PID_CHANGE_COUNT = 40


def find_program(demuxer: InputContainer, video_stream: av.VideoStream | None) -> Any:
    """Return the programme that has `video_stream` or, without video, the first that has audio; or else None."""
    streams = [video_stream] if video_stream else [stream for stream in demuxer.streams.audio if _has_data(stream)]
    programs = (program for stream in streams for program in demuxer.programs if stream.id in _get_pids([program]))
    return next(programs, None)


def describe_program(program: Any, program_count: int) -> str:
    service_name = program.metadata.get("service_name", "")
    name_suffix = f" ({service_name})" if service_name and service_name.isprintable() else ""
    return f"read programme {program.id}{name_suffix} of a multiplex of {program_count}"


class PidFollower:
    """Demuxes streams of one programme. Where one leaves the programme map, the stream that replaces it is read.

    FFmpeg's `merge_pmt_versions` matches streams by their position in the map, so it fails if their order or codec
    changes, or the programme number. Instead, each byte range in which a stream is absent is demuxed separately.
    """

    def __init__(
        self, path: str, program_id: int, exit_stack: ExitStack, send_heartbeat: Callable[[], None], notes: list[str]
    ) -> None:
        self._path = path
        self._program_id = program_id
        self._exit_stack = exit_stack  # keeps each range's demuxer open, because its decoders are used later
        self._send_heartbeat = send_heartbeat
        self._notes = notes
        self._other_program_ids: set[int] = set()  # of the programmes that are broadcast at the same time

    def demux_streams(self, demuxer: InputContainer, streams: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield the non-empty packets of `streams` and their replacements, each after its index in `demuxer`."""
        return self._demux_range(demuxer, streams, range(Path(self._path).stat().st_size), 0)

    def _demux_range(
        self, demuxer: InputContainer, streams: Sequence[Any], byte_range: range, depth: int
    ) -> Iterator[tuple[int, Any]]:
        probed_pids = _get_pids(demuxer.programs)  # of all programme maps at the start and the end of the range
        last_dts: dict[int, int] = {}  # by stream index
        gap_starts: dict[int, int] = {}  # the byte after the start of each stream's last PES packet
        for packet in demuxer.demux(tuple(streams)):
            if not packet.size:
                continue
            index = packet.stream_index
            dts = packet.dts
            position = packet.pos
            if dts is not None and position is not None:
                if index in last_dts:
                    may_follow_gap = not 0 <= dts - last_dts[index] <= _MAX_CONTINUOUS_STEP_TICKS
                else:
                    may_follow_gap = not depth and _get_pids(demuxer.programs) != probed_pids
                if not depth and not last_dts:
                    current_ids = {program.id for program in demuxer.programs if program.streams}
                    self._other_program_ids = current_ids - {self._program_id}
                if may_follow_gap:
                    yield from self._demux_gap(packet.stream, byte_range[gap_starts.get(index, 0) : position], depth)
                last_dts[index] = dts
                gap_starts[index] = position + 1
            yield index, packet
        final_pids = _get_pids(demuxer.programs)
        for stream in streams:
            if stream.index in gap_starts and stream.id not in final_pids:
                yield from self._demux_gap(stream, byte_range[gap_starts[stream.index] :], depth)

    def _demux_gap(self, stream: Any, byte_range: range, depth: int) -> Iterator[tuple[int, Any]]:
        """Yield the packets that replace `stream` in `byte_range`, if there are any."""
        pid = self._find_replacement_pid(stream, byte_range) if byte_range else None
        if pid is None:
            return
        if depth == _MAX_PID_CHANGE_COUNT:
            raise ClipError(f"its {stream.type} changes PID more than {_MAX_PID_CHANGE_COUNT} times")
        demuxer = self._exit_stack.enter_context(self._open_range(byte_range))
        replacement: Any = next(candidate for candidate in demuxer.streams if candidate.id == pid)
        if stream.type == "video" and replacement.name != stream.name:
            raise ClipError(f"its video is partly {stream.name} and partly {replacement.name}. Export it in one codec")
        if (note := f"followed a change of the {stream.type} PID") not in self._notes:
            self._notes.append(note)
        for _, packet in self._demux_range(demuxer, [replacement], byte_range, depth + 1):
            yield stream.index, packet

    def _find_replacement_pid(self, stream: Any, byte_range: range) -> int | None:
        """Return the PID that the first programme map without `stream` lists instead, preferably in its language."""
        try:
            demuxer = self._open_range(byte_range)
        except (av.InvalidDataError, av.EOFError):  # the range has no complete packet
            return None
        with demuxer:
            for _ in demuxer.demux():
                self._send_heartbeat()
                programs = [program for program in demuxer.programs if program.id not in self._other_program_ids]
                if stream.id in _get_pids(programs):
                    continue
                listed_streams = (candidate for program in programs for candidate in program.streams)
                if candidates := [other for other in listed_streams if other.type == stream.type]:
                    return min(candidates, key=lambda candidate: _list_mismatches(candidate, stream)).id
        return None

    def _open_range(self, byte_range: range) -> InputContainer:
        options = {
            "protocol_whitelist": "subfile,file",
            "start": str(byte_range.start),
            "end": str(byte_range.stop),
            "scan_all_pmts": "1",
        }
        return av.open(f"subfile:file:{self._path}", "r", "mpegts", container_options=options)


def _get_pids(programs: Sequence[Any]) -> set[int]:
    return {stream.id for program in programs for stream in program.streams}


def _has_data(stream: Any) -> bool:
    """Return whether FFmpeg found packets of the stream. A programme map may list streams that were not recorded."""
    return stream.cctx is not None and stream.cctx.format is not None


def _list_mismatches(candidate: Any, stream: Any) -> list[bool]:
    """Return the sort key of a candidate to replace `stream`."""
    return [
        not _has_data(candidate),
        candidate.disposition != stream.disposition,
        candidate.language != stream.language,
    ]

"""Decoding many clips at once, in software and on NVDEC, each in a process that can be killed."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from multiprocessing import Pipe
from queue import PriorityQueue

from adfeat.errors import ClipError, DeviceError
from adfeat.media.clip import DecodedClip, DecodeRequest
from adfeat.media.ipc import SharedSlots, create_shared_memory, receive_message
from adfeat.media.protocol import HEARTBEAT, DecoderRequest, DecoderResponse, NvdecReport, NvdecStatus

STALL_TIMEOUT_SECONDS = 60.0
NVDEC_PROCESS_COUNT = 7  # the number of NVDEC engines in an H100
_MAX_REQUESTS_PER_PROCESS = 500  # some decoders leak memory with each file
_MAX_NVDEC_FAILURES = 5  # consecutive failures, after which NVDEC is disabled
_STDERR_TAIL_BYTES = 300
_EXIT_TIMEOUT_SECONDS = 5


class _ProcessError(ClipError):
    """The decoder process crashed or stalled."""


class _DecoderProcess:
    """A plain subprocess: dask's workers may not use multiprocessing, and a fork of torch's threads can deadlock."""

    def __init__(self, decoder_name: str) -> None:
        self._request_count = 0
        self._is_killed = False
        self._connection, child_connection = Pipe()
        self._stderr = open(os.memfd_create("adfeat-stderr"), "r+b", buffering=0)  # noqa: PTH123, SIM115
        with child_connection, open(create_shared_memory(), "rb") as memory:  # noqa: PTH123
            self._slots = SharedSlots(memory.fileno())
            descriptors = [child_connection.fileno(), memory.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "adfeat.media.decoder_process", *map(str, descriptors), decoder_name],
                pass_fds=descriptors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
            )

    @property
    def is_usable(self) -> bool:
        return not self._is_killed and self._request_count < _MAX_REQUESTS_PER_PROCESS and self._process.poll() is None

    def send_request(self, request: DecodeRequest, gpu_index: int | None, timeout_seconds: float) -> DecoderResponse:
        """Send `request` and return the response. Each heartbeat restarts `timeout_seconds`."""
        self._request_count += 1
        slot_index, slot = self._slots.reserve_slot()
        try:
            self._connection.send(DecoderRequest(request, slot_index, gpu_index))
            while self._connection.poll(timeout_seconds):
                if (response := receive_message(self._connection, slot)) != HEARTBEAT:
                    return response
            message = f"the decoder made no progress for {timeout_seconds:g} s"
        except (EOFError, OSError):
            message = f"the decoder crashed ({self._describe_exit()})"
        self.kill_process()
        raise _ProcessError(message)

    def kill_process(self) -> None:
        self._is_killed = True
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # blocked in the kernel, on an unresponsive mount
            self._process.wait(_EXIT_TIMEOUT_SECONDS)

    def _describe_exit(self) -> str:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._stderr.seek(max(0, self._stderr.tell() - _STDERR_TAIL_BYTES))
        last_lines = self._stderr.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([str(cause), *last_lines])


class DecoderPool(AbstractContextManager["DecoderPool"]):
    """One queue of clips. An idle software decoder takes the next clip, or else an idle NVDEC decoder does."""

    def __init__(
        self,
        core_count: int,
        decoder: str = "pyav",
        gpu_index: int | None = None,
        *,
        is_mismatch_fatal: bool = False,
        notify: Callable[[str], None] = lambda _: None,
        timeout_seconds: float = STALL_TIMEOUT_SECONDS,
    ) -> None:
        """With a `gpu_index`, decoder "auto" runs NVDEC processes beside `core_count` software ones, and "nvdec"
        runs only those. `notify` receives NVDEC's failures, from any thread. Processes start on first use.
        """
        self._decoder = decoder
        self._gpu_index = gpu_index if decoder in ("auto", "nvdec") else None  # None once NVDEC is disabled
        self._software_count = 0 if self.uses_nvdec and decoder == "nvdec" else core_count
        nvdec_count = min(NVDEC_PROCESS_COUNT, core_count) if self.uses_nvdec else 0
        self.size = self._software_count + nvdec_count
        self.nvdec_clip_count = 0
        self._is_mismatch_fatal = is_mismatch_fatal
        self._notify = notify
        self._timeout_seconds = timeout_seconds
        self._threads = ThreadPoolExecutor(self.size, "decode")
        self._processes: dict[int, _DecoderProcess] = {}
        self._idle_indices: PriorityQueue[int] = PriorityQueue()  # software has the low indices
        for index in range(self.size):
            self._idle_indices.put(index)
        self._lock = threading.Lock()
        self._consecutive_failures = 0
        self._has_reported_failure = False
        self._is_closed = False

    @property
    def uses_nvdec(self) -> bool:
        return self._gpu_index is not None

    def describe_decoders(self) -> str:
        """Return the decoders' names and process counts, as in "pyav (16) and nvdec (7)"."""
        if not self.uses_nvdec:
            decoder_name = "decord" if self._decoder == "decord" else "pyav"
            return f"{decoder_name} ({self.size})"
        nvdec_description = f"nvdec ({self.size - self._software_count})"
        return f"pyav ({self._software_count}) and {nvdec_description}" if self._software_count else nvdec_description

    def disable_nvdec(self) -> None:
        self._gpu_index = None

    def submit(self, request: DecodeRequest) -> Future[DecodedClip]:
        """Queue `request`. The returned future raises ClipError if the file cannot be decoded."""
        return self._threads.submit(self._decode_clip, request)

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill_process()

    def _decode_clip(self, request: DecodeRequest) -> DecodedClip:
        index = self._idle_indices.get()
        try:
            gpu_index = self._gpu_index if index >= self._software_count else None
            try:
                response = self._send_request(index, request, gpu_index)
            except _ProcessError as error:
                if gpu_index is None:
                    raise
                result = self._send_request(index, request, None).result
                response = DecoderResponse(result, NvdecReport(NvdecStatus.FAILED, str(error)))
        finally:
            self._idle_indices.put(index)
        self._record_nvdec_report(response.nvdec, request.path)
        if isinstance(response.result, ClipError):
            raise response.result
        return response.result

    def _send_request(self, index: int, request: DecodeRequest, gpu_index: int | None) -> DecoderResponse:
        if self._is_closed:
            raise ClipError("decoding was stopped")
        process = self._processes.get(index)
        if process is None or not process.is_usable:
            if process:
                process.kill_process()
            process = _DecoderProcess(self._decoder)
            self._processes[index] = process
        return process.send_request(request, gpu_index, self._timeout_seconds)

    def _record_nvdec_report(self, report: NvdecReport, path: str) -> None:
        if report.status == NvdecStatus.UNUSED:
            return
        subject = "is unavailable" if report.status == NvdecStatus.UNAVAILABLE else f"failed on {path}"
        message = f"NVDEC {subject}: {report.cause}."
        if report.status == NvdecStatus.MISMATCH and self._is_mismatch_fatal:
            raise DeviceError(f"{message} Use --decoder pyav.")
        with self._lock:
            if report.status == NvdecStatus.DECODED:
                self.nvdec_clip_count += 1
                self._consecutive_failures = 0
                return
            self._consecutive_failures += 1
            if not self.uses_nvdec:
                return
            if report.status != NvdecStatus.FAILED or self._consecutive_failures >= _MAX_NVDEC_FAILURES:
                self.disable_nvdec()
                self._notify(f"{message} All remaining clips are decoded in software.")
            elif not self._has_reported_failure:
                self._has_reported_failure = True
                self._notify(f"{message} Clips that it fails on are decoded in software.")

"""A decoder process. It serves one request at a time, and isolates its parent from hangs and crashes."""

import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from adfeat.errors import ClipError
from adfeat.media.clip import DecodedClip
from adfeat.media.frames import decode_sampled_frames
from adfeat.media.ipc import SharedSlots, send_message
from adfeat.media.nvdec import NvdecDecoder, create_hwaccel
from adfeat.media.programme.frame_sampler import VideoDecoder
from adfeat.media.protocol import HEARTBEAT, DecoderRequest, DecoderResponse, NvdecReport
from adfeat.media.read import read_clip
from adfeat.system import configure_allocator

_HEARTBEAT_INTERVAL_SECONDS = 0.25


def serve_requests(connection: Connection, slots: SharedSlots, decode_in_software: VideoDecoder) -> None:
    nvdec_decoder = None
    heartbeat_deadline = 0.0

    def send_heartbeat() -> None:
        nonlocal heartbeat_deadline
        if time.monotonic() > heartbeat_deadline:
            heartbeat_deadline = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
            send_message(connection, HEARTBEAT)

    while True:
        message: DecoderRequest = connection.recv()
        heartbeat_deadline = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
        decode_video = decode_in_software
        if message.gpu_index is not None:
            nvdec_decoder = nvdec_decoder or NvdecDecoder(create_hwaccel(message.gpu_index))
            decode_video = nvdec_decoder.decode_video
        result: DecodedClip | ClipError
        try:
            result = read_clip(message.request, decode_video, send_heartbeat)
        except ClipError as error:
            result = error
        except Exception as error:  # any exception that a malformed file causes must fail only that file
            result = ClipError(f"it cannot be read ({type(error).__name__}: {error})")
        report = nvdec_decoder.pop_report() if nvdec_decoder else NvdecReport()
        slot = None if message.slot_index is None else slots.get_slot(message.slot_index)
        send_message(connection, DecoderResponse(result, report), slot)


def main(connection_descriptor: str, memory_descriptor: str, decoder_name: str) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # the parent stores its work, then kills this process
        signal.signal(signal_number, signal.SIG_IGN)
    configure_allocator()
    decode_in_software: VideoDecoder = decode_sampled_frames
    if decoder_name == "decord":
        from adfeat.media.decord_backend import decode_with_decord

        decode_in_software = decode_with_decord
    slots = SharedSlots(int(memory_descriptor))
    with suppress(EOFError, ConnectionError):  # the parent has exited
        serve_requests(Connection(int(connection_descriptor)), slots, decode_in_software)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The transfer of arrays through shared memory, and the startup of a decoder process."""

import os
import threading
from multiprocessing import Pipe

import numpy as np
import pytest

from adfeat.errors import ClipError
from adfeat.media import ipc
from adfeat.media.clip import DecodeRequest
from adfeat.media.ipc import SharedSlots, create_shared_memory, receive_message, send_message
from adfeat.media.pool import DecoderPool
from tests.helpers import write_test_clip
from tests.media.timecoded import create_request, decode_file


@pytest.fixture
def slots():
    descriptor = create_shared_memory()
    yield SharedSlots(descriptor)
    os.close(descriptor)


def transfer_message(message, slot):
    receiver, sender = Pipe()
    sender_thread = threading.Thread(target=send_message, args=(sender, message, slot))
    sender_thread.start()
    received_message = receive_message(receiver, slot)
    sender_thread.join()  # the thread's reference to `slot` keeps the slot reserved until the thread ends
    return received_message


def test_arrays_that_fit_a_slot_are_not_copied_and_others_arrive_through_the_pipe(slots):
    arrays = [np.arange(7, dtype=np.uint8), np.arange(ipc.SLOT_BYTES // 4, dtype=np.float32), np.ones(5, np.float32)]
    _, slot = slots.reserve_slot()
    received = transfer_message(arrays, slot)
    assert all(np.array_equal(actual, expected) for actual, expected in zip(received, arrays))
    assert [np.shares_memory(array, slot) for array in received] == [True, False, True]
    assert all(array.flags.aligned and array.flags.writeable for array in received)


def test_a_slot_is_reused_only_after_the_last_view_of_it_is_dropped(slots):
    first_index, slot = slots.reserve_slot()
    array_view = transfer_message(np.arange(100), slot)[10:]
    del slot
    assert slots.reserve_slot()[0] != first_index
    del array_view
    assert slots.reserve_slot()[0] == first_index


def test_clips_stay_intact_when_more_are_referenced_than_there_are_slots(tmp_path, monkeypatch):
    monkeypatch.setattr(ipc, "SLOT_COUNT", 2)
    paths = [write_test_clip(tmp_path / f"{seed}.mp4", seed) for seed in range(5)]
    with DecoderPool(1) as pool:
        clips = [pool.submit(create_request(path)).result() for path in paths]
    for clip, path in zip(clips, paths):
        assert np.array_equal(clip.frames, decode_file(path).frames)
        assert np.array_equal(clip.waveform, decode_file(path).waveform)


def test_a_decoder_that_cannot_start_reports_its_error(tmp_path, monkeypatch):
    (tmp_path / "av.py").write_text("raise ImportError('libavcodec.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    with DecoderPool(1) as pool, pytest.raises(ClipError, match=r"exit status 1: ImportError: libavcodec\.so"):
        pool.submit(DecodeRequest("a.mp4")).result()

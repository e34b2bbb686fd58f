"""Messages from a decoder process to its parent. Arrays pass through shared memory, and the rest through a pipe."""

import math
import mmap
import os
import pickle
import weakref
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

SLOT_BYTES = 16 << 20  # holds 15 frames of 320x240 and 75 s of audio; an array that does not fit uses the pipe
SLOT_COUNT = 64  # the memory is sparse, so a slot is allocated on first use
_ALIGNMENT_BYTES = 64


def create_shared_memory() -> int:
    """Return the file descriptor of SLOT_COUNT slots, or of an empty file where `ulimit -f` forbids that size.

    A memfd is not limited by the size of /dev/shm, and leaves nothing behind when its processes are killed.
    """
    descriptor = os.memfd_create("adfeat-decoder")
    with suppress(OSError):
        os.ftruncate(descriptor, SLOT_COUNT * SLOT_BYTES)
    return descriptor


class SharedSlots:
    """One process's mapping of the shared memory. The receiver reserves a slot, and the sender writes into it."""

    def __init__(self, descriptor: int) -> None:
        size_bytes = os.fstat(descriptor).st_size
        self._memory = mmap.mmap(descriptor, size_bytes) if size_bytes else b""
        self._free_indices = deque(range(size_bytes // SLOT_BYTES))

    def get_slot(self, index: int) -> np.ndarray:
        return np.frombuffer(self._memory, np.uint8, SLOT_BYTES, index * SLOT_BYTES)

    def reserve_slot(self) -> tuple[int | None, np.ndarray]:
        """Return a free slot's index and memory, or None and no memory if all are in use.

        The slot becomes free when the last reference to that memory, or to an array in it, is dropped.
        """
        if not self._free_indices:
            return None, np.empty(0, np.uint8)
        index = self._free_indices.popleft()
        slot = self.get_slot(index)
        weakref.finalize(slot, self._free_indices.appendleft, index)  # its pages are resident, so it is reused first
        return index, slot


def send_message(connection: Connection, message: object, slot: np.ndarray | None = None) -> None:
    """Send `message`, with as many of its arrays as fit copied into `slot`."""
    extents: list[slice] = []

    def is_sent_in_band(buffer: pickle.PickleBuffer) -> bool:
        used_bytes = extents[-1].stop if extents else 0
        start = math.ceil(used_bytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        extent = slice(start, start + buffer.raw().nbytes)
        if slot is None or extent.stop > len(slot):
            return True
        slot.data[extent] = buffer.raw()
        extents.append(extent)
        return False

    payload = pickle.dumps(message, protocol=5, buffer_callback=is_sent_in_band)
    connection.send((payload, extents))


def receive_message(connection: Connection, slot: np.ndarray) -> Any:
    """Return the next message. Its arrays are views of `slot`, not copies."""
    payload, extents = connection.recv()
    return pickle.loads(payload, buffers=[slot[extent].data for extent in extents])

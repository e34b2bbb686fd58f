"""Buffering of entries from many threads into shards."""

import threading
import time

from adfeat.store.shard_file import ShardEntry
from adfeat.store.shards import MAX_SHARD_ROWS, ShardStore

FLUSH_INTERVAL_SECONDS = 55  # bounds the work that SIGKILL loses


class ShardWriter:
    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self._pending_entries: dict[int, ShardEntry] = {}
        self._last_flush_time = time.monotonic()
        self._entries_lock = threading.Lock()
        self._write_lock = threading.RLock()  # separate, so that threads can add entries during a write
        self._is_closed = False

    def add_entry(self, row_index: int, entry: ShardEntry) -> None:
        """Entries are written in the order of `row_index`, the table's, so that they are read in contiguous ranges."""
        with self._entries_lock:
            self._pending_entries[row_index] = entry
            is_full = len(self._pending_entries) == MAX_SHARD_ROWS
        if is_full:
            self.flush()

    def flush_if_due(self) -> None:
        if time.monotonic() - self._last_flush_time >= FLUSH_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        with self._write_lock:
            with self._entries_lock:
                entries = self._pending_entries
                self._pending_entries = {}
            if entries and not self._is_closed:
                self._last_flush_time = time.monotonic()
                try:
                    self._store.write_shard([entries[row_index] for row_index in sorted(entries)])
                except BaseException:  # such as KeyboardInterrupt: keep the entries for the next flush
                    with self._entries_lock:
                        self._pending_entries |= entries
                    raise

    def close(self) -> None:
        """Write the pending entries and discard any later ones, so that the process can exit with no write open."""
        with self._write_lock:
            self.flush()
            self._is_closed = True

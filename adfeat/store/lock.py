"""Mutual exclusion between the processes that modify a cache."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from adfeat.progress import Progress

_LOCKING_UNSUPPORTED = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)


@contextmanager
def lock_cache(cache_directory: Path, progress: Progress) -> Iterator[None]:
    """Hold the lock that writing the index or the view, or deleting a shard, requires. Adding a shard needs none."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = _acquire_lock(FileLock(cache_directory / ".lock", fallback_to_soft=False), progress)
    except OSError as error:
        if error.errno not in _LOCKING_UNSUPPORTED:
            raise
        lock = _acquire_lock(SoftFileLock(cache_directory / ".lock.pid"), progress)  # its existence is the lock
    try:
        yield
    finally:
        lock.release()


def _acquire_lock(lock: BaseFileLock, progress: Progress) -> BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        advice = f" If there is none, delete {lock.lock_file}." if isinstance(lock, SoftFileLock) else ""
        progress.note(f"Waiting for another run on {Path(lock.lock_file).parent} to finish.{advice}")
        lock.acquire()
    return lock

"""Atomic file writes: a crash leaves either the old file or the new one."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

TEMPORARY_SUFFIX = ".partial"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` once it is written and synced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        yield temporary_path
        _sync_path(temporary_path)
        temporary_path.replace(path)
        _sync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | memoryview) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents`, keyed by file name. No file is replaced until all are written."""
    with ExitStack() as stack:
        for name, content in contents.items():
            temporary_path = stack.enter_context(write_atomically(directory / name))
            temporary_path.write_bytes(content)
            _sync_path(temporary_path)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

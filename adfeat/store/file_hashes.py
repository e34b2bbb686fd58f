"""Hashing files, with the index's record of those that have not changed."""

import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from adfeat.hashing import get_stat_signature, hash_file
from adfeat.progress import SILENT, Progress
from adfeat.store.index import FileHash, Index
from adfeat.system import get_cpu_count

NOT_FOUND = "no such file"


def get_cached_file_hash(index: Index, path: Path) -> str:
    """Return the hash of the file at `path`, from `index` if the file is unchanged."""
    if update_file_hashes([str(path)], index):
        return hash_file(path)  # hashes an empty file, and raises for any other error
    return index.file_hashes[str(path)].content_hash


def update_file_hashes(paths: Iterable[str], index: Index, progress: Progress = SILENT) -> dict[str, str]:
    """Hash the files that differ from `index.file_hashes`. Return the reason for each path that cannot be read."""
    file_errors = {}
    changed_signatures = {}
    for path in dict.fromkeys(paths):
        try:
            status = os.stat(path)  # noqa: PTH116
        except (OSError, ValueError) as error:
            file_errors[path] = _describe_file_error(error)
            continue
        signature = get_stat_signature(status)
        if not stat.S_ISREG(status.st_mode):  # opening a FIFO would block
            file_errors[path] = "it is not a plain file"
        elif not status.st_size:
            file_errors[path] = "the file is empty"
        elif path not in index.file_hashes or index.file_hashes[path].stat_signature != signature:
            changed_signatures[path] = signature
    if changed_signatures:
        progress.start("files", len(changed_signatures))
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for path, result in zip(changed_signatures, executor.map(_try_hash_file, changed_signatures)):
            if isinstance(result, OSError):
                file_errors[path] = _describe_file_error(result)
            else:
                index.file_hashes[path] = FileHash(changed_signatures[path], result)
            progress.advance()
    return file_errors


def _try_hash_file(path: str) -> str | OSError:
    try:
        return hash_file(path)
    except OSError as error:
        return error


def _describe_file_error(error: Exception) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError) or not isinstance(error, OSError):
        return NOT_FOUND
    return f"it cannot be opened ({error.strerror})"

"""Content hashes, and file signatures that say when a hash must be computed again."""

import hashlib
import os
from pathlib import Path

HASH_LENGTH = 32  # hex digits: 128 bits of SHA-256


def hash_bytes(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_LENGTH]


def hash_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_LENGTH]


def get_stat_signature(status: os.stat_result) -> str:
    """Return a string that changes with the file. ctime detects a replacement that keeps size and mtime (cp -p)."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

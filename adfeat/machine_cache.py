"""Results of hardware measurements and checks, kept in the user's cache directory so that each runs once."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from adfeat.files import write_file
from adfeat.hashing import hash_bytes

T = TypeVar("T")


def load_or_compute(key: Sequence[str], compute: Callable[[], T]) -> T:
    """Return the JSON value saved for `key`, or compute and save it. Nothing is saved if `compute` raises.

    `key` must name all the hardware and software that the value depends on: cluster nodes share a home directory.
    """
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "adeffect"
    path = cache_directory / f"{hash_bytes(json.dumps(key).encode())}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads(path.read_bytes())["value"]
    value = compute()
    with suppress(OSError):  # a read-only home directory only repeats the computation
        write_file(path, json.dumps({"key": key, "value": value}).encode())
    return value

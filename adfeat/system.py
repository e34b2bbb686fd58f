"""The process's CPU allocation and memory allocator."""

import ctypes
import math
import os
import platform
from contextlib import suppress
from pathlib import Path

# mallopt parameters, from glibc's malloc.h
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_THREAD_HEAP_BYTES = 64 << 20
_TRIM_THRESHOLD_BYTES = 512 << 20


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask (Slurm) and the cgroup quota (containers) allow."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def configure_allocator() -> None:
    """Make glibc retain freed tensors' memory. Faulting it in again costs as much as the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _THREAD_HEAP_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        libc.mallopt(_M_TOP_PAD, _THREAD_HEAP_BYTES)  # otherwise a thread's empty heaps are unmapped

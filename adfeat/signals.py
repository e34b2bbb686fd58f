"""SIGTERM, which Slurm, Docker and systemd send, as an exception that unwinds the stack."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(BaseException):
    """What KeyboardInterrupt is for SIGINT."""


def _raise_terminated(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a repeated signal must not interrupt the cleanup
    raise Terminated


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """On SIGTERM, run the block's cleanup and then exit by that signal. A program's own handler is left in place."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:  # set by _raise_terminated
            signal.raise_signal(signal.SIGTERM)
            raise SystemExit(128 + signal.SIGTERM)  # a container's first process is immune to the default action

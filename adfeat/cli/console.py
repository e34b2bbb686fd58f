"""Error messages, progress bars, tables and exit statuses, for both command lines."""

import atexit
import gc
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, ProgressColumn, Task
from rich.progress import Progress as ProgressBar
from rich.table import Column, Table
from rich.text import Text

from adfeat.display import escape_control_characters
from adfeat.errors import AdeffectError, format_count
from adfeat.progress import Progress
from adfeat.signals import unwind_on_sigterm

PARTIAL_FAILURE_EXIT_STATUS = 3
_GC_THRESHOLD = 200_000  # imports and large tables allocate millions of objects, and almost no cycles
_LOG_INTERVAL_SECONDS = 15
_REDIRECTED_OUTPUT_WIDTH = 200  # characters
_MAX_LISTED_FAILURES = 10  # if a file lists them all


class ErrorHandlingGroup(click.Group):
    """Converts an error that the user can correct to one message and exit status 1."""

    def invoke(self, context: click.Context) -> Any:
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)  # skips the collection at exit
        try:
            with unwind_on_sigterm():
                return super().invoke(context)
        except AdeffectError as error:
            raise click.ClickException(str(error)) from error
        except click.UsageError as error:  # it may quote an argument, such as a file name from a shell pattern
            if (message := escape_control_characters(error.format_message())) == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = error.strerror or str(error)
            message = f"{error.filename}: {cause}" if error.filename else cause
            raise click.ClickException(escape_control_characters(message)) from error


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        counts = f"{task.completed:,.0f}/{task.total:,} {task.description}"
        if not task.completed or not task.elapsed:
            return Text(counts)
        rate = task.completed / task.elapsed
        remaining_time = timedelta(seconds=round((task.remaining or 0) / rate))
        return Text(f"{counts}, {rate:,.1f} {task.description}/s, {remaining_time} left")


class ConsoleProgress(Progress):
    """Writes to standard error: a bar on a terminal, and otherwise a line at regular intervals."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._bar: ProgressBar | None = None
        self._last_log_seconds = 0.0
        click.get_current_context().call_on_close(self._stop_bar)

    def note(self, text: str) -> None:
        self._console.print(escape_control_characters(text))

    def start(self, unit: str, total: int) -> None:
        self._stop_bar()
        bar = ProgressBar(BarColumn(), _RateColumn(), console=self._console, transient=True, redirect_stdout=False)
        bar.add_task(unit, total=total)
        self._bar = bar
        self._last_log_seconds = 0.0
        if self._console.is_terminal:
            bar.start()

    def advance(self, steps: int = 1) -> None:
        bar = self._bar  # another thread may stop it
        if bar is None:
            return
        task = bar.tasks[0]
        bar.advance(task.id, steps)
        elapsed_seconds = task.elapsed or 0
        if task.finished:
            self._stop_bar()
        elif not self._console.is_terminal and elapsed_seconds > self._last_log_seconds + _LOG_INTERVAL_SECONDS:
            self._last_log_seconds = elapsed_seconds
            self.note(_RateColumn().render(task).plain)

    def _stop_bar(self) -> None:
        if self._bar and self._console.is_terminal:
            self._bar.stop()
        self._bar = None


def print_line(text: str = "", err: bool = False) -> None:
    """Ids, headers and file names come from users' files, so all output passes through here or `print_table`."""
    click.echo(escape_control_characters(text), err=err)  # noqa: TID251


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    columns = (Column(Text(escape_control_characters(header)), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_control_characters(" ".join(str(cell).splitlines()))) for cell in row))
    if title:
        print_line(f"\n{title}")
    Console(width=None if sys.stdout.isatty() else _REDIRECTED_OUTPUT_WIDTH).print(table)


def print_adjustments(changes_by_id: Mapping[str, list[str]], max_count: int | None = None) -> None:
    """Print what was cut, cropped or left unread in each ad."""
    for ad_id, changes in islice(changes_by_id.items(), max_count):
        print_line(f"{ad_id}: {'; '.join(changes)}.")
    if max_count is not None and len(changes_by_id) > max_count:
        print_line(f"… and {len(changes_by_id) - max_count:,} more, in /adjustments of features.h5.")


def exit_on_failures(failures: Mapping[str, str], failures_path: Path | None = None) -> None:
    """If any ad failed, print the reasons and exit. `failures_path` is a file that lists them all."""
    if not failures:
        return
    location = f" (all are in {failures_path})" if failures_path else ""
    print_line(f"{format_count(len(failures), 'ad')} failed{location}:", err=True)
    for ad_id, reason in islice(failures.items(), _MAX_LISTED_FAILURES if failures_path else None):
        print_line(" ".join(f"  {ad_id}: {reason}".splitlines()), err=True)
    sys.exit(PARTIAL_FAILURE_EXIT_STATUS)

"""The columns `start`, `end` and `duration`: times within a clip, in seconds."""

import re

import numpy as np

from adfeat.table.date_parser import parse_date
from adfeat.table.number_parser import parse_number
from adfeat.table.options import DATE_ORDERS
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank

SPAN_COLUMNS = ("start", "end")
_MAX_CLIP_TIME_SECONDS = 1000  # above the longest clip, and below a year or a date's serial number
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_EXCEL_MINUTES = re.compile(r"0?0:[0-5]\d:00")
_MINUTES_INSTEAD_OF_SECONDS = "is in minutes, as Excel stores a typed 0:30. Enter the seconds as a number, such as 30"
_SECONDS_UNIT = re.compile(r'\s*(s|secs?|seconds?|秒|"|″)$')
_NOT_SECONDS = "is not a time in seconds, such as 2.5 or 0:02.5. If the column means something else, rename it"


def parse_spans(table: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's start and end, with NaN for a blank. Invalid cells are added to the table's errors."""
    names = list_span_columns(table)
    starts, ends = (
        _parse_span_column(table, name) if name in names else np.full(len(table), np.nan) for name in SPAN_COLUMNS
    )
    table.add_cell_errors("end", ends <= np.nan_to_num(starts), "is not after the start")
    return starts, ends


def parse_stated_durations(table: Sheet) -> np.ndarray:
    """Return the `duration` column, with NaN wherever it is not a number of seconds: it may be free text."""
    if "duration" not in table:
        return np.full(len(table), np.nan)
    seconds = _parse_cells(table.get_raw_strings("duration"))
    return np.where((seconds > 0) & (seconds < _MAX_CLIP_TIME_SECONDS), seconds, np.nan)


def list_span_columns(table: Sheet) -> list[str]:
    """Return those of `SPAN_COLUMNS` that the table has, or none if either is about the calendar."""
    names = [name for name in SPAN_COLUMNS if name in table]
    return [] if any(_is_calendar_column(table.get_raw_strings(name)) for name in names) else names


def _is_calendar_column(cells: np.ndarray) -> bool:
    """Return whether most cells are dates, years or times of day, as a campaign's start is."""
    values = [cell for cell in set(cells) if not is_blank(cell)]
    calendar_count = sum(
        _parse_seconds(cell) >= _MAX_CLIP_TIME_SECONDS or any(parse_date(cell, order) for order in DATE_ORDERS)
        for cell in values
        if not _EXCEL_MINUTES.fullmatch(cell)
    )
    return calendar_count > len(values) / 2


def _parse_span_column(table: Sheet, name: str) -> np.ndarray:
    cells = table.get_strings(name)
    seconds = _parse_cells(cells)
    excel_mask = np.array([bool(_EXCEL_MINUTES.fullmatch(cell)) for cell in cells], bool)
    table.add_cell_errors(name, ~table.get_blank_mask(name) & ~(seconds >= 0), _NOT_SECONDS)
    table.add_cell_errors(name, excel_mask & (seconds >= _MAX_CLIP_TIME_SECONDS), _MINUTES_INSTEAD_OF_SECONDS)
    return seconds


def _parse_cells(cells: np.ndarray) -> np.ndarray:
    seconds_by_cell = {cell: _parse_seconds(cell) for cell in set(cells)}
    return np.array([seconds_by_cell[cell] for cell in cells], float)


def _parse_seconds(cell: str) -> float:
    """Return NaN for a blank or invalid cell. A clip is too short for a comma to separate thousands."""
    text = _SECONDS_UNIT.sub("", normalize_text(cell)).replace(",", ".")
    if match := _CLOCK_TIME.fullmatch(text):
        return 60 * (60 * int(match[1] or 0) + int(match[2])) + float(match[3])
    number = None if text.endswith("%") else parse_number(text, ".")
    return np.nan if number is None else number

"""Parsing of dates: numeric, with English month names, with Japanese eras, and Excel serial numbers."""

import re
from datetime import date, timedelta

from adfeat.table.number_parser import is_number_or_blank
from adfeat.table.options import DATE_ORDERS
from adfeat.table.text import normalize_text

_MONTH_ABBREVIATIONS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ERA_YEAR_OFFSETS = {"令和": 2018, "平成": 1988, "昭和": 1925, "r": 2018, "h": 1988, "s": 1925}
_ERA_YEAR = re.compile(rf"({'|'.join(_ERA_YEAR_OFFSETS)}) ?(\d+|元)")  # 元 is year 1.
_TIME_OR_WEEKDAY = re.compile(r"[ t,]+\d{1,2}:\d\d.*|\s*\(.{1,3}\)")
_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)")
_YEAR = re.compile(r"((?:19|20)\d\d)(?:[.,]0+| ?年)?")
_EXCEL_SERIAL_NUMBER = re.compile(r"([2-7]\d{4})(\.\d+)?")  # A date cell that lost its number format.
_EXCEL_EPOCH = date(1899, 12, 30)
_DATE_WORD = re.compile(
    rf"({'|'.join(_MONTH_ABBREVIATIONS)})[a-z]*|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|[年月日]"
)
_FULL_YEAR_DIGITS = 4
_SHORT_FIELD_DIGITS = 2
_PIVOT_YEAR = 70  # Two-digit years below this are 20xx, and the others 19xx.


def parse_date(cell: str, date_order: str) -> date | None:
    """Return None if `cell` is not a date. `date_order` ("dmy", "mdy" or "ymd") applies only to ambiguous formats."""
    text = _normalize_date(cell)
    if match := _EXCEL_SERIAL_NUMBER.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(days=int(match[1]))
    if match := _COMPACT_DATE.fullmatch(text):
        text = "-".join(match.groups())
    fields = _split_fields(text, date_order)
    return None if fields is None else _build_date(*fields)


def parse_year(cell: str) -> int | None:
    """Return None unless `cell` is only a year, such as 2015, 2015.0 or 平成27年."""
    match = _YEAR.fullmatch(_convert_era_year(normalize_text(cell)))
    return int(match[1]) if match else None


def is_date_text(cell: str) -> bool:
    """Return whether `cell` can only be a date. `parse_date` also accepts numbers and text such as "Q1 2015"."""
    words = re.findall(r"[^\W\d]+", _normalize_date(cell))
    if is_number_or_blank(cell) or not all(map(_DATE_WORD.fullmatch, words)):
        return False
    return any(parse_date(cell, date_order) for date_order in DATE_ORDERS)


def _normalize_date(cell: str) -> str:
    return _convert_era_year(_TIME_OR_WEEKDAY.sub("", normalize_text(cell)))


def _convert_era_year(text: str) -> str:
    match = _ERA_YEAR.match(text)
    if match is None:
        return text
    year = _ERA_YEAR_OFFSETS[match[1]] + int(match[2].replace("元", "1"))
    return f"{year}{text[match.end() :]}"


def _split_fields(text: str, date_order: str) -> tuple[str, str, str] | None:
    """Return the digits of (year, month, day). A year and month without a day mean the first day of the month."""
    numbers = re.findall(r"\d+", text, re.ASCII)
    named_months = _find_named_months(text)
    fields = numbers + named_months
    if len(fields) == len("ym") and any(len(number) == _FULL_YEAR_DIGITS for number in numbers):
        year, month = sorted(fields, key=len, reverse=True)
        return year, month, "1"
    if len(fields) != len("ymd") or len(named_months) > 1:
        return None
    is_year_first = len(numbers[0]) == _FULL_YEAR_DIGITS
    if named_months:
        field_order = "ydm" if is_year_first else "dym"  # The named month is last in `fields`.
    else:
        field_order = "ymd" if is_year_first or "年" in text else date_order
    fields_by_letter = dict(zip(field_order, fields))
    return fields_by_letter["y"], fields_by_letter["m"], fields_by_letter["d"]


def _find_named_months(text: str) -> list[str]:
    """Return the number of each month that `text` names."""
    prefixes = re.findall("([a-z]{3})[a-z]*", text)
    return [str(_MONTH_ABBREVIATIONS.index(prefix) + 1) for prefix in prefixes if prefix in _MONTH_ABBREVIATIONS]


def _build_date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (_SHORT_FIELD_DIGITS, _FULL_YEAR_DIGITS) or max(len(month), len(day)) > _SHORT_FIELD_DIGITS:
        return None
    full_year = int(year)
    if len(year) == _SHORT_FIELD_DIGITS:
        full_year += 2000 if full_year < _PIVOT_YEAR else 1900
    try:
        return date(full_year, int(month), int(day))
    except ValueError:
        return None

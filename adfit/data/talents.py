"""The paper's two cast features, derived from a `cast` column of names and a table of talents."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict

import numpy as np

from adfeat.errors import format_count, format_list
from adfeat.progress import Progress
from adfeat.table.ads import AdsTable
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.read import read_sheet
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank

PopularityHistory = list[tuple[str, float]]  # (ISO date or "", popularity), oldest first
Talents = dict[str, PopularityHistory]  # keyed by normalized name

_MIN_DATE = ""  # sorts before every ISO date
_MAX_DATE = "9999"  # sorts after every ISO date in use
_NAME_SEPARATOR = re.compile(r"[;；、|\n]")
_AMBIGUOUS_NAME_SEPARATOR = re.compile("[,，/／]")
_EMPTY_CAST_VALUES = ("none", "なし")
_MAX_LISTED_NAMES = 50


def read_talents(source: TableSource, saved_options: ReadOptions) -> Talents:
    """Read a table of `name`, `popularity` and optionally `date`. See `read_sheet` for `saved_options`."""
    sheet = read_sheet(source, ["name"], None, saved_options)
    popularities = sheet.parse_numbers(sheet.require_column("popularity")).tolist()
    dates = sheet.parse_dates("date", use_year_end=True)  # A year's figure may be from any day of it.
    histories: dict[str, dict[str, float]] = defaultdict(dict)
    for row_index, (name, date, popularity) in enumerate(zip(sheet.get_labels("name"), dates, popularities)):
        if not name or np.isnan(popularity):
            continue
        history = histories[_normalize_name(name)]
        first_popularity = history.setdefault(_format_date(date, default=_MIN_DATE), popularity)
        if first_popularity != popularity:
            sheet.add_cell_errors("name", [row_index], "has another popularity value for the same date. Keep one")
    sheet.raise_if_invalid()
    return {name: sorted(history.items()) for name, history in histories.items()}


def add_cast_features(
    table: AdsTable, talents: Talents, progress: Progress, blank_means_no_cast: bool = True
) -> AdsTable:
    """Fill empty `cast_count` and `cast_popularity` cells with the count and mean popularity of the ad's talents.

    A blank `cast` cell gives 0 for both if `blank_means_no_cast`, and missing values otherwise.
    """
    cast_counts = np.full(len(table), np.nan)
    mean_popularities = np.full(len(table), np.nan)
    unmatched_names = Counter[str]()
    for row_index, (cell, ad_date) in enumerate(zip(table.get_strings("cast"), _read_ad_dates(table, talents))):
        if not cell and not blank_means_no_cast:
            continue
        names_by_key = {_normalize_name(name): name for name in _split_names(cell, talents)}
        unmatched_names.update(name for key, name in names_by_key.items() if key not in talents)
        histories = [talents[key] for key in names_by_key if key in talents]
        cast_counts[row_index] = len(histories)
        mean_popularities[row_index] = _compute_mean_popularity(histories, ad_date)
    if unmatched_names:
        name_count = format_count(len(unmatched_names), "name")
        name_list = format_list((name for name, _ in unmatched_names.most_common()), _MAX_LISTED_NAMES)
        progress.note(f"Not among the talents, so not counted: {name_count} ({name_list}).")
    table = _fill_missing_values(table, "cast_count", cast_counts)
    return _fill_missing_values(table, "cast_popularity", mean_popularities)


def _normalize_name(name: str) -> str:
    """Remove word separators, so that 山田 花子 equals 山田花子."""
    return normalize_text(name).replace(" ", "").replace("・", "")


def _format_date(date: np.datetime64, default: str) -> str:
    return default if np.isnat(date) else str(date)


def _read_ad_dates(table: AdsTable, talents: Talents) -> list[str]:
    """Return ISO dates; an ad without one counts as new. The column is parsed only if some popularity has a date."""
    has_dated_popularity = any(date for history in talents.values() for date, _ in history)
    if not has_dated_popularity:
        return [_MAX_DATE] * len(table)
    return [_format_date(date, default=_MAX_DATE) for date in table.parse_dates("date")]


def _split_names(cell: str, talents: Talents) -> list[str]:
    """Split a `cast` cell. Commas and slashes separate names, except in a known name such as "Earth, Wind & Fire"."""
    names = []
    for item in map(str.strip, _NAME_SEPARATOR.split(cell)):
        if _normalize_name(item) in talents:
            names.append(item)
        else:
            names.extend(_AMBIGUOUS_NAME_SEPARATOR.split(item))
    return [name.strip() for name in names if not is_blank(name) and normalize_text(name) not in _EMPTY_CAST_VALUES]


def _compute_mean_popularity(histories: list[PopularityHistory], ad_date: str) -> float:
    """Average each talent's latest value before `ad_date`. Return 0 without talents, and NaN without such values."""
    if not histories:
        return 0.0
    latest_popularities = []
    for history in histories:
        earlier_count = bisect_left(history, (ad_date,))
        if earlier_count:
            _, popularity = history[earlier_count - 1]
            latest_popularities.append(popularity)
    return float(np.mean(latest_popularities)) if latest_popularities else np.nan


def _fill_missing_values(table: AdsTable, column: str, derived_values: np.ndarray) -> AdsTable:
    explicit_values = table.parse_numbers(column)
    values = np.where(np.isnan(explicit_values), derived_values, explicit_values)
    # In scientific notation, the point cannot be parsed as a thousands separator.
    return table.with_column(column, ["" if np.isnan(value) else f"{value:.15e}" for value in values])

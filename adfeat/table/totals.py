"""Removing the rows of totals at the top and the end of a table, as in spreadsheets and ad platforms' reports."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePath

import pandas as pd

from adfeat.file_types import MEDIA_SUFFIXES
from adfeat.table.date_parser import is_date_text
from adfeat.table.error_values import ERROR_VALUES
from adfeat.table.number_parser import parse_number
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank

_TOTAL_WORDS = "grand total|subtotal|totals?|totale|totaal|gesamt|summe|合計|総計|小計|总计|總計|합계"
_PLAIN_LABEL = re.compile(rf"({_TOTAL_WORDS}|sum|average|mean|計|平均) ?:*")
_QUALIFIED_LABEL = re.compile(rf"(?:{_TOTAL_WORDS})(?: ?[:(]| [-–—] )(?P<scope>.+)")  # Total: Account
_ROW_COUNT_LABEL = re.compile(r"(total of|(total )?results from) [\d,.]+ (results?|ads?|ad sets?|campaigns?)")
# The words in which ad platforms say what a total covers.
_SCOPE_WORDS = {
    *("account", "campaign", "campaigns", "ad", "ads", "group", "groups", "set", "sets", "asset", "assets", "keywords"),
    *("all", "but", "filtered", "enabled", "removed", "deleted", "other", "in", "your", "current", "view", "report"),
    *("search", "display", "shopping", "video", "videos", "youtube", "network", "partners", "experiments"),
    *("konto", "kampagne", "kampagnen", "anzeigen", "gefilterte", "compte", "campagne", "annonces", "filtrées"),
    *("cuenta", "campaña", "anuncios", "filtrados", "アカウント", "キャンペーン", "広告", "広告グループ"),
}
_CONTENT_COLUMNS = ("video", "text", "narration")
_CURRENCY_CODE = re.compile("[A-Z]{3}")
_CURRENCY_SYMBOLS = "$€£¥￥ "
_LETTER = re.compile(r"[^\W\d_]")
_MIN_SUMMED_ROWS = 2
_SAMPLE_ROWS = 100


def drop_totals_rows(cells: pd.DataFrame, key_columns: Sequence[str]) -> pd.DataFrame:
    """The first of `key_columns` that `cells` has identifies a row. Without any, a first column of unique ids does."""
    key_column = next((name for name in key_columns if name in cells), None)
    if key_column is None:
        key_column = cells.columns[0]
        if not cells[key_column].head(_SAMPLE_ROWS).is_unique:
            return cells
    table = _TotalsClassifier(cells, key_column)
    start = 0
    stop = len(cells)
    while start < stop and table.is_totals_row(stop - 1, is_trailing=True):
        stop -= 1
    while start < stop and table.is_totals_row(start, is_trailing=False):
        start += 1
    return cells.iloc[start:stop]


class _TotalsClassifier:
    """Distinguishes totals from an ad named "Total: the new range", which has content or several survey answers."""

    def __init__(self, cells: pd.DataFrame, key_column: str) -> None:
        self._cells = cells
        self._key_column = key_column

    def is_totals_row(self, row_index: int, is_trailing: bool) -> bool:
        values = {name: cell for name, cell in self._cells.iloc[row_index].items() if not _is_placeholder(cell)}
        if is_trailing and len(values) == 1 and next(iter(values.values())).startswith("©"):
            return True  # a report's footer, below its totals
        key = values.pop(self._key_column, "")
        if not key and values and _is_totals_label(next(iter(values.values()))):
            del values[next(iter(values))]  # A report has the label in its first column, whichever that is.
            return values.keys().isdisjoint(_CONTENT_COLUMNS)
        if not values.keys().isdisjoint(_CONTENT_COLUMNS):
            return False
        if not key:
            return self._has_column_sum(values)
        return _is_totals_label(key) and self._is_labeled_total(key, values, is_trailing)

    def _is_labeled_total(self, key: str, values: dict[str, str], is_trailing: bool) -> bool:
        label = normalize_text(key)
        if _is_platform_label(label):
            return True
        if (self._cells[self._key_column] == key).sum() > 1:
            return False
        if _PLAIN_LABEL.fullmatch(label) and (is_trailing or self._has_column_sum(values)):
            return True
        if any(map(_is_description, values.values())):
            return False
        return self._has_description_column() or self._has_column_sum(values)

    @cached_property
    def _ad_rows(self) -> pd.DataFrame:
        codes, keys = self._cells[self._key_column].factorize()
        return self._cells[keys.map(lambda key: not _is_placeholder(key) and not _is_totals_label(key))[codes]]

    def _has_description_column(self) -> bool:
        """Return whether every ad has words in some column, such as its campaign."""
        sample = self._ad_rows.head(_SAMPLE_ROWS).drop(columns=self._key_column)
        return not sample.empty and any(all(map(_is_description, sample[name])) for name in sample)

    def _has_column_sum(self, values: dict[str, str]) -> bool:
        """Return whether one of `values` is the sum of its column, in a table with one row per ad."""
        if not self._ad_rows[self._key_column].is_unique:
            return False
        return any(_is_sum(cell, self._ad_rows[name], separator) for name, cell in values.items() for separator in ".,")


def _is_placeholder(cell: str) -> bool:
    return cell in ERROR_VALUES or not cell.strip("-") or (is_blank(cell) and not cell.isalpha())


def _is_totals_label(cell: str) -> bool:
    label = normalize_text(cell)
    is_label = any(pattern.fullmatch(label) for pattern in (_PLAIN_LABEL, _QUALIFIED_LABEL, _ROW_COUNT_LABEL))
    return is_label and PurePath(label).suffix not in MEDIA_SUFFIXES


def _is_platform_label(label: str) -> bool:
    if match := _QUALIFIED_LABEL.fullmatch(label):
        return _SCOPE_WORDS.issuperset(re.findall(r"\w+", match["scope"]))
    return bool(_ROW_COUNT_LABEL.fullmatch(label))


def _is_description(cell: str) -> bool:
    """Return whether `cell` has words, other than the currency and the dates that a row of totals repeats."""
    return bool(_LETTER.search(cell)) and not (is_blank(cell) or _CURRENCY_CODE.fullmatch(cell) or is_date_text(cell))


def _is_sum(total_cell: str, cells: pd.Series, decimal_separator: str) -> bool:
    total = parse_number(total_cell.strip(_CURRENCY_SYMBOLS), decimal_separator)
    if total is None:
        return False
    numbers = (parse_number(cell.strip(_CURRENCY_SYMBOLS), decimal_separator) for cell in cells)
    terms = [number for number in numbers if number is not None and number > 0]
    return len(terms) >= _MIN_SUMMED_ROWS and math.isclose(total, math.fsum(terms))

"""Parsing the columns that a split depends on."""

from dataclasses import dataclass

import numpy as np

from adfeat.table.ads import AdsTable
from adfit.data.splits import SPLIT_NAMES

_SPLIT_SYNONYMS = {"training": "train", "val": "valid", "validation": "valid", "dev": "valid", "testing": "test"}
# Spreadsheets and databases store an unknown date as their epoch, or as their smallest or largest value.
_EPOCH_DATES = np.array(["1904-01-01", "1970-01-01"], "datetime64[D]")
_FIRST_PLAUSIBLE_DATE = np.datetime64("1901-01-02")
_LAST_PLAUSIBLE_DATE = np.datetime64("2098-12-31")
_DATE_REMEDY = "Enter the ad's date, or delete the row"


@dataclass(frozen=True)
class SplitColumns:
    """The parsed columns that a split depends on."""

    split_by: str | None  # None selects a default
    split_labels: np.ndarray | None
    dates: np.ndarray | None

    def take(self, rows: np.ndarray) -> "SplitColumns":
        split_labels = None if self.split_labels is None else self.split_labels[rows]
        return SplitColumns(self.split_by, split_labels, None if self.dates is None else self.dates[rows])


def parse_split_columns(table: AdsTable, split_by: str | None, use_split_column: bool) -> SplitColumns:
    """Add cell errors to `table`. Its `split` column applies if `use_split_column` and `split_by` names no other."""
    if use_split_column and "split" in table and (split_by is None or split_by.lower() == "split"):
        split_labels = np.array([_SPLIT_SYNONYMS.get(label, label) for label in table.parse_categories("split")])
        table.add_cell_errors("split", ~np.isin(split_labels, SPLIT_NAMES), "is not train, valid or test")
        return SplitColumns(None, split_labels, None)
    if split_by is None:
        return SplitColumns(None, None, None)
    split_by = "random" if split_by.lower() == "random" else table.require_column(split_by)
    return SplitColumns(split_by, None, _parse_required_dates(table) if split_by == "date" else None)


def _parse_required_dates(table: AdsTable) -> np.ndarray:
    """Return the `date` column, and add a cell error for each blank or placeholder date."""
    dates = table.parse_dates("date")
    blank_mask = table.get_blank_mask("date")
    table.add_cell_errors("date", blank_mask, f"is empty, and a split by date needs a date. {_DATE_REMEDY}")
    placeholder_mask = (dates < _FIRST_PLAUSIBLE_DATE) | (dates > _LAST_PLAUSIBLE_DATE)
    if not table.has_only_years("date"):
        placeholder_mask |= np.isin(dates, _EPOCH_DATES)
    table.add_cell_errors("date", placeholder_mask, f"is a placeholder for an unknown date. {_DATE_REMEDY}")
    return dates

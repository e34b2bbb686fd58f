"""The part of training's input that comes from the table. All its cell errors are reported together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adfeat.errors import format_count
from adfeat.progress import Progress
from adfeat.table.ads import AdsTable
from adfeat.table.options import ReadOptions
from adfit.data.columns import parse_column
from adfit.data.input_columns import select_input_columns
from adfit.data.labels import Labels, find_targets, read_labels
from adfit.data.row_filter import evaluate_filter
from adfit.data.split_columns import SplitColumns, parse_split_columns
from adfit.data.talents import Talents, add_cast_features, read_talents
from adfit.options import Selection
from adfit.surveys.columns import get_count_column, get_scale_column

MIN_LABELED_ADS = 20


@dataclass(frozen=True)
class LabeledTable:
    """The rows that have at least one label."""

    table: AdsTable
    labels: Labels
    columns: dict[str, np.ndarray]
    column_modalities: dict[str, str]  # "metadata" or "cast"
    split_columns: SplitColumns
    talents: Talents
    duration_filter: str | None  # a --where expression that needs the cache's durations, and is not applied yet

    def take(self, rows: np.ndarray) -> "LabeledTable":
        return replace(
            self,
            table=self.table.take(rows),
            labels=self.labels.take(rows),
            columns={name: values[rows] for name, values in self.columns.items()},
            split_columns=self.split_columns.take(rows),
        )

    def check_label_counts(self) -> None:
        for name, label_count in self.labels.find_sparse_targets(MIN_LABELED_ADS).items():
            self.table.validation_errors.append(
                f'{self.table.name}: "{name}" has labels for {format_count(label_count, "usable ad")}, '
                f"and training needs {MIN_LABELED_ADS}. Add ads, or leave it out of --target."
            )
        self.table.raise_if_invalid()


def parse_labeled_table(
    table: AdsTable,
    target_patterns: Sequence[str],
    selection: Selection,
    explicit_options: ReadOptions,
    use_split_column: bool,
    progress: Progress,
) -> LabeledTable:
    """Of the options of `table`, only `explicit_options` and the header mapping apply to the talents."""
    talents: Talents = {}
    if isinstance(selection.talents, pd.DataFrame) or selection.talents:
        talents = read_talents(selection.talents, replace(explicit_options, columns=table.options.columns))
    if talents:
        table.require_column("cast")
        table = add_cast_features(table, talents, progress)
    targets = find_targets(table, target_patterns)
    column_modalities = select_input_columns(table, selection, targets)
    progress.note(_describe_columns(table, column_modalities, targets, bool(talents)))

    row_filter = selection.where
    needs_durations = re.search(r"\bduration\b", row_filter or "", re.IGNORECASE) and "duration" not in table
    if row_filter and not needs_durations:  # applied first, so that the excluded ads need no features
        table = table.take(evaluate_filter(table, row_filter, progress))
    labels = read_labels(table, targets, selection.scale)
    columns = {name: parse_column(table, name) for name in column_modalities}
    rows = np.flatnonzero(~np.isnan(labels.values).all(axis=1))
    labeled_rows = table.take(rows)
    split_columns = parse_split_columns(labeled_rows, selection.split, use_split_column)
    table.raise_if_invalid()
    if len(rows) < len(table):
        progress.note(f"Left out, with no label: {format_count(len(table) - len(rows), 'ad')}.")
    return LabeledTable(
        table=labeled_rows,
        labels=labels.take(rows),
        columns={name: values[rows] for name, values in columns.items()},
        column_modalities=column_modalities,
        split_columns=split_columns,
        talents=talents,
        duration_filter=row_filter if needs_durations else None,
    )


def _describe_columns(table: AdsTable, column_modalities: dict[str, str], targets: list[str], has_talents: bool) -> str:
    metadata_columns = [name for name, modality in column_modalities.items() if modality == "metadata"]
    cast_columns = [name for name, modality in column_modalities.items() if modality == "cast"]
    other_columns = [*targets, *map(get_count_column, targets), *map(get_scale_column, targets)]
    if has_talents:
        other_columns.append("cast")
    return table.describe_columns(metadata_columns, cast_columns, other_columns)

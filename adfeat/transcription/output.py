"""The output table of `transcribe`: the source table merged with any earlier output, and saved periodically."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from adfeat.errors import ClipError, format_list
from adfeat.modalities import TEXT_MODALITIES
from adfeat.outputs import check_output_table
from adfeat.progress import Progress
from adfeat.table.ads import AUTO_TRANSCRIBED_COLUMN, AdsTable, read_ads
from adfeat.table.clip_times import SPAN_COLUMNS
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.write import write_table
from adfeat.transcription.table import Transcriber

_SAVE_INTERVAL_SECONDS = 30
_MAX_CONFLICTS_SHOWN = 20
_TRANSCRIPTION_COLUMNS = ("video", *TEXT_MODALITIES, AUTO_TRANSCRIBED_COLUMN)


class OutputTable:
    """The cells to be written to `path`, and counts of what has been transcribed into them."""

    def __init__(self, source_table: AdsTable, cells: pd.DataFrame, path: Path) -> None:
        self.filled_cell_count = 0
        self.failures: dict[str, str] = {}  # error message by ad id
        self._source_table = source_table
        self._cells = cells
        self._path = path
        self._last_save_time = time.monotonic()

    def fill_empty_cells(self, transcriber: Transcriber, progress: Progress) -> None:
        time_cells = self._cells.filter([*SPAN_COLUMNS, "duration"]).fillna("").astype(str)
        input_cells = self._cells[["id", *_TRANSCRIPTION_COLUMNS]].join(time_cells)
        table = replace(self._source_table, cells=input_cells, base_directory=self._path.parent)
        with closing(transcriber.transcribe_rows(table, progress)) as row_results:
            for row_index, result in row_results:
                if isinstance(result, ClipError):
                    self.failures[table.ids[row_index]] = str(result)
                    continue
                self._update_row(row_index, result)
                if time.monotonic() - self._last_save_time > _SAVE_INTERVAL_SECONDS:
                    self.save_cells()

    def _update_row(self, row_index: int, texts: dict[str, str]) -> None:
        attempted_columns = self._cells.loc[row_index, AUTO_TRANSCRIBED_COLUMN].split()
        attempted_columns.extend(texts)
        # One assignment, so that an interrupt cannot leave a text without its AUTO_TRANSCRIBED_COLUMN entry.
        updates = {**texts, AUTO_TRANSCRIBED_COLUMN: " ".join(attempted_columns)}
        self._cells.loc[row_index, list(updates)] = list(updates.values())
        self.filled_cell_count += sum(text != "" for text in texts.values())

    def save_cells(self) -> None:
        write_table(self._cells.rename(columns=self._source_table.get_header), self._path)
        self._last_save_time = time.monotonic()


def read_source_table(ads: TableSource, output_path: Path, options: ReadOptions | None) -> AdsTable:
    """Read the table to transcribe, after checking that `output_path` is valid and would not overwrite it."""
    check_output_table(output_path, [ads], lambda cells: AUTO_TRANSCRIBED_COLUMN in cells)
    source_table = read_ads(ads, options)
    source_table.require_column("video")
    return source_table


@contextmanager
def open_output_table(source_table: AdsTable, output_path: Path, progress: Progress) -> Iterator[OutputTable]:
    """Yield the output table, resumed from `output_path` if that exists. It is saved on exit, even after an error."""
    output_path.parent.mkdir(parents=True, exist_ok=True)  # relative clip paths are resolved through this directory
    cells = _export_cells(source_table, output_path.parent)
    if output_path.exists() and output_path.stat().st_size:
        saved_cells = _export_cells(read_ads(output_path), output_path.parent)
        if conflicts := _find_conflicts(cells, saved_cells):
            progress.note(
                f"{output_path} keeps its own value where {source_table.name} has another: "
                f"{format_list(conflicts, _MAX_CONFLICTS_SHOWN)}. To use those values instead, specify a new --out."
            )
        cells = _merge_cells(cells, saved_cells)
    for column in _TRANSCRIPTION_COLUMNS:
        cells[column] = cells[column].fillna("") if column in cells else ""
    output_table = OutputTable(source_table, cells.reset_index().infer_objects(), output_path)
    try:
        yield output_table
    finally:
        output_table.save_cells()


def _export_cells(table: AdsTable, output_directory: Path) -> pd.DataFrame:
    """Return the validated cells of `table`, indexed by ad id, with clip paths relative to `output_directory`."""
    cells = table.to_export_frame(output_directory).set_index("id")
    table.raise_if_invalid()
    return cells


def _merge_cells(source_cells: pd.DataFrame, saved_cells: pd.DataFrame) -> pd.DataFrame:
    """Return `saved_cells`, which may hold manual corrections, with empty cells and new rows from `source_cells`."""
    ad_ids = saved_cells.index.union(source_cells.index, sort=False)
    columns = saved_cells.columns.union(source_cells.columns, sort=False)
    return _mask_empty_cells(saved_cells).combine_first(source_cells.astype(object)).loc[ad_ids, columns]


def _find_conflicts(source_cells: pd.DataFrame, saved_cells: pd.DataFrame) -> list[str]:
    """Return "<column> of <ad id>" for each cell that has different non-empty values in the two tables."""
    source_cells, saved_cells = source_cells.align(saved_cells, join="inner")
    source_values = _mask_empty_cells(source_cells)
    saved_values = _mask_empty_cells(saved_cells)
    conflict_mask = (source_values.notna() & saved_values.notna() & (source_values != saved_values)).stack()
    return [f"{column} of {ad_id}" for ad_id, column in conflict_mask.index[conflict_mask]]


def _mask_empty_cells(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.mask(cells == "").astype(object)

"""The ads table: one row per ad, from a file, a DataFrame, a directory of clips or a list of clips."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from adfeat.errors import TableError, format_count, format_list
from adfeat.file_types import MEDIA_SUFFIXES
from adfeat.table.clip_times import list_span_columns
from adfeat.table.error_values import ERROR_VALUES, FORMULA_ERRORS
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.read import read_sheet
from adfeat.table.sheet import TEXT_COLUMNS, Sheet

MAX_ADS = 1_000_000
CATEGORICAL_COLUMNS = ("category", "series", "pattern")
METADATA_COLUMNS = ("grp", *CATEGORICAL_COLUMNS)
CAST_COLUMNS = ("cast_count", "cast_popularity")
NUMERIC_COLUMNS = ("grp", *CAST_COLUMNS)
_GROUPING_COLUMNS = ("advertiser", "campaign", "date", "split")
SYNTHETIC_COLUMN = "synthetic"  # added by the demo
AUTO_TRANSCRIBED_COLUMN = "machine_made"  # added by transcription
STRUCTURAL_COLUMNS = (*TEXT_COLUMNS, *_GROUPING_COLUMNS, SYNTHETIC_COLUMN, AUTO_TRANSCRIBED_COLUMN)

_MAX_LISTED_COLUMNS = 20
# Codes that conversion to float would alter: a leading zero, 16 or more integer digits, or an "E" between digits.
_CODE_PATTERN = r"^0\d|^[+-]?\d{16}|\d[eE]\d"


@dataclass(frozen=True)
class AdsTable(Sheet):
    """A sheet that has an `id` column. Relative paths in `video` are relative to `base_directory`."""

    base_directory: Path = Path()

    @cached_property
    def ids(self) -> list[str]:
        return self.get_strings("id").tolist()

    @cached_property
    def videos(self) -> list[str]:
        """The `video` cells, with forward slashes and without the quotes that Windows' "Copy as path" adds."""
        return [cell.strip('"').replace("\\", "/") for cell in self.get_strings("video")]

    @cached_property
    def paths(self) -> list[str]:
        """The absolute clip paths, or "" without a clip. They are strings because 100,000 Path objects take seconds."""
        directory = str(self.base_directory.resolve())
        return [
            _resolve_unicode_form(os.path.join(directory, video)) if video else ""  # noqa: PTH118
            for video in self.videos
        ]

    def get_normalized_text(self, column: str) -> list[str]:
        """Normalize Unicode and whitespace, so that saving a table again does not invalidate its text features."""
        return [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in self.get_strings(column)]

    def with_column(self, name: str, cells: object) -> "AdsTable":
        """Return a table with column `name` added or replaced. `cells` is one string, or one string per row."""
        unfiltered_cells = self.unfiltered_cells
        if unfiltered_cells is not None:
            unfiltered_cells = unfiltered_cells.drop(columns=name, errors="ignore")
        return replace(
            self,
            cells=self.cells.assign(**{name: cells}),
            unfiltered_cells=unfiltered_cells,
            headers={name: name, **self.headers},
            float_columns=self.float_columns - {name},
            value_labels={**self.value_labels, name: {}},
        )

    def to_export_frame(self, output_directory: Path) -> pd.DataFrame:
        """Return a copy for `output_directory`, with clip paths relative to it and numbers as floats.

        Formula errors are copied as text, so that they are reported when their column is used.
        """
        frame = self.cells.copy()
        category_columns = [*CATEGORICAL_COLUMNS, *_GROUPING_COLUMNS]
        text_columns = [*TEXT_COLUMNS, *self.nominal_columns, *filter(self.value_labels.get, category_columns)]
        for name in frame.columns.intersection(text_columns):
            frame[name] = pd.Series(self.get_labels(name), frame.index, dtype=object)
        for name in frame.columns.difference([*text_columns, *category_columns]):
            frame[name] = self._export_numbers(name)
        output_directory = output_directory.resolve()
        if "video" in frame and output_directory != self.base_directory.resolve():
            frame["video"] = [
                os.path.relpath(path, output_directory) if video and not Path(video).is_absolute() else video
                for video, path in zip(self.videos, self.paths)
            ]
        return frame

    def describe_columns(self, metadata: Sequence[str], cast: Sequence[str], used_headers: Sequence[str] = ()) -> str:
        """List each modality's columns and ad count, and the ignored columns, which exclude those in `used_headers`."""
        headers_by_modality = {
            "frames, audio": ["video"],
            "text": ["text"],
            "narration": ["narration"],
            "metadata": metadata,
            "cast": cast,
        }
        used_names = {"id", *_GROUPING_COLUMNS, SYNTHETIC_COLUMN, AUTO_TRANSCRIBED_COLUMN}
        used_names.update(list_span_columns(self))
        used_names.update(map(self._resolve_column_name, used_headers))
        lines = [f"{self.name}: {format_count(len(self), 'ad')}"]
        for modality, headers in headers_by_modality.items():
            names = [self._resolve_column_name(header) for header in headers if self.has_unique_column(header)]
            used_names.update(names)
            lines.append(f"  {modality}: {self._format_column_coverage(names)}")
        if ignored_headers := [self.headers[name] for name in self.cells if name not in used_names]:
            lines.append(f"  ignored: {format_list(ignored_headers, _MAX_LISTED_COLUMNS)}")
        return "\n".join(lines)

    def _format_column_coverage(self, names: list[str]) -> str:
        if not names:
            return "no column"
        ad_count = int((~self.cells[names].isin({"", *ERROR_VALUES})).any(axis=1).sum())
        return f"{', '.join(self.headers[name] for name in names)} ({format_count(ad_count, 'ad')})"

    def _export_numbers(self, name: str) -> pd.Series:
        """Return the column as floats and formula errors, or unchanged if it has other text."""
        cells = self.cells[name]
        error_mask = cells.isin(FORMULA_ERRORS).to_numpy()
        table = self.clear_cells(name, error_mask)
        if not table._is_convertible_to_float(name):
            return cells
        numbers = pd.Series(table.parse_numbers(name), cells.index)
        return numbers.astype(object).mask(error_mask, cells) if error_mask.any() else numbers

    def _is_convertible_to_float(self, name: str) -> bool:
        strings = self.cells[name].str
        if self.get_numeric_fraction(name) < 1 or strings.contains(_CODE_PATTERN).any():
            return False
        return bool(strings.contains(r"\d").any())


def _resolve_unicode_form(path: str) -> str:
    """Return the normalization form of `path` that exists: macOS stores が as two code points, and a table as one."""
    if path.isascii():
        return path
    forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
    if existing_path := next(filter(os.path.exists, forms), None):
        return existing_path
    directory, name = os.path.split(path)  # A directory and a file in it may have different forms.
    directory = _resolve_unicode_form(directory)
    candidates = (os.path.join(directory, unicodedata.normalize(form, name)) for form in ("NFC", "NFD"))  # noqa: PTH118
    return next(filter(os.path.exists, candidates), path)


def read_ads(
    source: TableSource, options: ReadOptions | None = None, saved_options: ReadOptions | None = None
) -> AdsTable:
    """Read a table as `read_sheet` does, or build one if `source` is a clip or a directory of clips.

    Clip paths are relative to the file's directory, or to the working directory for a DataFrame. Errors in single rows
    are collected, not raised: call `raise_if_invalid` after parsing all required columns.
    """
    if isinstance(source, (str, os.PathLike)):
        path = Path(source)
        if path.is_dir() or path.suffix.lower() in MEDIA_SUFFIXES:
            return build_table_from_clips([path])
    sheet = read_sheet(source, ["id", "video"], options, saved_options)
    if len(sheet) > MAX_ADS:
        raise TableError(f"{sheet.name} has {len(sheet):,} rows, above the limit of {MAX_ADS:,} ads.")
    # A label such as "Video" must not turn its column into a standard one.
    sheet = replace(sheet, aliases={})
    table = AdsTable(**vars(sheet), base_directory=sheet.path.parent if sheet.path else Path.cwd())
    for name in filter(table.value_labels.get, (*TEXT_COLUMNS, "cast")):
        table = table.with_column(name, table.get_labels(name))
    if "id" not in table:
        table = table.with_column("id", [os.path.splitext(video)[0] for video in table.videos])  # noqa: PTH122
    _validate_ids(table)
    for name in TEXT_COLUMNS:
        table.validate_formula_results(name)
    return table


def _validate_ids(table: AdsTable) -> None:
    first_row_indices: dict[str, int] = {}
    raw_ids = table.get_raw_strings("id")
    for row_index, ad_id in enumerate(table.ids):
        if raw_ids[row_index] in FORMULA_ERRORS:
            continue  # `table.ids` has recorded the error.
        if not ad_id:
            location = table.format_location(row_index)
            table.validation_errors.append(f"{location}: there is no id. Enter one, or delete the row.")
        elif "\0" in ad_id:
            location = table.format_location(row_index)
            table.validation_errors.append(f"{location}: the id contains a null character. The file may be corrupt.")
        elif ad_id in first_row_indices:
            first_label = table.format_row_label(first_row_indices[ad_id])
            table.add_cell_errors("id", [row_index], f"is also the id in row {first_label}. Ids must be unique")
        else:
            first_row_indices[ad_id] = row_index


def build_table_from_clips(sources: Sequence[Path]) -> AdsTable:
    """Return a table with the columns `id` and `video` for `sources`, which are clips or directories of clips."""
    clip_paths = []
    short_paths: list[Path] = []
    for source in sources:
        if source.is_dir():
            directory_clips = _list_clips(source)
            clip_paths.extend(directory_clips)
            short_paths.extend(path.relative_to(source) for path in directory_clips)
        elif source.exists():
            clip_paths.append(source)
            short_paths.append(Path(source.name))
        else:
            raise TableError(f"{source}: no such file.")
    if not clip_paths:
        raise TableError(f"{sources[0]} contains no video, audio or image files.")
    ids = _assign_clip_ids(short_paths, clip_paths)
    is_single_directory = len(sources) == 1 and sources[0].is_dir()
    videos = [path.as_posix() for path in (short_paths if is_single_directory else clip_paths)]
    return AdsTable(
        name=str(sources[0]),
        path=sources[0],
        cells=pd.DataFrame({"id": ids, "video": videos}, index=range(1, len(ids) + 1), dtype=object),
        headers={"id": "id", "video": "video"},
        delimiter=",",
        base_directory=sources[0] if is_single_directory else Path(),
    )


def _assign_clip_ids(short_paths: list[Path], full_paths: list[Path]) -> list[str]:
    """Use the short path without its suffix. Ids that collide fall back to the short path, then to the full path."""
    ids = [path.with_suffix("").as_posix() for path in short_paths]
    for fallback_paths in (short_paths, full_paths):
        id_counts = Counter(ids)
        ids = [path.as_posix() if id_counts[ad_id] > 1 else ad_id for ad_id, path in zip(ids, fallback_paths)]
    most_common_id, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise TableError(f"{most_common_id} is given twice.")
    # A file name may contain any bytes, but an id must be valid Unicode.
    return [os.fsencode(ad_id).decode(errors="backslashreplace") for ad_id in ids]


def _list_clips(directory: Path, ancestors: frozenset[Path] = frozenset()) -> list[Path]:
    """List media files recursively, following symbolic links except those that form a cycle."""
    ancestors = ancestors | {directory.resolve()}
    clip_paths = []
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):  # macOS creates a ._name.mp4 metadata file for each clip.
            continue
        if path.is_dir():
            if path.resolve() not in ancestors:
                clip_paths.extend(_list_clips(path, ancestors))
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            clip_paths.append(path)
    return clip_paths

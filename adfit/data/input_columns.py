"""Selecting the metadata and cast columns, by name, by pattern or by default."""

from collections.abc import Collection, Sequence

from adfeat.errors import TableError, format_list
from adfeat.table.ads import CAST_COLUMNS, METADATA_COLUMNS, STRUCTURAL_COLUMNS, AdsTable
from adfeat.table.clip_times import SPAN_COLUMNS
from adfit.data.column_patterns import is_pattern, matches_pattern
from adfit.data.columns import DURATION_COLUMN
from adfit.data.features import MODALITIES
from adfit.options import Selection, parse_name_list
from adfit.surveys.columns import get_count_column, get_question_name, get_scale_column

_RESERVED_NAMES = (*MODALITIES, "video", DURATION_COLUMN)
_TIMING_COLUMNS = (*SPAN_COLUMNS, "duration")
_DEFAULT_COLUMNS = {"metadata": METADATA_COLUMNS, "cast": CAST_COLUMNS}


def select_input_columns(table: AdsTable, selection: Selection, targets: Sequence[str]) -> dict[str, str]:
    """Return the modality of each input column."""
    target_columns = {table.require_column(target) for target in targets}
    options = {"metadata": selection.meta, "cast": selection.cast}
    requests = {modality: parse_name_list(names) for modality, names in options.items() if names is not None}
    column_modalities: dict[str, str] = {}
    for modality, default_names in _DEFAULT_COLUMNS.items():
        if modality in requests:
            excluded_names = _find_non_input_columns(table, target_columns) | _get_other_inputs(
                table, requests, modality
            )
            names = [name for entry in requests[modality] for name in _expand_entry(table, entry, excluded_names)]
        else:
            used_names = target_columns | column_modalities.keys()
            names = [name for name in default_names if name in table and name not in used_names]
        for name in names:
            if name in target_columns:
                raise TableError(f'"{name}" is named as a target and as an input. A column can be only one of them.')
            if name in _RESERVED_NAMES:
                remedy = "Rename it with --column."
                raise TableError(f'"{name}" names a modality, and cannot be a column of {modality}. {remedy}')
            column_modalities[name] = modality
    return column_modalities


def _find_non_input_columns(table: AdsTable, target_columns: Collection[str]) -> set[str]:
    """Return the reserved columns and the survey results: the targets, any column with a count, and their segments."""
    counted_names = [name for name in table.column_names if get_count_column(name) in table]
    questions = set(map(get_question_name, [*target_columns, *counted_names]))
    stems = {*questions, *map(get_count_column, questions), *map(get_scale_column, questions)}
    result_names = [name for name in table.column_names if get_question_name(name) in stems]
    return {*result_names, *STRUCTURAL_COLUMNS, *_RESERVED_NAMES, *_TIMING_COLUMNS}


def _get_other_inputs(table: AdsTable, requests: dict[str, list[str]], modality: str) -> set[str]:
    """Return the columns that the other modality names, or has by default."""
    (other_modality,) = _DEFAULT_COLUMNS.keys() - {modality}
    entries = requests.get(other_modality, _DEFAULT_COLUMNS[other_modality])
    return {table.require_column(entry) for entry in entries if table.has_unique_column(entry)}


def _expand_entry(table: AdsTable, entry: str, excluded_names: Collection[str]) -> list[str]:
    if not is_pattern(entry, table):
        return [table.require_column(entry)]
    matching_names = [name for name in table.column_names if matches_pattern(name, entry)]
    names = [table.require_column(name) for name in matching_names if name not in excluded_names]
    if not names:
        detail = f" A pattern never selects {format_list(matching_names)}." if matching_names else ""
        raise TableError(f'{table.name} has no input column that matches "{entry}".{detail}')
    return names

"""Joining survey rates to an ads table."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_count, format_list
from adfeat.progress import Progress
from adfeat.table.ads import AdsTable
from adfeat.table.text import normalize_column_name
from adfit.surveys.columns import get_count_column, get_scale_column, read_scale_names
from adfit.surveys.ids import normalize_id


def merge_rates_into_ads(
    rates: pd.DataFrame,
    rate_names: Sequence[str],
    table: AdsTable,
    output_directory: Path | None,
    progress: Progress,
) -> pd.DataFrame:
    """Left-join `rates` to `table` by id. An ad keeps its previous results for a question only if it has no new answer.

    Clip paths are made relative to `output_directory`, which defaults to the directory that contains `table`, or to the
    working directory for a DataFrame.
    """
    if output_directory is None:
        output_directory = table.path.parent if table.path else table.base_directory
    ads_frame = table.to_export_frame(output_directory)
    ad_ids = list(map(normalize_id, table.ids))
    repeated_mask = pd.Index(ad_ids).duplicated() & ~pd.Index(table.ids).duplicated()
    table.add_cell_errors("id", repeated_mask, "repeats an earlier id in another Unicode form. Ids must be unique")
    table.raise_if_invalid()
    rates = rates.set_index(rates["id"].map(normalize_id)).drop(columns="id")
    _check_ids_match(set(rates.index), ad_ids, table.name, progress)

    rates = rates.reindex(ad_ids).set_axis(ads_frame.index)
    for rate_name in dict.fromkeys(rate_names):
        _merge_previous_results(rates, rate_name, ads_frame, table, progress)
    return pd.concat([ads_frame.rename(columns=table.get_header), rates], axis=1).reset_index(drop=True)


def _merge_previous_results(
    rates: pd.DataFrame, rate_name: str, ads_frame: pd.DataFrame, table: AdsTable, progress: Progress
) -> None:
    """Update both frames so that each ad's rates and counts for one question all come from the same survey."""
    result_names = [rate_name, get_count_column(rate_name)]
    if get_scale_column(rate_name) in rates or read_scale_names(table, rate_name):
        result_names.append(get_scale_column(rate_name))
    previous_names = list(map(table.require_column, _select_result_columns(table.column_names, result_names)))
    if not previous_names:
        return
    previous_results = ads_frame[previous_names]
    has_previous_results = (previous_results.notna() & (previous_results != "")).any(axis=1)
    retained_mask = has_previous_results & rates[rate_name].isna()
    for header in _select_result_columns(rates.columns, result_names):
        name = normalize_column_name(header)
        previous_values = ads_frame.pop(name) if name in ads_frame else np.nan
        rates[header] = rates[header].mask(retained_mask, previous_values)
    progress.note(f'"{rate_name}" was already in {table.name}: its rates and counts are replaced for ads with answers.')

    stale_names = _select_result_columns(ads_frame.columns, result_names)
    for name in stale_names:
        ads_frame[name] = ads_frame[name].where(retained_mask)
        if ads_frame[name].isna().all():
            del ads_frame[name]
    if stale_names:
        stale_list = format_list(map(table.get_header, stale_names))
        progress.note(f"Removed the previous results of those ads from {stale_list}, which this survey does not give.")


def _select_result_columns(headers: Iterable[str], result_names: Sequence[str]) -> list[str]:
    """Return the headers of a question's `result_names`, overall and in any segment."""
    prefixes = tuple(f"{normalize_column_name(name)}@" for name in result_names)
    return [header for header in headers if f"{normalize_column_name(header)}@".startswith(prefixes)]


def _check_ids_match(survey_ids: set[str], ad_ids: list[str], table_name: str, progress: Progress) -> None:
    """Raise if no id matches or if ids differ only in leading zeros. Otherwise report the unmatched ids in a note."""
    unmatched_ids = sorted(survey_ids - set(ad_ids))
    if not unmatched_ids:
        return
    id_list = format_list(unmatched_ids)
    message = f"the answers' ids {id_list} are not in {table_name}, whose ids are {format_list(ad_ids)}."
    unpadded_ids = {ad_id.lstrip("0") for ad_id in ad_ids}
    if any(ad_id.lstrip("0") in unpadded_ids for ad_id in unmatched_ids):
        raise TableError(
            f"{message} They differ in leading zeros, which Excel drops from a column not formatted as text."
        )
    if len(unmatched_ids) == len(survey_ids):
        raise TableError(message)
    progress.note(f"Skipped the answers for {format_count(len(unmatched_ids), 'ad')} ({id_list}) not in {table_name}.")

"""The content hashes of each ad's clip and texts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adfeat.errors import format_ads, format_count, format_list
from adfeat.hashing import hash_bytes
from adfeat.media.clip import DecodeRequest
from adfeat.modalities import ENCODED_MODALITIES
from adfeat.progress import SILENT, Progress
from adfeat.store.file_hashes import NOT_FOUND, update_file_hashes
from adfeat.store.index import AdRecord, FileHash, Index, TableRecord
from adfeat.store.table_identity import find_cached_clips, find_previous_version, get_absolute_path, hash_table_file
from adfeat.table.ads import AdsTable
from adfeat.table.clip_times import parse_spans, parse_stated_durations


@dataclass(frozen=True)
class HashedTable:
    table: AdsTable
    table_record: TableRecord
    records: list[AdRecord]  # one for each row of `table`
    file_errors: dict[str, str]  # why a file cannot be read, by path
    file_hashes: Mapping[str, FileHash]  # by path

    @property
    def has_absent_clips(self) -> bool:
        """Whether an ad has features only because the cache kept them."""
        return any(record.clip_hash and record.path in self.file_errors for record in self.records)

    def create_request(self, row_index: int) -> DecodeRequest:
        """Return the request for a row's clip, with the times that the table states."""
        record = self.records[row_index]
        start_seconds, end_seconds = record.parse_span()
        duration = float(self._stated_durations[row_index])
        expected_seconds = None if np.isnan(duration) else duration
        return DecodeRequest(
            record.path, start_seconds=start_seconds, end_seconds=end_seconds, expected_seconds=expected_seconds
        )

    def list_modalities(self) -> list[str]:
        """Return the modalities that at least one ad has."""
        return [modality for modality in ENCODED_MODALITIES if any(record.get_key(modality) for record in self.records)]

    @cached_property
    def _stated_durations(self) -> np.ndarray:
        return parse_stated_durations(self.table)


def hash_table(table: AdsTable, index: Index, progress: Progress = SILENT) -> HashedTable:
    """Hash the contents of `table`. Only files that differ from `index.file_hashes` are read, and it is updated."""
    spans = _format_spans(table)
    file_errors = update_file_hashes(filter(None, table.paths), index, progress)
    clip_hashes = [
        index.file_hashes[path].content_hash if path and path not in file_errors else "" for path in table.paths
    ]
    texts = (_hash_texts(table, "text"), _hash_texts(table, "narration"))
    ads = dict(zip(table.ids, map(AdRecord, table.ids, table.videos, table.paths, clip_hashes, *texts, spans)))
    table_record = TableRecord(
        path=get_absolute_path(table.path) if table.path else "",
        base_directory=str(table.base_directory.resolve()),
        cache_directory=str(index.cache_directory.resolve()),
        content_hash=hash_table_file(table.path) if table.path else "",
        read_options=table.options,
        ads=ads,
    )
    absent_ids = [ad.id for ad in ads.values() if file_errors.get(ad.path) == NOT_FOUND]
    if cached_hashes := find_cached_clips(table_record, absent_ids, index):
        ads = ads | {ad_id: ads[ad_id]._replace(clip_hash=clip_hash) for ad_id, clip_hash in cached_hashes.items()}
        progress.note(f"Clips that are absent keep their cached features: {format_ads(cached_hashes)}.")
    return HashedTable(table, replace(table_record, ads=ads), list(ads.values()), file_errors, index.file_hashes)


def register_table(contents: HashedTable, index: Index, progress: Progress = SILENT) -> None:
    """Make `contents` the most recent table of `index`, and report the ids that other tables use for other ads."""
    table = contents.table_record
    index.add_table(table, find_previous_version(table, index))
    for name, other in list(index.get_named_tables().items())[1:]:
        shared_ids = [ad_id for ad_id, old in other.ads.items() if table.ads.get(ad_id, old).identity != old.identity]
        if shared_ids:
            progress.note(
                f"{name} has other ads under {format_count(len(shared_ids), 'id')} ({format_list(shared_ids)}). "
                "Both are kept: features.h5 names the earlier ones ID@TABLE."
            )
            return


def _format_spans(table: AdsTable) -> list[str]:
    """Return each row's `AdRecord.span`. Raises TableError for an invalid time."""
    starts, ends = parse_spans(table)
    table.raise_if_invalid()
    spans = [""] * len(table)
    for row_index in np.flatnonzero(~np.isnan(starts) | ~np.isnan(ends)):
        times = (starts[row_index], ends[row_index])
        spans[row_index] = ":".join("" if np.isnan(time) else f"{time:.3f}" for time in times)
    return spans


def _hash_texts(table: AdsTable, column: str) -> list[str]:
    return [text and hash_bytes(text.encode()) for text in table.get_normalized_text(column)]

"""Merging and deleting shards while the view stays valid."""

import time
from pathlib import Path

from adfeat.files import TEMPORARY_SUFFIX
from adfeat.modalities import ENCODED_MODALITIES
from adfeat.store.index import Index
from adfeat.store.shards import MAX_SHARD_ROWS, ShardStore, open_stores
from adfeat.store.view import write_view

_MAX_LINKED_SHARDS = 192  # the view keeps every stream's shards open, and 256 open files is a common limit
_COMPACTION_RATIO = 3  # of a stream's maximum shard count to the count that merging aims for
_MAX_MERGED_ROWS = 4096  # 250 MB in memory
_STALE_FILE_SECONDS = 3600  # an older temporary file belongs to a killed process


def compact_shards(cache_directory: Path, index: Index) -> None:
    """Merge the small shards of each active store that has too many, and update the view. Requires the lock."""
    merged_paths: set[Path] = set()
    written_paths: set[Path] = set()
    stores = open_stores(cache_directory, index.get_active_encoders())
    max_shard_count = _MAX_LINKED_SHARDS // max(len(stores), len(ENCODED_MODALITIES))
    for store in stores.values():
        if len(store.list_shards()) > max_shard_count:
            for paths in _group_small_shards(store, max_shard_count):
                entries = {entry.key: entry for path in paths for entry in store.read_entries(path)}
                written_paths.add(store.write_shard(list(entries.values())))
                merged_paths.update(paths)
        _delete_stale_temporary_files(store.directory)
    delete_shards(cache_directory, index, merged_paths - written_paths)  # identical content has an identical path


def delete_shards(cache_directory: Path, index: Index, paths: set[Path]) -> None:
    """Remove `paths` from the view before deleting them, so that it never links to a missing shard."""
    write_view(cache_directory, index, excluded_shards=paths)
    for path in paths:
        path.unlink()


def _group_small_shards(store: ShardStore, max_shard_count: int) -> list[list[Path]]:
    """Return groups of two or more shards that were written consecutively and fit into one."""
    target_row_count = _COMPACTION_RATIO * len(store.get_locations()) // max_shard_count
    max_row_count = min(max(MAX_SHARD_ROWS, target_row_count), _MAX_MERGED_ROWS)
    groups: list[list[Path]] = []
    remaining_capacity = 0
    for path in sorted(store.list_shards(), key=lambda path: path.stat().st_mtime_ns):
        row_count = len(store.read_shard_index(path))
        if row_count > remaining_capacity:
            groups.append([])
            remaining_capacity = max_row_count
        groups[-1].append(path)
        remaining_capacity -= row_count
    return [group for group in groups if len(group) > 1]


def _delete_stale_temporary_files(directory: Path) -> None:
    for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        if time.time() - path.stat().st_mtime > _STALE_FILE_SECONDS:
            path.unlink()

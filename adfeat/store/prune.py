"""Deleting the features that a cache no longer needs."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from adfeat.display import Tabular
from adfeat.errors import CacheError
from adfeat.modalities import CLIP_MODALITIES
from adfeat.progress import SILENT
from adfeat.store.compaction import delete_shards
from adfeat.store.fingerprint import select_modality
from adfeat.store.index import Index
from adfeat.store.index_file import save_index
from adfeat.store.retention import Retention, list_absent_ads
from adfeat.store.shards import BLACK_FRAME_KEY, ShardStore, list_stores, open_stores
from adfeat.store.status import get_directory_size, is_active_store
from adfeat.store.verify import QUARANTINE_DIRECTORY, QUARANTINE_SUFFIX


@dataclass(frozen=True, repr=False)
class PrunePlan(Tabular):
    """What `adfeat.prune` deletes.

    Attributes:
        ad_ids: The ads that are removed from the cache.
        protected_ids: The ads that would be removed too, but whose clips are absent.
        row_count: The number of shard rows that no remaining ad uses.
        encoders: The encoders whose features are all deleted, each as "modality: source".
        size_bytes: An estimate of the space that is freed.
    """

    ad_ids: list[str]
    protected_ids: list[str]
    row_count: int
    encoders: list[str]
    size_bytes: int

    @property
    def is_empty(self) -> bool:
        return not self.ad_ids and not self.size_bytes

    def to_frame(self) -> pd.DataFrame:
        """Return one row of totals."""
        totals = {"ads": len(self.ad_ids), "rows": self.row_count, "encoders": len(self.encoders)}
        return pd.DataFrame([totals | {"bytes": self.size_bytes}])


class _ShardRewrite(NamedTuple):
    store: ShardStore
    path: Path
    retained_keys: set[str]
    unused_row_count: int

    def estimate_freed_bytes(self) -> int:
        row_count = self.unused_row_count + len(self.retained_keys)
        return self.path.stat().st_size * self.unused_row_count // row_count


class CachePruner:
    """Computes `plan` without changing any file. The caller holds the cache's lock until `execute_plan` returns."""

    def __init__(self, index: Index, retention: Retention) -> None:
        if index.pending_encoders is not None:  # they are not active yet, so they could be deleted
            remedy = "Run it again before pruning."
            raise CacheError(f"the last extraction into {index.cache_directory} was interrupted. {remedy}")
        self._index = replace(index, tables=retention.tables)
        self._ads = list({ad for table in retention.tables for ad in table.list_all_ads()})
        self._rewrites: list[_ShardRewrite] = []
        self._unused_stores: list[ShardStore] = []
        self._has_inactive_rows = False
        for store in list_stores(index.cache_directory):
            self._plan_store(store)
        self._quarantined_paths = self._list_deletable_quarantined_files()

        size_bytes = sum(get_directory_size(store.directory) for store in self._unused_stores)
        size_bytes += sum(path.stat().st_size for path in self._quarantined_paths)
        size_bytes += sum(rewrite.estimate_freed_bytes() for rewrite in self._rewrites)
        self.plan = PrunePlan(
            ad_ids=retention.removed_names,
            protected_ids=retention.protected_ids,
            row_count=sum(rewrite.unused_row_count for rewrite in self._rewrites),
            encoders=[f"{store.modality}: {store.fingerprint}" for store in self._unused_stores],
            size_bytes=size_bytes,
        )

    def execute_plan(self) -> None:
        written_paths = set()
        for store, path, retained_keys, _ in self._rewrites:
            if retained_keys:
                entries = [entry for entry in store.read_entries(path) if entry.key in retained_keys]
                written_paths.add(store.write_shard(entries))
        index = self._index
        if not self._has_inactive_rows:
            index.encoder_sets = [index.get_active_encoders()]
        clip_paths = {ad.path for ad in self._ads}
        index.file_hashes = {path: file_hash for path, file_hash in index.file_hashes.items() if path in clip_paths}
        save_index(index, index.cache_directory)
        delete_shards(index.cache_directory, index, {rewrite.path for rewrite in self._rewrites} - written_paths)
        for store in self._unused_stores:
            shutil.rmtree(store.directory)
        for path in self._quarantined_paths:
            path.unlink()

    def _plan_store(self, store: ShardStore) -> None:
        """An inactive store stays, for all the ads, while it has one that the active encoders have not encoded."""
        if not is_active_store(store, self._index):
            if self._find_unencoded_keys(store.modality).isdisjoint(store.get_locations()):
                self._unused_stores.append(store)
                return
            self._has_inactive_rows = True
        required_keys = {BLACK_FRAME_KEY, *(ad.get_key(store.modality) for ad in self._ads)}
        self._rewrites += _plan_rewrites(store, required_keys)

    def _find_unencoded_keys(self, modality: str) -> set[str]:
        """Return the keys of the remaining ads that an active store of `modality` lacks."""
        keys = {ad.get_key(modality) for ad in self._ads} - {""}
        encoders = select_modality(self._index.get_active_encoders(), modality)
        locations = [store.get_locations() for store in open_stores(self._index.cache_directory, encoders).values()]
        return {key for key in keys if not locations or any(key not in stored_keys for stored_keys in locations)}

    def _list_deletable_quarantined_files(self) -> list[Path]:
        """They are kept while they may hold the only features of an absent clip."""
        paths = list((self._index.cache_directory / QUARANTINE_DIRECTORY).glob(f"*{QUARANTINE_SUFFIX}"))
        if not paths:
            return []
        lost_keys = {key for modality in CLIP_MODALITIES for key in self._find_unencoded_keys(modality)}
        lost_ads = [ad for ad in self._ads if ad.clip_key in lost_keys]
        return [] if list_absent_ads(lost_ads, self._index, SILENT) else paths


def _plan_rewrites(store: ShardStore, required_keys: set[str]) -> Iterator[_ShardRewrite]:
    """Yield each shard that has rows other than `required_keys`."""
    for path in store.list_shards():
        keys = store.read_shard_index(path).keys()
        retained_keys = required_keys & keys
        required_keys -= retained_keys  # a key that two processes both stored is retained once
        if len(retained_keys) < len(keys):
            yield _ShardRewrite(store, path, retained_keys, len(keys) - len(retained_keys))

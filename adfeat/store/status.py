"""A summary of a cache's contents."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.display import Tabular
from adfeat.errors import CacheError
from adfeat.store.fingerprint import Fingerprint, select_modality
from adfeat.store.index import AdRecord, Index
from adfeat.store.shards import ShardStore, list_stores
from adfeat.store.table_identity import get_last_table_path
from adfeat.store.view import list_missing_shards

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StoreSummary:
    """One encoder's features for one modality."""

    modality: str
    encoder: Fingerprint
    ad_count: int
    shard_count: int
    size_bytes: int
    is_active: bool  # whether features.h5 shows it


@dataclass(frozen=True, repr=False)
class CacheStatus(Tabular):
    """What `adfeat.status` returns.

    Attributes:
        table_path: The table last extracted, or "" if that was a DataFrame.
        tables: The number of ads of each table in the cache, by its name, the most recent first.
        ad_count: The number of distinct ads in the cache.
        failure_count: The number of them whose extraction failed.
        stores: A summary of each encoder's features for each modality.
    """

    table_path: str
    tables: dict[str, int]
    ad_count: int
    failure_count: int
    stores: list[StoreSummary]

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each of `stores`."""
        import pandas as pd

        return pd.DataFrame([vars(store) | {"encoder": str(store.encoder)} for store in self.stores])


def summarize_cache(index: Index) -> CacheStatus:
    if missing_paths := list_missing_shards(index.cache_directory):
        remedy = f"Restore it, or run: adfeat verify --cache {index.cache_directory}"
        raise CacheError(f"{missing_paths[0]} is missing. {remedy}")
    ads = index.get_named_ads().values()
    records = [ad.record for ad in ads]
    return CacheStatus(
        table_path=get_last_table_path(index),
        tables={name: len(table.ads) for name, table in index.get_named_tables().items()},
        ad_count=len(ads),
        failure_count=sum(bool(ad.failure) for ad in ads),
        stores=[_summarize_store(store, records, index) for store in list_stores(index.cache_directory)],
    )


def _summarize_store(store: ShardStore, records: list[AdRecord], index: Index) -> StoreSummary:
    keys = store.get_non_empty_keys()
    return StoreSummary(
        modality=store.modality,
        encoder=store.fingerprint,
        ad_count=sum(record.get_key(store.modality) in keys for record in records),
        shard_count=len(store.list_shards()),
        size_bytes=get_directory_size(store.directory),
        is_active=is_active_store(store, index),
    )


def get_directory_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def is_active_store(store: ShardStore, index: Index) -> bool:
    active_encoders = select_modality(index.get_active_encoders(), store.modality)
    return any(fingerprint.digest == store.fingerprint.digest for fingerprint in active_encoders.values())

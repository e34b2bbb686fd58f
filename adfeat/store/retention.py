"""Which ads `prune` keeps. The features of an absent clip cannot be computed again, so they go only by name."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from adfeat.errors import CacheError, format_list
from adfeat.progress import Progress
from adfeat.store.file_hashes import update_file_hashes
from adfeat.store.index import AdRecord, Index, TableRecord
from adfeat.store.table_identity import find_previous_version, get_absolute_path


@dataclass(frozen=True)
class Retention:
    tables: list[TableRecord]  # with the ads that remain
    removed_names: list[str]  # as in features.h5
    protected_ids: list[str]  # of the ads that remain only because their clips are absent


def retain_ads(
    index: Index, retained_table: TableRecord | None, removed_names: Collection[str], progress: Progress
) -> Retention:
    """Remove the ads and tables in `removed_names`, and then what is superseded or not in `retained_table`."""
    tables = _remove_named_ads(index, removed_names)
    used_ads = _select_used_ads(index, tables, retained_table)
    # A recovered clip has no path, so any ad with its hash accounts for it.
    used_clips = {(ad.id, ad.path, ad.clip_key) for ad in used_ads} | {
        (ad.clip_key, "", ad.clip_key) for ad in used_ads
    }
    all_ads = (ad for table in tables for ad in table.list_all_ads())
    unused_clips = [ad for ad in all_ads if ad.clip_hash and (ad.id, ad.path, ad.clip_key) not in used_clips]
    protected_ads = list_absent_ads(unused_clips, index, progress)
    remaining_ads = used_ads | set(protected_ads)
    tables = [_filter_table(table, remaining_ads) for table in tables]
    identities = {ad.identity for table in tables for ad in table.ads.values()}
    return Retention(
        tables=[table for table in tables if table.ads or table.superseded_ads],
        removed_names=sorted(
            name for name, ad in index.get_named_ads().items() if ad.record.identity not in identities
        ),
        protected_ids=sorted({ad.id for ad in protected_ads}),
    )


def list_absent_ads(ads: list[AdRecord], index: Index, progress: Progress) -> list[AdRecord]:
    """Return the ads whose clip cannot be read at its path, or has other content there."""
    file_errors = update_file_hashes((ad.path for ad in ads), index, progress)
    return [ad for ad in ads if ad.path in file_errors or index.file_hashes[ad.path].content_hash != ad.clip_hash]


def _remove_named_ads(index: Index, names: Collection[str]) -> list[TableRecord]:
    """Naming an ad also removes its records in other tables, and its superseded clips."""
    if not names:
        return index.tables
    named_ads = index.get_named_ads()
    superseded_ids = {ad.id for table in index.tables for ad in table.superseded_ads}
    named_tables = index.get_named_tables()
    removed_tables = {
        name: name if name in named_tables else get_absolute_path(Path(name))
        for name in names
        if name not in named_ads and name not in superseded_ids
    }
    if unknown_names := [name for name, table_name in removed_tables.items() if table_name not in named_tables]:
        raise CacheError(f"--remove: {index.cache_directory} has no ad or table {format_list(unknown_names)}.")
    identities = {named_ads[name].record.identity for name in names if name in named_ads}
    unlisted_ids = set(names) - named_ads.keys()

    def is_named(ad: AdRecord, table: TableRecord) -> bool:
        return table.ads[ad.id].identity in identities if ad.id in table.ads else ad.id in unlisted_ids

    return [
        _filter_table(table, {ad for ad in table.list_all_ads() if not is_named(ad, table)})
        for table_name, table in named_tables.items()
        if table_name not in removed_tables.values()
    ]


def _select_used_ads(index: Index, tables: Iterable[TableRecord], retained_table: TableRecord | None) -> set[AdRecord]:
    """An id of `retained_table` selects the ad extracted from that table or, without one, every ad with that id."""
    ads = {ad for table in tables for ad in table.ads.values()}
    if retained_table is None:
        return ads
    extracted_table = find_previous_version(retained_table, index) or TableRecord()
    return {ad for ad in ads if ad.id in retained_table.ads and extracted_table.ads.get(ad.id, ad) == ad}


def _filter_table(table: TableRecord, remaining_ads: set[AdRecord]) -> TableRecord:
    ads = {ad_id: ad for ad_id, ad in table.ads.items() if ad in remaining_ads}
    return replace(
        table,
        ads=ads,
        failures={ad_id: reason for ad_id, reason in table.failures.items() if ad_id in ads},
        superseded_ads=tuple(ad for ad in table.superseded_ads if ad in remaining_ads),
    )

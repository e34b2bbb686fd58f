"""Recognizing a table that the cache has seen, also after it was edited, moved or copied.

Ids and relative paths repeat from one archive to the next, so alone they never identify an ad.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from adfeat.file_types import MEDIA_SUFFIXES
from adfeat.hashing import hash_file
from adfeat.store.index import AdRecord, Index, TableRecord

_MIN_MATCHING_ADS = 10  # fewer matching rows may be a coincidence


def get_absolute_path(table_path: Path) -> str:
    """A link to a table file is not resolved, because its clips are relative to the link's directory."""
    return str(table_path.resolve() if table_path.is_dir() else table_path.parent.resolve() / table_path.name)


def hash_table_file(path: str | Path) -> str:
    """Return "" unless `path` is a table file."""
    return hash_file(path) if Path(path).suffix.lower() not in MEDIA_SUFFIXES and Path(path).is_file() else ""


def relocate_path(path: str, table: TableRecord, index: Index) -> str:
    """Return where `path`, which `table` recorded, is now if it has moved together with the cache."""
    if not path or table.origin != "extraction":
        return path
    return os.path.normpath(index.cache_directory.resolve() / os.path.relpath(path, table.cache_directory))


def get_last_table_path(index: Index) -> str:
    """Return the current path of the most recently extracted table, or "" if that was not a file."""
    if not index.tables:
        return ""
    table = index.tables[0]
    relocated_path = relocate_path(table.path, table, index)
    return relocated_path if _is_existing_path(relocated_path) else table.path


def find_archive_tables(table: TableRecord, index: Index) -> list[TableRecord]:
    """Return the tables of `index` in which the `video` cells of `table` name the same clips."""
    return [
        other
        for other in index.tables
        if (other.base_directory == table.base_directory and not other.is_other_archive(table))
        or (_has_moved_to(other, table, index) and not other.is_other_archive(table, min_ad_count=1))
    ]


def find_previous_version(table: TableRecord, index: Index) -> TableRecord | None:
    """Return the record that `table` replaces: the one with its name, or else its own from before a move."""
    archive_tables = find_archive_tables(table, index)
    same_tables = (other for other in archive_tables if other.name == table.name)
    moved_tables = (
        other
        for other in archive_tables
        if other.path
        and other.base_directory != table.base_directory
        and Path(other.path).name == Path(table.path).name
    )
    return next(chain(same_tables, moved_tables), None)


def find_cached_clips(table: TableRecord, absent_ids: Iterable[str], index: Index) -> dict[str, str]:
    """Return, by id, the hash that each absent clip of `table` had when it was extracted, where that is certain."""
    missing_ads = {ad_id: table.ads[ad_id] for ad_id in absent_ids}
    clip_hashes = _match_by_path(table, missing_ads, index) if missing_ads else {}
    if len(clip_hashes) == len(missing_ads):
        return clip_hashes
    candidates: dict[str, set[str]] = {}
    for other in find_archive_tables(table, index):
        for old in other.list_all_ads():
            if old.clip_hash and old.id in missing_ads and _has_same_video(old, missing_ads[old.id]):
                candidates.setdefault(old.id, set()).add(old.clip_hash)
    return {ad_id: hashes.pop() for ad_id, hashes in candidates.items() if len(hashes) == 1} | clip_hashes


def _match_by_path(table: TableRecord, missing_ads: Mapping[str, AdRecord], index: Index) -> dict[str, str]:
    """Two archives can take turns at one path, as removable drives do. An identical table file is tried first."""
    clip_hashes: dict[str, str] = {}
    for other in sorted(index.tables, key=lambda other: not _is_identical_file(other, table)):
        if len(clip_hashes) < len(missing_ads) and not other.is_other_archive(table):
            old_ads = {(old.id, os.path.normpath(old.path)): old for old in other.list_all_ads() if old.clip_hash}
            for ad in missing_ads.values():
                path = os.path.normpath(ad.path)
                if old := old_ads.get((ad.id, path)) or old_ads.get((path, path)):  # the latter is from format 1
                    clip_hashes.setdefault(ad.id, old.clip_hash)
    return clip_hashes


def _has_moved_to(old: TableRecord, new: TableRecord, index: Index) -> bool:
    """Return whether `new` is in a directory to which the archive of `old` was moved or copied."""
    if old.origin == "recovery":
        return _has_matching_rows(old, new, require_text=True)
    old_path = old.path or old.base_directory
    if old.origin == "format 1":  # it does not say where the cache was
        return _is_beside_copy(old, new) or _has_matching_rows(old, new, require_text=_is_existing_path(old_path))
    relocated_path = relocate_path(old_path, old, index)
    has_moved_with_cache = relocate_path(old.base_directory, old, index) == new.base_directory
    if has_moved_with_cache:
        is_copied = bool(old.content_hash) and hash_table_file(relocated_path) == old.content_hash
        return (
            not _is_existing_path(old_path) or is_copied or any(_is_same_content(*pair) for pair in old.pair_ads(new))
        )
    if _is_existing_path(old_path) or _is_existing_path(relocated_path):  # two tables side by side are two archives
        return False
    return _is_identical_file(old, new) or _has_matching_rows(old, new, require_text=True)


def _is_beside_copy(old: TableRecord, new: TableRecord) -> bool:
    """Return whether `new` is, or is beside, a copy of the file of `old`. If that is gone, its name must suffice."""
    sibling_path = Path(new.base_directory, Path(old.path).name)
    if not _is_existing_path(old.path):
        return sibling_path.is_file() and str(sibling_path) != new.path
    content_hash = hash_table_file(old.path)
    return bool(content_hash) and content_hash in (new.content_hash, hash_table_file(sibling_path))


def _has_matching_rows(old: TableRecord, new: TableRecord, require_text: bool) -> bool:
    """Return whether most rows of `new` have the id, `video` and texts of a row of `old`."""
    match_count = sum(
        _has_same_video(old_ad, ad)
        and (old_ad.text_hash, old_ad.narration_hash) == (ad.text_hash, ad.narration_hash)
        and bool(ad.text_hash or ad.narration_hash or not require_text)
        for ad in new.ads.values()
        if (old_ad := old.ads.get(ad.id))
    )
    return match_count > len(new.ads) / 2 and match_count >= min(_MIN_MATCHING_ADS, len(old.ads))


def _is_identical_file(old: TableRecord, new: TableRecord) -> bool:
    return bool(new.content_hash) and old.content_hash == new.content_hash


def _is_same_content(old: AdRecord, new: AdRecord) -> bool:
    return old.clip_hash == new.clip_hash or bool(old.has_same_text(new))


def _has_same_video(old: AdRecord, new: AdRecord) -> bool:
    """A record that was recovered from features.h5 may have a clip hash but no `video`."""
    return old.video == new.video or bool(old.clip_hash and not old.video)


def _is_existing_path(path: str) -> bool:
    return bool(path) and Path(path).exists()

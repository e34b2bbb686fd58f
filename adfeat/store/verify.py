"""Checking a cache's files against their hashes, and repairing it."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from adfeat.errors import CacheError
from adfeat.hashing import hash_file
from adfeat.modalities import ENCODED_MODALITIES
from adfeat.progress import Progress
from adfeat.store.index import Index
from adfeat.store.index_file import BACKUP_FILENAME, INDEX_FILENAME, DamagedIndexError, load_index, save_index
from adfeat.store.lock import lock_cache
from adfeat.store.recovery import recover_index
from adfeat.store.shard_file import read_fingerprint, salvage_entries
from adfeat.store.shards import ShardStore, open_stores
from adfeat.store.view import list_missing_shards, write_view
from adfeat.system import get_cpu_count

QUARANTINE_DIRECTORY = "damaged"
QUARANTINE_SUFFIX = ".bad"


def verify_cache(cache_directory: Path, progress: Progress) -> list[Path]:
    """Return the damaged and the missing files. In a writable cache, quarantine them and repair what can be."""
    if not any(cache_directory.glob("*/*/*.h5")) and not (cache_directory / BACKUP_FILENAME).exists():
        _check_is_cache(cache_directory)
    is_writable = os.access(cache_directory, os.W_OK)
    with lock_cache(cache_directory, progress) if is_writable else nullcontext():
        index, damaged_paths = _load_intact_index(cache_directory)
        missing_paths = list_missing_shards(cache_directory)
        damaged_paths += _find_damaged_files(_get_expected_hashes(cache_directory, index or Index()), progress)
        if is_writable:
            is_index_damaged = any(path.suffix == ".json" for path in damaged_paths)
            index = index or recover_index(cache_directory)
            for path in damaged_paths:
                _quarantine_file(cache_directory, path)
            if is_index_damaged:
                save_index(index, cache_directory)
            write_view(cache_directory, index, force=True)  # it has no checksum, and is cheap to rebuild
    return damaged_paths + missing_paths


def _check_is_cache(cache_directory: Path) -> None:
    """Without shards or a backup, index.json and features.h5 may be another program's, and must not be replaced."""
    try:
        load_index(cache_directory, must_exist=True)
    except DamagedIndexError as error:
        raise CacheError(f"{cache_directory} is not a cache: it has no shards. Name another directory.") from error


def _load_intact_index(cache_directory: Path) -> tuple[Index | None, list[Path]]:
    """Return the index or else its backup, and the damaged ones of these two files."""
    indexes = []
    damaged_paths = []
    for filename in (INDEX_FILENAME, BACKUP_FILENAME):
        path = cache_directory / filename
        if filename == BACKUP_FILENAME and not path.exists():  # format 1 had none
            continue
        try:
            indexes.append(load_index(cache_directory, filename=filename))
        except DamagedIndexError:
            damaged_paths.append(path)
    return next(iter(indexes), None), damaged_paths


def _get_expected_hashes(cache_directory: Path, index: Index) -> dict[Path, str]:
    expected_hashes = {
        path: path.stem for modality in ENCODED_MODALITIES for path in cache_directory.glob(f"{modality}/*/*.h5")
    }
    for encoders in index.encoder_sets:
        for store in open_stores(cache_directory, encoders).values():
            if store.weights_path.exists():
                expected_hashes[store.weights_path] = store.fingerprint.revision
    return expected_hashes


def _find_damaged_files(expected_hashes: Mapping[Path, str], progress: Progress) -> list[Path]:
    damaged_paths = []
    progress.start("files", len(expected_hashes))
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        matches = executor.map(_matches_hash, expected_hashes, expected_hashes.values())
        for path, is_intact in zip(expected_hashes, matches):
            if not is_intact:
                damaged_paths.append(path)
            progress.advance()
    return damaged_paths


def _matches_hash(path: Path, expected_hash: str) -> bool:
    try:
        return hash_file(path) == expected_hash
    except PermissionError:
        raise
    except OSError:  # such as a bad sector
        return False


def _quarantine_file(cache_directory: Path, path: Path) -> None:
    """A shard's intact rows are stored again first, because their clips may be absent."""
    salvaged_path = None
    if path.suffix == ".h5" and (entries := salvage_entries(path)):
        with suppress(CacheError):  # the fingerprint is damaged
            store = ShardStore(cache_directory, path.parents[1].name, read_fingerprint(path))
            salvaged_path = store.write_shard(entries)
    if path != salvaged_path and path.exists():  # equal if every row was intact, and the shard is now repaired
        directory = cache_directory / QUARANTINE_DIRECTORY
        directory.mkdir(exist_ok=True)
        path.replace(directory / f"{'-'.join(path.relative_to(cache_directory).parts)}{QUARANTINE_SUFFIX}")

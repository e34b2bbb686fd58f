"""The HDF5 layout of one shard."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from adfeat.errors import CacheError
from adfeat.hashing import HASH_LENGTH
from adfeat.store.fingerprint import FINGERPRINT_SCHEMA, Fingerprint

HDF5_VERSION_BOUNDS = ("v110", "v110")  # has metadata checksums and virtual datasets
FEATURES_DATASET = "features"
_KEY_DATASET = "key"
_DURATION_DATASET = "duration"
_ROW_DATASET = "row"
_ADJUSTMENTS_DATASET = "adjustments"
_FINGERPRINT_ATTRIBUTE = "fingerprint"
_NO_ROW = -1


class ShardEntry(NamedTuple):
    key: str
    duration_seconds: float
    features: np.ndarray | None  # None where the source lacks the modality, as a clip without an audio track does
    adjustments: str = ""  # ASCII JSON, for a clip


class RowLocation(NamedTuple):
    shard_path: Path
    row_index: int  # negative for an entry without features
    duration_seconds: float


def open_hdf5(path: Path) -> h5py.File:
    """Open an immutable file for reading, without a lock, which NFS may lack.

    HDF5 refuses to open a file with other locking flags than it already has in this process, as it does while a user
    has features.h5 open. That applies only within one driver, so this does not use the default one.
    """
    return h5py.File(path, "r", driver="stdio", locking=False)


@contextmanager
def open_shard(path: Path) -> Iterator[h5py.File]:
    """Open a shard for reading. A read error within the block becomes a CacheError."""
    try:
        with open_hdf5(path) as file:
            yield file
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        path.open("rb").close()  # raises the system's error for a missing or forbidden file, which the driver omits
        raise CacheError(f"{path} is damaged. Run: adfeat verify --cache {path.parents[2]}") from error


def serialize_shard(entries: Sequence[ShardEntry], fingerprint: Fingerprint) -> memoryview:
    """Build the file in memory, so that a full disk raises an ordinary OSError instead of one inside HDF5."""
    non_empty_mask = np.array([entry.features is not None for entry in entries])
    columns = {
        _KEY_DATASET: np.array([entry.key for entry in entries], f"S{HASH_LENGTH}"),
        _DURATION_DATASET: np.array([entry.duration_seconds for entry in entries], np.float64),
        _ROW_DATASET: np.where(non_empty_mask, non_empty_mask.cumsum() - 1, _NO_ROW).astype(np.int32),
    }
    if any(entry.adjustments for entry in entries):
        columns[_ADJUSTMENTS_DATASET] = np.array([entry.adjustments for entry in entries], "S")
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=HDF5_VERSION_BOUNDS) as file:
        file.attrs[_FINGERPRINT_ATTRIBUTE] = json.dumps(FINGERPRINT_SCHEMA.dump(fingerprint))
        for name, values in columns.items():
            file.create_dataset(name, data=values, fletcher32=True)
        if non_empty_mask.any():
            features = np.stack([entry.features for entry in entries if entry.features is not None])
            file.create_dataset(FEATURES_DATASET, data=features, chunks=(1, *features.shape[1:]), fletcher32=True)
    return buffer.getbuffer()


def read_fingerprint(path: Path) -> Fingerprint:
    with open_shard(path) as file:
        return FINGERPRINT_SCHEMA.load(json.loads(file.attrs[_FINGERPRINT_ATTRIBUTE]))


def read_locations(path: Path) -> dict[str, RowLocation]:
    with open_shard(path) as file:
        rows = zip(*(file[name][:].tolist() for name in (_KEY_DATASET, _ROW_DATASET, _DURATION_DATASET)))
        return {key.decode(): RowLocation(path, row_index, duration) for key, row_index, duration in rows}


def read_stored_adjustments(path: Path) -> dict[str, str]:
    """Return the adjustments by key, or nothing for a shard of texts or of format 1."""
    with open_shard(path) as file:
        if _ADJUSTMENTS_DATASET not in file:
            return {}
        rows = zip(file[_KEY_DATASET][:].tolist(), file[_ADJUSTMENTS_DATASET][:].tolist())
        return {key.decode(): adjustments.decode() for key, adjustments in rows}


def read_rows(locations: Sequence[RowLocation]) -> np.ndarray:
    """Return the float16 features at `locations`, stacked in that order."""
    rows = np.empty(0, np.float16)
    for path, index_pairs in group_by_shard(enumerate(locations)).items():
        with open_shard(path) as file:
            dataset = file[FEATURES_DATASET]
            if not len(rows):
                rows = np.empty((len(locations), *dataset.shape[1:]), np.float16)
            for target_start, source_start, length in find_contiguous_ranges(index_pairs):
                target = np.s_[target_start : target_start + length]
                dataset.read_direct(rows, np.s_[source_start : source_start + length], target)
                if not rows[target].view(np.uint16).reshape(length, -1).max(axis=1).all():
                    raise OSError("a zero-filled chunk, which passes its Fletcher checksum")
    return rows


def salvage_entries(path: Path) -> list[ShardEntry]:
    """Return the entries of a damaged shard that pass their checksums."""
    try:
        locations = read_locations(path)
        adjustments = read_stored_adjustments(path)
    except CacheError:
        return []
    row_indices = [location.row_index for location in locations.values() if location.row_index >= 0]
    has_zero_duration = any(location.duration_seconds == 0 for location in locations.values())
    if "" in locations or row_indices != list(range(len(row_indices))) or has_zero_duration:
        return []  # a zero-filled column, which passes its Fletcher checksum
    entries = []
    for key, location in locations.items():
        with suppress(CacheError):
            features = read_rows([location])[0] if location.row_index >= 0 else None
            entries.append(ShardEntry(key, location.duration_seconds, features, adjustments.get(key, "")))
    return entries


def group_by_shard(locations: Iterable[tuple[int, RowLocation]]) -> dict[Path, list[tuple[int, int]]]:
    """Convert (target index, location) pairs to each shard's (target index, row index) pairs, without empty entries."""
    index_pairs = defaultdict(list)
    for target_index, location in locations:
        if location.row_index >= 0:
            index_pairs[location.shard_path].append((target_index, location.row_index))
    return index_pairs


def find_contiguous_ranges(index_pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Yield (target start, source start, length) for each range in which both indices increase by one."""
    offsets = ((target - position, source - position) for position, (target, source) in enumerate(index_pairs))
    position = 0
    for (target_offset, source_offset), group in groupby(offsets):
        length = len(list(group))
        yield position + target_offset, position + source_offset, length
        position += length

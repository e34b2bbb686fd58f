"""One modality's features under one fingerprint: a directory of immutable shards, each named for its hash."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from adfeat.errors import CacheError
from adfeat.files import write_file
from adfeat.hashing import HASH_LENGTH, hash_bytes
from adfeat.modalities import ENCODED_MODALITIES, get_modality
from adfeat.store.fingerprint import EncoderSet, Fingerprint
from adfeat.store.shard_file import (
    RowLocation,
    ShardEntry,
    read_fingerprint,
    read_locations,
    read_rows,
    read_stored_adjustments,
    serialize_shard,
)

MAX_SHARD_ROWS = 400
BLACK_FRAME_KEY = "0" * HASH_LENGTH

_Result = TypeVar("_Result")


class ShardStore:
    def __init__(
        self, cache_directory: Path, modality: str, fingerprint: Fingerprint, overlay_directory: Path | None = None
    ) -> None:
        """With `overlay_directory`, new shards are written there and both are read. It serves a read-only cache."""
        self.modality = modality
        self.fingerprint = fingerprint
        roots = filter(None, [cache_directory, overlay_directory])
        self._directories = [root / modality / fingerprint.digest for root in roots]
        self.directory = self._directories[-1]
        self._shard_indexes: dict[Path, dict[str, RowLocation]] = {}
        self._indexed_paths: list[Path] = []
        self._locations: dict[str, RowLocation] = {}

    @property
    def weights_path(self) -> Path:
        """The cache's copy of the weights, for an encoder whose weights are a single file."""
        return self.directory / f"{self.fingerprint.kind}.safetensors"

    def list_shards(self) -> list[Path]:
        return [path for directory in self._directories for path in sorted(directory.glob("*.h5"))]

    def get_locations(self) -> Mapping[str, RowLocation]:
        """Return each key's current location."""
        while True:
            paths = self.list_shards()
            try:
                if paths != self._indexed_paths:
                    self._locations = self.merge_shard_indexes(paths)
                    self._indexed_paths = paths
                return self._locations
            except FileNotFoundError:  # retry if another process has compacted the shards since the listing
                if paths == self.list_shards():
                    raise

    def get_non_empty_keys(self) -> set[str]:
        return {key for key, location in self.get_locations().items() if location.row_index >= 0}

    def read_shard_index(self, path: Path) -> dict[str, RowLocation]:
        if path not in self._shard_indexes:
            self._shard_indexes[path] = read_locations(path)
        return self._shard_indexes[path]

    def merge_shard_indexes(self, paths: Sequence[Path]) -> dict[str, RowLocation]:
        return {key: location for path in paths for key, location in self.read_shard_index(path).items()}

    def read_features(self, keys: Sequence[str]) -> np.ndarray:
        """Return float16 features with a row for each of `keys`, which must all be non-empty."""

        def read_current_rows(locations: Mapping[str, RowLocation]) -> np.ndarray:
            if any(key not in locations for key in keys):
                raise CacheError(f"{self.directory} lost features while it was being read. Run adfeat extract again.")
            return read_rows([locations[key] for key in keys])

        return self._read_with_retry(read_current_rows)

    def read_adjustments(self, keys: Sequence[str]) -> list[str]:
        """Return the stored adjustments of each of `keys`, or "" where there are none."""

        def read_current_adjustments(locations: Mapping[str, RowLocation]) -> list[str]:
            paths = {locations[key].shard_path for key in keys if key in locations}
            adjustments = {key: value for path in paths for key, value in read_stored_adjustments(path).items()}
            return [adjustments.get(key, "") for key in keys]

        return self._read_with_retry(read_current_adjustments)

    def read_entries(self, path: Path) -> list[ShardEntry]:
        locations = self.read_shard_index(path)
        adjustments = read_stored_adjustments(path)
        rows = iter(read_rows([location for location in locations.values() if location.row_index >= 0]))
        return [
            ShardEntry(
                key,
                location.duration_seconds,
                next(rows) if location.row_index >= 0 else None,
                adjustments.get(key, ""),
            )
            for key, location in locations.items()
        ]

    def write_shard(self, entries: Sequence[ShardEntry]) -> Path:
        content = serialize_shard(entries, self.fingerprint)
        path = self.directory / f"{hash_bytes(content)}.h5"
        write_file(path, content)
        return path

    def _read_with_retry(self, read: Callable[[Mapping[str, RowLocation]], _Result]) -> _Result:
        """Call `read` with the current locations, and again if another process has compacted the shards meanwhile."""
        while True:
            paths = self.list_shards()
            try:
                return read(self.get_locations())
            except FileNotFoundError:
                if paths == self.list_shards():
                    raise


Stores = Mapping[str, ShardStore]  # by stream


def open_stores(
    cache_directory: Path, encoders: EncoderSet, overlay_directory: Path | None = None
) -> dict[str, ShardStore]:
    return {
        stream: ShardStore(cache_directory, get_modality(stream), fingerprint, overlay_directory)
        for stream, fingerprint in encoders.items()
    }


def list_stores(cache_directory: Path) -> Iterator[ShardStore]:
    """Yield every store that has a shard, whether or not the index refers to it."""
    for modality in ENCODED_MODALITIES:
        shard_by_directory = {path.parent: path for path in sorted(cache_directory.glob(f"{modality}/*/*.h5"))}
        for path in shard_by_directory.values():
            yield ShardStore(cache_directory, modality, read_fingerprint(path))

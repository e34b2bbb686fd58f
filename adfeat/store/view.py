"""The files that users open: features.h5 and failures.csv. Both are derived from the shards and the index."""

import io
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from adfeat.files import write_file
from adfeat.hashing import hash_bytes
from adfeat.modalities import CLIP_MODALITIES, get_modality
from adfeat.schema import VERSION_KEY
from adfeat.store.adjustments import read_adjustments, serialize_adjustments
from adfeat.store.fingerprint import FINGERPRINT_SCHEMA
from adfeat.store.index import AdRecord, Index, NamedAd
from adfeat.store.index_file import VIEW_FILENAME
from adfeat.store.index_schema import CACHE_FORMAT
from adfeat.store.shard_file import HDF5_VERSION_BOUNDS, RowLocation, open_hdf5
from adfeat.store.shards import ShardStore, open_stores
from adfeat.store.virtual_dataset import create_virtual_dataset
from adfeat.table.write import write_table

FAILURES_FILENAME = "failures.csv"
FAILURES_SIGNATURE = rb"id\W+video\W+reason"
_STATE_ATTRIBUTE = "state"  # a hash of all that the view is derived from
_SHARDS_ATTRIBUTE = "shards"
# The view always has these four datasets. One that no ad has features for is all NaN, with this row shape.
_PLACEHOLDER_SHAPES = {"frames": (15, 2048), "audio": (128, 161), "text": (768,), "narration": (768,)}


def write_view(
    cache_directory: Path, index: Index, excluded_shards: Collection[Path] = (), force: bool = False
) -> None:
    """Write failures.csv, and features.h5 unless it is up to date. A reader that has the old one open keeps it."""
    ads = index.get_named_ads()
    _write_failures(cache_directory, ads)
    stores = open_stores(cache_directory, index.get_active_encoders())
    shard_paths = {
        stream: [path for path in store.list_shards() if path not in excluded_shards]
        for stream, store in stores.items()
    }
    shard_names = sorted(
        path.relative_to(cache_directory).as_posix() for paths in shard_paths.values() for path in paths
    )
    digests = {stream: store.fingerprint.digest for stream, store in stores.items()}
    contents = [(name, *ad.record.content_hashes) for name, ad in ads.items()]
    state = hash_bytes(json.dumps([CACHE_FORMAT.version, digests, shard_names, contents]).encode())
    if not force and _read_view_attributes(cache_directory).get(_STATE_ATTRIBUTE) == state:
        return

    records = [ad.record for ad in ads.values()]
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=HDF5_VERSION_BOUNDS) as view:
        view.attrs[VERSION_KEY] = CACHE_FORMAT.version
        view.attrs[_STATE_ATTRIBUTE] = state
        view.attrs[_SHARDS_ATTRIBUTE] = json.dumps(shard_names)
        view.create_dataset("id", data=np.array(list(ads), object), dtype=h5py.string_dtype())
        durations = np.full(len(ads), np.nan)
        for stream in dict.fromkeys([*_PLACEHOLDER_SHAPES, *stores]):
            store = stores.get(stream)
            locations = _locate_ads(store, shard_paths[stream], records) if store else {}
            placeholder_shape = _PLACEHOLDER_SHAPES[get_modality(stream)]
            create_virtual_dataset(view, stream, len(ads), locations, placeholder_shape, cache_directory)
            if store:
                view[stream].attrs.update(FINGERPRINT_SCHEMA.dump(store.fingerprint), fingerprint=digests[stream])
            if stream in CLIP_MODALITIES:
                durations[list(locations)] = [location.duration_seconds for location in locations.values()]
        view["duration"] = durations
        adjustments = list(map(serialize_adjustments, read_adjustments(records, stores)))
        view.create_dataset("adjustments", data=np.array(adjustments, "S"), compression="gzip" if ads else None)
    write_file(cache_directory / VIEW_FILENAME, buffer.getbuffer())


def list_missing_shards(cache_directory: Path) -> list[Path]:
    """Return the shards that the view links to and that do not exist."""
    shard_names = json.loads(_read_view_attributes(cache_directory).get(_SHARDS_ATTRIBUTE, "[]"))
    return [cache_directory / name for name in shard_names if not (cache_directory / name).exists()]


def _read_view_attributes(cache_directory: Path) -> dict[str, str]:
    """Return an empty mapping if the view is missing or unreadable."""
    try:
        with open_hdf5(cache_directory / VIEW_FILENAME) as view:
            return dict(view.attrs)
    except (OSError, KeyError, RuntimeError):
        return {}


def _locate_ads(store: ShardStore, shard_paths: list[Path], records: Sequence[AdRecord]) -> dict[int, RowLocation]:
    """Return the location of each ad that is in `shard_paths`, by its row index in the view."""
    locations = store.merge_shard_indexes(shard_paths)
    keys = (record.get_key(store.modality) for record in records)
    return {row_index: locations[key] for row_index, key in enumerate(keys) if key in locations}


def _write_failures(cache_directory: Path, ads: Mapping[str, NamedAd]) -> None:
    rows = [(name, ad.record.video, ad.failure) for name, ad in ads.items() if ad.failure]
    write_table(pd.DataFrame(rows, columns=["id", "video", "reason"]), cache_directory / FAILURES_FILENAME)

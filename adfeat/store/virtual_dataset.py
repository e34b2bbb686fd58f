"""One stream of features.h5: a virtual dataset over shards, from which a missing shard cannot be read unnoticed.

HDF5 silently gives the fill value for a source file that it cannot open. So each source is a path within the view that
passes through an external link to the shard, and HDF5 2 raises an error if that link is broken. For older readers the
fill value is infinity, which no feature is. The NaN of an ad that lacks the stream comes from a source of its own.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np

from adfeat.store.shard_file import FEATURES_DATASET, RowLocation, find_contiguous_ranges, group_by_shard, open_shard

_SOURCES_GROUP = "sources"
_SAME_FILE = "."


def create_virtual_dataset(
    view: h5py.File,
    stream: str,
    row_count: int,
    locations: Mapping[int, RowLocation],
    placeholder_shape: tuple[int, ...],
    cache_directory: Path,
) -> None:
    """`locations` is by row index. Rows have `placeholder_shape` if none has features."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_fill_value(np.array(np.inf, np.float16))
    row_shape = placeholder_shape
    empty_mask = np.ones(row_count, bool)
    for path, index_pairs in group_by_shard(locations.items()).items():
        with open_shard(path) as file:
            source_shape = file[FEATURES_DATASET].shape
        row_shape = source_shape[1:]
        relative_path = path.relative_to(cache_directory).as_posix()  # relative to the view, so the cache can be moved
        link_name = f"/{_SOURCES_GROUP}/{relative_path}"
        view[link_name] = h5py.ExternalLink(relative_path, "/")
        _map_rows(properties, index_pairs, row_count, f"{link_name}/{FEATURES_DATASET}", source_shape)
        empty_mask[[row_index for row_index, _ in index_pairs]] = False
    shape = (row_count, *row_shape)
    nan_source = view.create_dataset(
        f"{_SOURCES_GROUP}/nan/{stream}", shape, np.float16, fillvalue=np.nan
    )  # no storage
    empty_rows = np.flatnonzero(empty_mask).tolist()
    _map_rows(properties, list(zip(empty_rows, empty_rows)), row_count, nan_source.name, shape)
    element_type = h5py.h5t.py_create(np.dtype(np.float16))
    h5py.h5d.create(view.id, stream.encode(), element_type, h5py.h5s.create_simple(shape), dcpl=properties)


def list_source_rows(dataset: h5py.Dataset) -> Iterator[tuple[int, str, int]]:
    """Yield (row index, relative shard path, row index in the shard). In format 1, a shard was the source file."""
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        linked_path = source.dset_name.removeprefix(f"/{_SOURCES_GROUP}/").removesuffix(f"/{FEATURES_DATASET}")
        shard_path = linked_path if source.file_name == _SAME_FILE else source.file_name
        if shard_path.endswith(".h5"):
            (target_start, *_), (target_end, *_) = source.vspace.get_select_bounds()
            (source_start, *_), _ = source.src_space.get_select_bounds()
            for offset in range(target_end - target_start + 1):
                yield target_start + offset, shard_path, source_start + offset


def _map_rows(
    properties: h5py.h5p.PropDCID,
    index_pairs: list[tuple[int, int]],
    row_count: int,
    source_name: str,
    source_shape: tuple[int, ...],
) -> None:
    """Map each contiguous range of rows. h5py's low-level calls are ten times as fast as VirtualLayout."""
    row_shape = source_shape[1:]
    source_space = h5py.h5s.create_simple(source_shape)
    target_space = h5py.h5s.create_simple((row_count, *row_shape))
    row_origin = (0,) * len(row_shape)
    block_counts = (1,) * len(source_shape)
    for target_start, source_start, length in find_contiguous_ranges(index_pairs):
        target_space.select_hyperslab((target_start, *row_origin), block_counts, block=(length, *row_shape))
        source_space.select_hyperslab((source_start, *row_origin), block_counts, block=(length, *row_shape))
        properties.set_virtual(target_space, _SAME_FILE.encode(), source_name.encode(), source_space)

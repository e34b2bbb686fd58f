import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from adfeat.store.compaction import compact_shards
from adfeat.store.shards import ShardStore
from tests.extraction.helpers import STREAMS
from tests.store.helpers import FINGERPRINT, create_key, decode_row_numbers, write_numbered_cache

PAPER_AD_COUNT = 14_490
MAX_OPEN_FILES = 256
EXPORT_VIEW_SCRIPT = """
import sys

import h5py
import numpy as np

with h5py.File("cache/features.h5") as view:
    datasets = {stream: view[stream] for stream in sys.argv[1:]}  # an open dataset keeps its shards open
    features = {stream: dataset[:] for stream, dataset in datasets.items()}
np.savez("exported.npz", **features)
"""


@pytest.mark.parametrize(
    ("streams", "ad_count"),
    [(STREAMS, PAPER_AD_COUNT), ([*STREAMS, "frames_second", "audio_second"], 4800)],
    ids=["large archive", "six streams of 48 shards"],
)
def test_view_is_complete_with_256_open_files(streams, ad_count):
    compact_shards(Path("cache"), write_numbered_cache(ad_count, rows_per_shard=100, streams=streams))
    subprocess.run(
        [sys.executable, "-c", EXPORT_VIEW_SCRIPT, *streams],
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES, MAX_OPEN_FILES)),
    )
    with np.load("exported.npz") as features:
        for stream in streams:
            assert np.array_equal(decode_row_numbers(features[stream]), np.arange(ad_count))


def test_open_store_reads_rows_that_were_merged_into_another_shard():
    ad_count = 120
    index = write_numbered_cache(ad_count, rows_per_shard=2)
    store = ShardStore(Path("cache"), "text", FINGERPRINT)
    assert len(store.get_locations()) == ad_count
    compact_shards(Path("cache"), index)
    assert len(store.list_shards()) == 1
    row_numbers = list(reversed(range(ad_count)))
    assert decode_row_numbers(store.read_features(list(map(create_key, row_numbers)))) == row_numbers

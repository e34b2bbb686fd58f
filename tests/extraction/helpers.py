from pathlib import Path

import h5py
import numpy as np
import pytest

import adfeat
from adfeat.store.shards import list_stores
from tests.helpers import compute_cosine, read_feature_view

STREAMS = ("frames", "audio", "text", "narration")
AD_COUNT = 30  # in the fixture `extracted_dataset`; each ad has its own clip, text and narration


def run_extraction(table, encoders, cache_directory="cache"):
    """Save `table` as ads.csv and extract it. Return the numbers of clips and of texts that were encoded."""
    table.to_csv("ads.csv", index=False)
    result = adfeat.extract("ads.csv", cache_directory, encoders=encoders)
    return result.clips, result.texts


def read_feature_matrix(cache_directory, stream):
    """Return one flattened row of features for each ad."""
    return np.stack([features.ravel() for features in read_feature_view(cache_directory, stream).values()])


def assert_features_match_reference(cache_directory):
    """Compare with the cache of the fixture `dataset_copy`, which one uninterrupted process has extracted."""
    for stream in STREAMS:
        actual = read_feature_matrix(cache_directory, stream)
        expected = read_feature_matrix("cache", stream)
        assert compute_cosine(actual, expected).min() > 0.999
        assert np.linalg.norm(actual) == pytest.approx(np.linalg.norm(expected), rel=0.02)


def list_shards(directory):
    return sorted(Path(directory).rglob("*.h5"))


def count_complete_clips(cache_directory):
    """Return the number of clips with both frames and audio. A batch that is stopped may have stored only one."""
    stores = {store.modality: store for store in list_stores(Path(cache_directory))}
    return len(stores["frames"].get_locations().keys() & stores["audio"].get_locations().keys())


def count_stored_clips(cache_directory):
    """Return the number of rows in the audio shards. A clip that is stored twice is counted twice."""
    row_count = 0
    for path in list_shards(Path(cache_directory, "audio")):
        with h5py.File(path) as shard:
            row_count += len(shard["key"])
    return row_count

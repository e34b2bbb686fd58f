from dataclasses import replace
from pathlib import Path

import numpy as np

from adfeat.store.fingerprint import Fingerprint
from adfeat.store.index import AdRecord, Index, TableRecord
from adfeat.store.shard_file import ShardEntry
from adfeat.store.shards import open_stores
from tests.extraction.helpers import STREAMS
from tests.helpers import read_feature_view

FINGERPRINT = Fingerprint("cls", "example/model", revision="0", preprocessing_version=1)
ROW_NUMBER_BASE = 1000  # float16 is exact only up to 2048, so a row number is stored as two digits in this base


def create_key(number):
    return f"{number + 1:032x}"  # zero is the key of the black frame


def create_entry(number):
    """Return an entry whose features encode `number`. The first is offset by one, because a row of zeros is invalid."""
    high_digit, low_digit = divmod(number, ROW_NUMBER_BASE)
    return ShardEntry(create_key(number), 15.0, np.float16([high_digit + 1, low_digit]))


def decode_row_numbers(features):
    """Return the numbers that `create_entry` encoded in the rows of `features`."""
    high_digits, low_digits = features.astype(float).T
    return ((high_digits - 1) * ROW_NUMBER_BASE + low_digits).tolist()


def write_numbered_cache(ad_count, rows_per_shard, streams=STREAMS):
    """Write shards of `create_entry` rows for every stream into cache/, and return their index."""
    encoders = {stream: FINGERPRINT if stream in STREAMS else replace(FINGERPRINT, revision="1") for stream in streams}
    entries = [create_entry(number) for number in range(ad_count)]
    for store in open_stores(Path("cache"), encoders).values():
        for start in range(0, ad_count, rows_per_shard):
            store.write_shard(entries[start : start + rows_per_shard])
    records = {entry.key: AdRecord(entry.key, "", "", entry.key, entry.key, entry.key) for entry in entries}
    return Index(tables=[TableRecord(ads=records)], encoder_sets=[encoders])


def list_cached_ids(stream="frames"):
    """Return the ids for which features.h5 has features."""
    return {ad_id for ad_id, row in read_feature_view("cache", stream).items() if np.isfinite(row).all()}

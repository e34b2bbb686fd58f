"""Reading a table's features from a cache, without opening a clip."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from adfeat.encoders.registry import get_spec
from adfeat.media.adjustments import Adjustments
from adfeat.modalities import CLIP_MODALITIES
from adfeat.store.adjustments import read_adjustments
from adfeat.store.index import AdRecord
from adfeat.store.shards import Stores
from adfit.data.features import StreamFeatures


def read_durations(records: Sequence[AdRecord], stores: Stores) -> np.ndarray:
    """Return each clip's duration in seconds, or NaN for a still image or an ad without a clip."""
    locations = next((stores[stream].get_locations() for stream in CLIP_MODALITIES if stream in stores), {})
    keys = (record.clip_key for record in records)
    return np.array([locations[key].duration_seconds if key in locations else np.nan for key in keys])


def read_ad_adjustments(records: Sequence[AdRecord], stores: Stores) -> dict[str, Adjustments]:
    return {record.id: adjustments for record, adjustments in zip(records, read_adjustments(records, stores))}


def read_streams(records: Sequence[AdRecord], stores: Stores) -> dict[str, StreamFeatures]:
    """Return the features of each stream that at least one of `records` has."""
    streams = {}
    for stream, store in stores.items():
        stored_keys = store.get_non_empty_keys()
        keys = (record.get_key(store.modality) for record in records)
        row_indices, distinct_keys = pd.factorize(
            np.array([key if key in stored_keys else None for key in keys], object)
        )
        if len(distinct_keys):
            values = torch.from_numpy(store.read_features(list(distinct_keys)))
            pooling = get_spec(store.fingerprint).pooling
            streams[stream] = StreamFeatures.from_values(store.modality, pooling, values, torch.from_numpy(row_indices))
    return streams

"""A real cache of synthetic features, with a simulated effect in each modality. Its clip files are placeholders."""

import numpy as np
import pandas as pd

from adfeat.encoders.choice import Choice
from adfeat.encoders.resolve import cache_weights, resolve_fingerprints
from adfeat.extraction.contents import hash_table, register_table
from adfeat.store.compaction import compact_shards
from adfeat.store.fingerprint import Fingerprint
from adfeat.store.index import Index
from adfeat.store.index_file import save_index
from adfeat.store.shard_file import ShardEntry
from adfeat.store.shards import BLACK_FRAME_KEY, MAX_SHARD_ROWS, open_stores
from adfeat.table.ads import read_ads

MODALITIES = ("frames", "audio", "metadata", "cast", "text", "narration")
FULL_SHAPES = {"frames": (15, 2048), "audio": (128, 161), "text": (768,), "narration": (768,)}
SMALL_SHAPES = {"frames": (15, 24), "audio": (128, 12), "text": (64,), "narration": (64,)}
_FACTOR_COUNT = 12  # features are linear in these latent factors, and labels in the first
_NOISE_SAMPLE_COUNT = 509  # noise is drawn from a pool, which is faster than generating it for each ad
_CLIP_SECONDS = 15.0


def build_synthetic_cache(directory, ad_count, shapes=FULL_SHAPES, seed=0):
    """Write ads.csv and cache/, and return the table. A target such as `by_frames` depends on one modality."""
    rng = np.random.default_rng(seed)
    factors = {modality: rng.normal(size=(ad_count, _FACTOR_COUNT)).astype(np.float32) for modality in MODALITIES}
    frame = _generate_table(factors, rng)
    _write_placeholder_clips(directory, frame)
    frame.to_csv(directory / "ads.csv", index=False)

    table = read_ads(directory / "ads.csv")
    cache_directory = directory / "cache"
    index = Index(cache_directory=cache_directory)
    contents = hash_table(table, index)
    encoders = {
        "frames": Fingerprint("resnet", "synthetic/resnet", "0", preprocessing_version=1),
        **resolve_fingerprints(Choice(), ["audio"]),
        "text": Fingerprint("cls", "synthetic/cls", "0", preprocessing_version=1),
        "narration": Fingerprint("cls", "synthetic/cls", "0", preprocessing_version=1),
    }
    stores = open_stores(cache_directory, encoders)
    for modality, shape in shapes.items():
        _write_features(stores[modality], contents.records, factors[modality], shape, rng)
    stores["frames"].write_shard([ShardEntry(BLACK_FRAME_KEY, np.nan, np.ones(shapes["frames"], np.float16))])
    cache_weights(stores)
    register_table(contents, index)
    index.finish_extraction(encoders, table.ids, failures={})
    save_index(index, cache_directory)
    compact_shards(cache_directory, index)
    return frame


def _generate_table(factors, rng):
    ad_count = len(factors["frames"])
    frame = pd.DataFrame({"id": [f"ad{index:06}" for index in range(ad_count)]})
    frame["video"] = "clips/" + frame.id + ".mp4"
    frame["text"] = "caption " + frame.id
    frame["narration"] = "words " + frame.id
    frame["grp"] = np.exp(5.5 + factors["metadata"][:, 0]).round()
    frame["category"] = rng.choice(list("abcd"), ad_count)
    frame["cast_count"] = rng.integers(3, size=ad_count)
    frame["cast_popularity"] = (0.5 + factors["cast"][:, 0] / 10).clip(0)
    frame["advertiser"] = [f"brand {index}" for index in rng.integers(max(12, ad_count // 5), size=ad_count)]
    frame["date"] = (np.datetime64("2015-01-01") + rng.integers(3000, size=ad_count)).astype(str)
    for modality in MODALITIES:
        frame[f"by_{modality}"] = (0.5 + 0.1 * factors[modality][:, 0] + rng.normal(0, 0.02, ad_count)).clip(0, 1)
    total_effect = sum(values[:, 0] for values in factors.values())
    frame["willingness"] = 0.4 + 0.03 * total_effect + rng.normal(0, 0.03, ad_count)
    return frame


def _write_placeholder_clips(directory, frame):
    (directory / "clips").mkdir(parents=True)
    for ad_id, video in zip(frame.id, frame.video):
        (directory / video).write_text(ad_id)


def _write_features(store, records, factors, shape, rng):
    constant_over_time = {"frames": (1, shape[-1]), "audio": (shape[0], 1)}
    loadings = rng.normal(0, 0.1, (_FACTOR_COUNT, *constant_over_time.get(store.modality, shape))).astype(np.float32)
    noise = rng.normal(1, 0.1, (_NOISE_SAMPLE_COUNT, *shape))
    for start in range(0, len(records), MAX_SHARD_ROWS):
        batch = slice(start, start + MAX_SHARD_ROWS)
        keys = [record.get_key(store.modality) for record in records[batch]]
        features = np.tensordot(factors[batch], loadings, 1) + noise[rng.integers(len(noise), size=len(keys))]
        store.write_shard([ShardEntry(key, _CLIP_SECONDS, row) for key, row in zip(keys, features.astype(np.float16))])

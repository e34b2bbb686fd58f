"""Rebuilding an index that has no intact backup, from features.h5, the shards and the damaged index."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from adfeat.errors import CacheError
from adfeat.modalities import CLIP_MODALITIES, ENCODED_MODALITIES, get_modality
from adfeat.store.fingerprint import Fingerprint
from adfeat.store.index import AdRecord, Index, TableRecord
from adfeat.store.index_file import BACKUP_FILENAME, INDEX_FILENAME, VIEW_FILENAME
from adfeat.store.shard_file import open_hdf5, read_fingerprint, read_locations
from adfeat.store.shards import BLACK_FRAME_KEY
from adfeat.store.virtual_dataset import list_source_rows

_JSON_STRING = rb'("(?:[^"\\]|\\.)*")'
# An ad's id, video, path and clip hash. In format 1, the id is a key and the others are its value.
_STORED_AD = re.compile(_JSON_STRING + rb"(?:: \[|, )" + _JSON_STRING + rb", " + _JSON_STRING + rb', ("[0-9a-f]{32}")')


class _ViewContents(NamedTuple):
    keys: dict[str, dict[str, str]]  # by ad id and modality
    digests: dict[str, str]  # of each stream's fingerprint


def recover_index(cache_directory: Path) -> Index:
    """Return an index of the view's ads. Each other clip becomes an ad named for its hash, which `prune` then keeps."""
    view = _read_view_contents(cache_directory)
    ads = {
        ad_id: AdRecord(
            id=ad_id,
            video="",
            path="",
            clip_hash=keys.get("frames") or keys.get("audio", ""),
            text_hash=keys.get("text", ""),
            narration_hash=keys.get("narration", ""),
        )
        for ad_id, keys in view.keys.items()
    }
    fingerprints, clip_hashes = _scan_shards(cache_directory)
    located_ads = tuple(_salvage_ads(cache_directory))
    clip_hashes -= {BLACK_FRAME_KEY, *(ad.clip_hash for ad in (*ads.values(), *located_ads))}
    unnamed_ads = tuple(AdRecord(clip_hash, "", "", clip_hash, "", "") for clip_hash in sorted(clip_hashes))

    viewed_stores = {stream: (get_modality(stream), digest) for stream, digest in view.digests.items()}
    viewed_encoders = {stream: fingerprints[key] for stream, key in viewed_stores.items() if key in fingerprints}
    other_sets = [{key[0]: value} for key, value in fingerprints.items() if key not in viewed_stores.values()]
    return Index(
        tables=[TableRecord("recovery", ads=ads, superseded_ads=located_ads + unnamed_ads)],
        encoder_sets=[viewed_encoders, *other_sets],
        cache_directory=cache_directory,
    )


def _scan_shards(cache_directory: Path) -> tuple[dict[tuple[str, str], Fingerprint], set[str]]:
    """Return the fingerprints by (modality, digest), and the clip hashes, of the shards that can be read."""
    fingerprints = {}
    clip_hashes: set[str] = set()
    for modality in ENCODED_MODALITIES:
        for path in sorted(cache_directory.glob(f"{modality}/*/*.h5")):
            with suppress(CacheError):
                fingerprints[modality, path.parent.name] = read_fingerprint(path)
                clip_hashes.update(read_locations(path) if modality in CLIP_MODALITIES else ())
    return fingerprints, clip_hashes


def _read_view_contents(cache_directory: Path) -> _ViewContents:
    """Return as much as can be read."""

    @cache
    def read_shard_keys(shard_path: str) -> dict[int, str]:
        try:
            return {location.row_index: key for key, location in read_locations(cache_directory / shard_path).items()}
        except (CacheError, FileNotFoundError):
            return {}

    contents = _ViewContents({}, {})
    with suppress(OSError, KeyError, RuntimeError), open_hdf5(cache_directory / VIEW_FILENAME) as view:
        ids = view["id"].asstr()[:]
        contents.keys.update({ad_id: {} for ad_id in ids})
        contents.digests.update(
            {stream: item.attrs["fingerprint"] for stream, item in view.items() if "fingerprint" in item.attrs}
        )
        for modality in ENCODED_MODALITIES:
            for row_index, shard_path, shard_row_index in list_source_rows(view[modality]):
                contents.keys[ids[row_index]][modality] = read_shard_keys(shard_path).get(shard_row_index, "")
    return contents


def _salvage_ads(cache_directory: Path) -> list[AdRecord]:
    """Return the ads that are still legible in damaged index files, without their texts."""
    ads = []
    for path in filter(Path.exists, (cache_directory / INDEX_FILENAME, cache_directory / BACKUP_FILENAME)):
        for match in _STORED_AD.finditer(path.read_bytes()):
            with suppress(ValueError):
                ad_id, video, clip_path, clip_hash = map(json.loads, match.groups())
                ads.append(AdRecord(ad_id, video, clip_path, clip_hash, "", ""))
    return list(dict.fromkeys(ads))

"""How a model's inputs were computed, so that scoring can compute new ones in the same way."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adfeat.encoders.registry import get_spec
from adfeat.errors import CacheError
from adfeat.hashing import hash_file
from adfeat.store.fingerprint import Fingerprint
from adfeat.store.shards import BLACK_FRAME_KEY, ShardStore, Stores
from adfeat.table.ads import SYNTHETIC_COLUMN, AdsTable
from adfeat.table.options import ReadOptions
from adfit.data.talents import Talents


@dataclass(frozen=True)
class FeatureProvenance:
    encoders: dict[str, Fingerprint]  # by stream
    read_options: ReadOptions  # of the training table
    talents: Talents
    is_synthetic: bool
    audio_pretraining_dataset: str | None
    embedded_weights: dict[str, Tensor]  # by stream: the bytes of single-file weights
    black_frame_features: dict[str, Tensor]  # by stream

    def get_weight_files(self) -> dict[str, bytes]:
        return {stream: content.numpy().tobytes() for stream, content in self.embedded_weights.items()}


def collect_provenance(table: AdsTable, stores: Stores, talents: Talents) -> FeatureProvenance:
    embedded_weights = {}
    black_frame_features = {}
    dataset_names = []
    for stream, store in stores.items():
        spec = get_spec(store.fingerprint)
        if store.modality == "frames":
            black_frame_features[stream] = torch.from_numpy(store.read_features([BLACK_FRAME_KEY])[0, 0].copy())
        if spec.is_single_file:
            embedded_weights[stream] = _read_weights(store)
        if spec.read_dataset_name and store.modality == "audio":
            dataset_names.append(spec.read_dataset_name(store.weights_path))
    return FeatureProvenance(
        encoders={stream: store.fingerprint for stream, store in stores.items()},
        read_options=table.options,
        talents=talents,
        is_synthetic=any(table.get_strings(SYNTHETIC_COLUMN)),
        audio_pretraining_dataset="; ".join(dataset_names) or None,
        embedded_weights=embedded_weights,
        black_frame_features=black_frame_features,
    )


def _read_weights(store: ShardStore) -> Tensor:
    path = store.weights_path
    if not path.exists() or hash_file(path) != store.fingerprint.revision:
        raise CacheError(f"{path} is damaged or missing. Run adfeat verify, then adfeat extract.")
    return torch.from_numpy(np.fromfile(path, np.uint8))

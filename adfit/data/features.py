"""Ads as a model receives them: features by stream, and the values of the metadata and cast columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adfeat.encoders.spec import Pooling
from adfeat.media.adjustments import Adjustments
from adfeat.modalities import get_modality

MODALITIES = ("frames", "audio", "metadata", "cast", "text", "narration")  # in the order of the paper's β
_POOLING_BATCH_SIZE = 32  # ads; their float32 copy fits in the CPU cache

Rows = np.ndarray | Tensor | slice


@dataclass(frozen=True)
class StreamFeatures:
    """One stream's features. Ads index its distinct values, so a subset copies no features."""

    values: Tensor  # (distinct, ...)
    pooled: Tensor  # (distinct, width): the input of the Gaussian process and of the novelty detector
    row_indices: Tensor  # (ads,); -1 where an ad lacks the modality

    @classmethod
    def from_values(cls, modality: str, pooling: Pooling, values: Tensor, row_indices: Tensor) -> "StreamFeatures":
        if pooling == "none":
            return cls(values, values, row_indices)
        time_axis = 1 if modality == "frames" else 2
        width = _pool_over_time(values[:1], pooling, time_axis).shape[1]
        pooled = values.new_empty((len(values), width), dtype=torch.float32)  # torch.cat would fragment the heap
        for batch, output in zip(values.split(_POOLING_BATCH_SIZE), pooled.split(_POOLING_BATCH_SIZE)):
            output.copy_(_pool_over_time(batch, pooling, time_axis))
        return cls(values, pooled, row_indices)

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def presence_mask(self) -> Tensor:
        return self.row_indices >= 0

    def take(self, rows: Rows) -> "StreamFeatures":
        return replace(self, row_indices=self.row_indices[rows])

    def to(self, device: torch.device) -> "StreamFeatures":
        return StreamFeatures(self.values.to(device), self.pooled.to(device), self.row_indices.to(device))


def _pool_over_time(values: Tensor, pooling: Pooling, time_axis: int) -> Tensor:
    values = values.float()
    mean = values.mean(time_axis, keepdim=True)
    if pooling == "mean":
        return mean.squeeze(time_axis)
    std = torch.linalg.vector_norm(values - mean, dim=time_axis) / values.shape[time_axis] ** 0.5  # faster than std()
    return torch.cat([mean.squeeze(time_axis), std], dim=1)


Inputs = Mapping[str, StreamFeatures]  # by stream; encoded columns are the streams "metadata" and "cast"


def take_inputs(inputs: Inputs, rows: Rows) -> dict[str, StreamFeatures]:
    return {stream: features.take(rows) for stream, features in inputs.items()}


@dataclass(frozen=True)
class AdFeatures:
    """A model's inputs for some ads. An input is an encoded modality, with all its streams, or a column."""

    ids: np.ndarray
    streams: Inputs  # those that at least one ad has
    columns: Mapping[str, np.ndarray]  # numbers with NaN for a blank, or categories with ""
    adjustments: Mapping[str, Adjustments] = field(default_factory=dict)  # by id; not an input

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "AdFeatures":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return AdFeatures(self.ids[rows], take_inputs(self.streams, rows), columns, self.adjustments)

    def drop_inputs(self, names: Collection[str]) -> "AdFeatures":
        streams = {stream: features for stream, features in self.streams.items() if get_modality(stream) not in names}
        columns = {name: values for name, values in self.columns.items() if name not in names}
        return replace(self, streams=streams, columns=columns)

    def get_adjustments(self, ad_id: str) -> Adjustments:
        return self.adjustments.get(ad_id) or Adjustments()

    def get_presence_mask(self, name: str) -> np.ndarray:
        """Return which ads have the input `name`."""
        if name in self.columns:
            return get_non_empty_mask(self.columns[name])
        if name in self.streams:
            return self.streams[name].presence_mask.cpu().numpy()
        return np.zeros(len(self), bool)

    def to(self, device: torch.device) -> "AdFeatures":
        return replace(self, streams={stream: features.to(device) for stream, features in self.streams.items()})


def get_non_empty_mask(values: np.ndarray) -> np.ndarray:
    return values != "" if values.dtype == object else pd.notna(values)

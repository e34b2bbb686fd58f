"""The paper's network (its Fig. 3): a branch for each stream, α over the frames, β over the modalities, and a head."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from adfeat.media.clip import DEFAULT_FRAME_COUNT
from adfeat.modalities import ENCODED_MODALITIES, get_modality
from adfit.data.features import MODALITIES, Inputs, take_inputs
from adfit.model import layers
from adfit.model.layers import WIDTH, AttentionPooling, ColumnBranch, FrameBranch, SequenceBranch, VectorBranch

_DEFAULT_TAIL_KERNEL_SIZE = 3  # for an audio encoder without a pretrained tail
_INFERENCE_BATCH_SIZE = 128  # ads


@dataclass(frozen=True)
class NetworkConfig:
    shapes: Mapping[str, list[int]]  # of one ad's features, by stream
    target_count: int
    tail_kernel_sizes: Mapping[str, int] = field(default_factory=dict)  # by audio stream
    disabled_attention: str | None = None  # "alpha" or "beta", which is replaced with a mean


class NetworkOutput(NamedTuple):
    scores: Tensor  # (batch, targets), standardized
    alpha: Tensor  # (batch, frames), of the first frames stream; NaN for an ad without frames
    beta: Tensor  # (batch, modalities)


class Network(nn.Module):
    """A modality's vector is the mean over its streams. Each frames stream has an α of its own."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        streams = sorted(config.shapes, key=lambda stream: MODALITIES.index(get_modality(stream)))
        self.modalities = list(dict.fromkeys(map(get_modality, streams)))
        self.branches = nn.ModuleDict({stream: _create_branch(stream, config) for stream in streams})
        frame_counts = {"frames": DEFAULT_FRAME_COUNT}  # the checkpoint has this α even if there are no frames
        frame_counts |= {stream: config.shapes[stream][0] for stream in streams if get_modality(stream) == "frames"}
        self.alphas = nn.ModuleDict()
        for stream, frame_count in frame_counts.items():
            self.alphas[stream] = AttentionPooling(frame_count, is_uniform=config.disabled_attention == "alpha")
        self.beta = AttentionPooling(len(self.modalities), is_uniform=config.disabled_attention == "beta")
        self.dropout = nn.Dropout(layers.DROPOUT)
        self.head = nn.Linear(WIDTH, config.target_count)
        self._frame_count = frame_counts["frames"]

    def gather_values(self, inputs: Inputs) -> dict[str, Tensor]:
        """Return each stream's (ads, ...) features. An ad that lacks a stream gets arbitrary values."""
        return {
            stream: inputs[stream].values.index_select(0, inputs[stream].row_indices.clamp(min=0))
            for stream in self.branches
            if stream in inputs
        }

    def get_presence_mask(self, inputs: Inputs) -> Tensor:
        """Return the (ads, modalities) mask."""
        absent = torch.zeros_like(next(iter(inputs.values())).presence_mask)
        masks = [inputs[modality].presence_mask if modality in inputs else absent for modality in self.modalities]
        return torch.stack(masks, dim=1)

    def forward(self, values: Mapping[str, Tensor], presence_mask: Tensor) -> NetworkOutput:
        """Every ad has `values`, so that shapes are fixed. They are used only where `presence_mask` is true."""
        batch_size = len(presence_mask)
        alpha = presence_mask.new_full((batch_size, self._frame_count), torch.nan, dtype=torch.float32)
        stream_vectors: dict[str, list[Tensor]] = {}
        for stream, features in values.items():
            vectors = self.branches[stream](features)
            if stream in self.alphas:
                vectors, frame_weights = self.alphas[stream](vectors)
                if stream == "frames":
                    alpha = torch.where(presence_mask[:, self.modalities.index(stream), None], frame_weights, alpha)
            stream_vectors.setdefault(get_modality(stream), []).append(vectors)
        zeros = presence_mask.new_zeros((batch_size, WIDTH), dtype=layers.get_compute_dtype(presence_mask))
        items = torch.stack(
            [_average_tensors(stream_vectors.get(modality, [zeros])) for modality in self.modalities], dim=1
        )
        fused, beta = self.beta(torch.where(presence_mask[..., None], items, 0), presence_mask)
        return NetworkOutput(self.head(self.dropout(fused)).float(), alpha, beta)


def run_networks(networks: list[Network], inputs: Inputs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the networks' standardized scores, concatenated by target, and their mean α and β."""
    ad_count = len(next(iter(inputs.values())))
    starts = range(0, ad_count, _INFERENCE_BATCH_SIZE)
    batches = [take_inputs(inputs, slice(start, start + _INFERENCE_BATCH_SIZE)) for start in starts]
    network_outputs = []
    with torch.no_grad():
        for network in networks:
            outputs = [network(network.gather_values(batch), network.get_presence_mask(batch)) for batch in batches]
            network_outputs.append([torch.cat(tensors).double().cpu().numpy() for tensors in zip(*outputs)])
    scores, alphas, betas = zip(*network_outputs)
    return np.hstack(scores), np.mean(alphas, axis=0), np.mean(betas, axis=0)


def _create_branch(stream: str, config: NetworkConfig) -> nn.Module:
    shape = config.shapes[stream]
    modality = get_modality(stream)
    if modality not in ENCODED_MODALITIES:
        return ColumnBranch(shape[0])
    if len(shape) == 1:
        return VectorBranch(shape[0])
    if modality == "frames":
        return FrameBranch(shape[1])
    return SequenceBranch(shape[0], config.tail_kernel_sizes.get(stream, _DEFAULT_TAIL_KERNEL_SIZE))


def _average_tensors(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.stack(tensors).mean(0)

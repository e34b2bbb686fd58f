"""SoundNet's trunk for inference, with batch norm fused and a whole batch in one pass on a GPU."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from adfeat.encoders.batching import AdaptiveBatcher, pool_extents
from adfeat.encoders.device import Runtime
from adfeat.encoders.networks.resnet import fuse_conv_batch_norm
from adfeat.encoders.networks.soundnet import HOP_LENGTH, POOL_SIZE, STRIDE, FusedConvPool, SoundNet, max_pool_rows

_GPU_BATCH_SIZE = 64  # waveforms
_GPU_LENGTH_MULTIPLE = 256 * HOP_LENGTH  # cuDNN plans again for each new input shape, so shapes are kept few


class FusedTrunk:
    """An `Encode` function from waveforms to (channels, step_count).

    Waveforms of any lengths are concatenated. The gaps between them are zeroed before each layer, where they act as
    that layer's padding, so each waveform's features equal those it would have alone.
    """

    def __init__(self, network: SoundNet, step_count: int, runtime: Runtime) -> None:
        self._step_count = step_count
        self._runtime = runtime
        state = network.state_dict()
        (first_weight, first_bias), *later_layers = (
            fuse_conv_batch_norm(state, f"trunk.{index}.conv", f"trunk.{index}.norm")
            for index in range(len(network.trunk))
        )
        target = (runtime.device, runtime.dtype)
        self._first_layer = FusedConvPool((first_weight * network.input_scale).to(*target))
        self._first_bias = first_bias.to(*target)
        self._later_layers = [
            (weight.to(*target, memory_format=torch.channels_last), bias.to(*target)) for weight, bias in later_layers
        ]
        # A CPU takes one waveform at a time: concatenation makes the rounding depend on the batch's other clips.
        self._batcher = AdaptiveBatcher(_GPU_BATCH_SIZE if runtime.on_gpu else 1)

    def __call__(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        features = self._batcher.run_batches(lambda batch: self._encode_batch(waveforms[batch]), len(waveforms))
        return list(self._runtime.download_features(features))

    def _encode_batch(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        lengths = [max(HOP_LENGTH, len(waveform)) for waveform in waveforms]
        # A gap of at least HOP_LENGTH samples covers every layer's padding.
        padded_lengths = [(length // HOP_LENGTH + 2) * HOP_LENGTH for length in lengths]
        signal = self._runtime.upload_concatenated(waveforms, padded_lengths)
        if self._runtime.on_gpu:
            signal = F.pad(signal, (0, -len(signal) % _GPU_LENGTH_MULTIPLE))
        offsets = [0, *accumulate(padded_lengths[:-1])]
        signal = self._first_layer(signal).add_(self._first_bias).relu_()  # (time, channels)
        offsets, lengths = _downsample_extents(offsets, lengths)
        for weight, bias in self._later_layers:
            for offset, length, next_offset in zip(offsets, lengths, [*offsets[1:], len(signal)]):
                signal[offset + length : next_offset].zero_()
            image = signal[None, None].permute(0, 3, 1, 2)
            signal = F.conv2d(image, weight, bias, (1, STRIDE), (0, weight.shape[-1] // 2))[0, :, 0].T
            signal = max_pool_rows(
                signal[: len(signal) // POOL_SIZE * POOL_SIZE].reshape(len(signal) // POOL_SIZE, -1)
            ).relu_()
            offsets, lengths = _downsample_extents(offsets, lengths)
        return pool_extents(signal, offsets, lengths, self._step_count)


def _downsample_extents(offsets: list[int], lengths: list[int]) -> tuple[list[int], list[int]]:
    """Return each waveform's offset and length after one convolution and its pooling."""
    return [offset // (STRIDE * POOL_SIZE) for offset in offsets], [
        (length // STRIDE + 1) // POOL_SIZE for length in lengths
    ]

"""Resizing, normalization and batching around an image network."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from adfeat.encoders.batching import AdaptiveBatcher
from adfeat.encoders.device import Runtime
from adfeat.media.clip import IMAGE_SIZE

ImageNetwork = Callable[[Tensor], Tensor]  # normalized (batch, 3, IMAGE_SIZE, IMAGE_SIZE) to (batch, width)

_CPU_BATCH_SIZE = 15
_GPU_BATCH_SIZE = 240
_MAX_PIXEL_VALUE = 255


def get_frame_batch_size(runtime: Runtime) -> int:
    return _GPU_BATCH_SIZE if runtime.on_gpu else _CPU_BATCH_SIZE


class PixelNormalizer:
    """Standardizes uint8 (batch, 3, height, width) images to float32, given each channel's statistics in [0, 1]."""

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...], runtime: Runtime) -> None:
        def repeat_for_row(values: tuple[float, ...]) -> Tensor:  # an inner loop over three values is not vectorized
            row = torch.tensor(values * IMAGE_SIZE, dtype=torch.float32, device=runtime.device)
            return _MAX_PIXEL_VALUE * row.view(IMAGE_SIZE, 3)

        self._mean = repeat_for_row(mean)
        self._std = repeat_for_row(std)

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = pixels.permute(0, 2, 3, 1).contiguous().float()
        return rows.sub_(self._mean).div_(self._std).permute(0, 3, 1, 2)


class FrameEncoder:
    """An `Encode` function for frames, which batches them across clips."""

    def __init__(self, network: ImageNetwork, normalizer: PixelNormalizer, runtime: Runtime) -> None:
        self._network = network
        self._normalizer = normalizer
        self._runtime = runtime
        self._batcher = AdaptiveBatcher(get_frame_batch_size(runtime))

    def __call__(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        order = sorted(range(len(clips)), key=lambda index: clips[index].shape[1:])
        sorted_clips = [clips[index] for index in order]
        groups = (list(group) for _, group in groupby(sorted_clips, key=lambda frames: frames.shape[1:]))
        pixels = torch.cat([_resize_frames(self._runtime.upload_concatenated(group)) for group in groups])
        features = self._batcher.run_batches(lambda batch: self._encode_batch(pixels[batch]), len(pixels))
        boundaries = np.cumsum([len(frames) for frames in sorted_clips[:-1]], dtype=int)
        sorted_features = np.split(self._runtime.download_features(features), boundaries)
        return [sorted_features[index] for index in np.argsort(order)]

    def _encode_batch(self, pixels: Tensor) -> Tensor:
        frame_count = len(pixels)
        if self._runtime.on_gpu:  # cuDNN plans again for each new batch size, so sizes are kept few
            padded_count = min(1 << (frame_count - 1).bit_length(), self._batcher.budget)
            if padded_count > frame_count:
                pixels = torch.cat([pixels, pixels[:1].expand(padded_count - frame_count, -1, -1, -1)])
        return self._network(self._normalizer(pixels).to(self._runtime.dtype))[:frame_count]


def _resize_frames(frames: Tensor) -> Tensor:
    """Convert uint8 (n, height, width, 3) to (n, 3, IMAGE_SIZE, IMAGE_SIZE)."""
    planes = frames.permute(0, 3, 1, 2)
    size = (IMAGE_SIZE, IMAGE_SIZE)
    if planes.shape[2:] == size:
        return planes
    if not planes.is_cuda:
        return F.interpolate(planes, size, mode="bilinear", antialias=True)
    return F.interpolate(planes.float(), size, mode="bilinear", antialias=True).round_().byte()

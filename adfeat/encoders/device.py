"""The device and floating-point type that a network runs with, and transfers to and from that device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

_PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> str:
        return _PRECISION_NAMES[self.dtype]

    def describe_device(self) -> str:
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if self.on_gpu else "cpu"

    def upload_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy `tensor` to the device, through pinned memory so that it overlaps the GPU's work."""
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.on_gpu else tensor

    def upload_concatenated(
        self, arrays: Sequence[np.ndarray], padded_lengths: Sequence[int] | None = None
    ) -> torch.Tensor:
        """Join `arrays` along their first axis on the device, with one host copy and one transfer.

        Each array is followed by zeros up to its entry in `padded_lengths`, if given.
        """
        padded_lengths = padded_lengths or [len(array) for array in arrays]
        dtype = getattr(torch, arrays[0].dtype.name)
        staging = torch.empty((sum(padded_lengths), *arrays[0].shape[1:]), dtype=dtype, pin_memory=self.on_gpu)
        remaining = staging.numpy()
        for array, padded_length in zip(arrays, padded_lengths):
            remaining[: len(array)] = array
            remaining[len(array) : padded_length] = 0
            remaining = remaining[padded_length:]
        return staging.to(self.device, non_blocking=True)

    def download_features(self, features: torch.Tensor) -> np.ndarray:
        """Return `features` as float16 in host memory."""
        if not self.on_gpu:
            return features.half().numpy()
        pinned_features = features.half().to("cpu", non_blocking=True)
        event = torch.cuda.Event(blocking=True)  # CUDA's default wait spins on a core that the decoders need
        event.record()
        event.synchronize()
        return pinned_features.numpy().copy()  # pageable, because features stay in memory until a shard is written

    def autocast(self) -> torch.autocast:
        """Return the mixed-precision context for training. It uses bf16, which needs no loss scaling."""
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if self.on_gpu else True
        return torch.autocast(self.device.type, torch.bfloat16, enabled=has_bf16 and self.dtype != torch.float32)

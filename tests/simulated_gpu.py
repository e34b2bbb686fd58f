"""A runtime that takes the GPU's code paths, such as its batch sizes and padding, but computes on the CPU."""

from dataclasses import dataclass

import torch

from adfeat.encoders.device import Runtime

CPU_FP32 = Runtime(torch.device("cpu"), torch.float32)


@dataclass(frozen=True)
class SimulatedGpu(Runtime):
    device: torch.device = CPU_FP32.device
    dtype: torch.dtype = CPU_FP32.dtype
    output_scale: float = 1.0  # any other value simulates a GPU that computes wrong results

    on_gpu = True
    upload_tensor = CPU_FP32.upload_tensor
    upload_concatenated = CPU_FP32.upload_concatenated

    def describe_device(self):
        return "cuda (simulated)"

    def download_features(self, features):
        return CPU_FP32.download_features(features * self.output_scale)

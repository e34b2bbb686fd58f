"""A check that an encoder computes on a GPU what it computes on the CPU in fp32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from adfeat.encoders.autodetect import summarize_error
from adfeat.encoders.spec import Encode, EncoderSpec
from adfeat.errors import DeviceError

_MAX_RELATIVE_ERROR = 0.1  # a cosine of 0.995; on a CPU, fp16 gives up to 0.002 and bf16 up to 0.016
_SAMPLE_SECONDS = 15
_SAMPLE_TEXTS = ("New!", "Try the fresh taste that the whole family loves. 新発売, 50% off today.")


def verify_encoder(spec: EncoderSpec, encode: Encode, reference_encode: Encode) -> float:
    """Return the relative error of `encode` against `reference_encode` on a synthetic input.

    Raises DeviceError if that error is too large, or if a kernel fails.
    """
    inputs = _create_sample_inputs(spec)
    row_count = spec.frame_count if spec.modality == "frames" else len(inputs)
    try:
        actual = np.array(encode(inputs), np.float32).reshape(row_count, -1)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise DeviceError(f"the {spec.modality} encoder fails on the GPU ({summarize_error(error)})") from error
    expected = np.array(reference_encode(inputs), np.float32).reshape(row_count, -1)
    relative_error = float((np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)).max())
    if not relative_error <= _MAX_RELATIVE_ERROR:  # also true for NaN
        raise DeviceError(
            f"the GPU's {spec.modality} features differ from the CPU's in fp32 "
            f"(relative error {relative_error:.2f}, limit {_MAX_RELATIVE_ERROR})"
        )
    return relative_error


def _create_sample_inputs(spec: EncoderSpec) -> Sequence[Any]:
    rng = np.random.default_rng(0)
    if spec.modality == "frames":
        blocks = rng.integers(256, size=(spec.frame_count, 6, 8, 3), dtype=np.uint8)
        return [blocks.repeat(40, axis=1).repeat(40, axis=2)]  # 320x240, so that resizing is checked too
    if spec.modality == "audio":
        times = np.arange(_SAMPLE_SECONDS * spec.sample_rate) / spec.sample_rate
        chirp = 0.2 * np.sin(2 * np.pi * 100 * times**2)
        return [(chirp + rng.normal(0, 0.03, len(times))).astype(np.float32)]
    return _SAMPLE_TEXTS

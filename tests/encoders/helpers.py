from pathlib import Path

import numpy as np
import torch

from adfeat import Choice
from adfeat.encoders.registry import get_spec
from adfeat.encoders.resolve import cache_weights, get_weights_path, resolve_fingerprints
from adfeat.store.shards import open_stores
from tests.simulated_gpu import CPU_FP32

FLOAT16_TOLERANCE = 2e-3  # encoders return float16


def load_encoder(modality, source, runtime=CPU_FP32, int8=False):
    """Return the `Encode` function that extraction selects for the option `--modality source`, without gradients."""
    fingerprints = resolve_fingerprints(Choice(**{modality: source}), [modality], int8)
    stores = open_stores(Path("cache"), fingerprints)
    cache_weights(stores)
    spec = get_spec(fingerprints[modality])
    load = spec.load_int8 if int8 else spec.load
    with torch.no_grad():
        encode = load(get_weights_path(stores[modality]), runtime)
    return torch.no_grad()(lambda inputs: encode(inputs))


def generate_frames(frame_count, height=224, width=224):
    """Return uint8 noise of shape (frame_count, height, width, 3)."""
    shape = (frame_count, height, width, 3)
    return np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)


def assert_features_close(actual, expected, rtol=FLOAT16_TOLERANCE, atol=FLOAT16_TOLERANCE):
    """Compare shapes and values. Each argument is an array or a tensor, of any float type."""
    torch.testing.assert_close(torch.as_tensor(actual).float(), torch.as_tensor(expected).float(), rtol=rtol, atol=atol)

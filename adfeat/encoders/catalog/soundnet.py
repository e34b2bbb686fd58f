"""SoundNet-5's trunk, from a file that `adfeat pretrain` wrote. Training tunes the tail that the file also holds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from adfeat.encoders.spec import Encode, EncoderSpec

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime

STEP_COUNT = 161  # the trunk's output length for 15 s
_REQUIRED_METADATA_KEYS = {"sample_rate", "input_scale", "trained_on"}


def load_encoder(path: Path, runtime: Runtime) -> Encode:
    from adfeat.encoders.networks.soundnet import load_soundnet
    from adfeat.encoders.networks.soundnet_inference import FusedTrunk

    return FusedTrunk(load_soundnet(path), STEP_COUNT, runtime)


def is_soundnet_file(path: Path) -> bool:
    return _read_metadata(path).keys() >= _REQUIRED_METADATA_KEYS


def _read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except SafetensorError:
        return {}


SPEC = EncoderSpec(
    name="soundnet",
    modality="audio",
    bundled_weights=Path(__file__).parents[1] / "weights" / "soundnet5-esc10.safetensors",
    is_single_file=True,
    weights_description="a SoundNet-5 file from adfeat pretrain",
    accepts=lambda path, _: is_soundnet_file(path),
    preprocessing_version=1,
    output_shape=(128, STEP_COUNT),
    pooling="mean_std",
    load=load_encoder,
    read_dataset_name=lambda path: _read_metadata(path)["trained_on"],
)

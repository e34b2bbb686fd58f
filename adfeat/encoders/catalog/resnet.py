"""ResNet-50, from weights in the layout of timm and torchvision: the spatial mean of the last feature map."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.model_files import select_missing
from adfeat.encoders.spec import Encode, EncoderSpec
from adfeat.errors import EncoderError

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def load_encoder(directory: Path, runtime: Runtime, int8: bool = False) -> Encode:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    from adfeat.encoders.frames import FrameEncoder, PixelNormalizer
    from adfeat.encoders.networks.resnet import build_float_resnet
    from adfeat.encoders.networks.resnet_int8 import quantize_resnet

    normalizer = PixelNormalizer(IMAGENET_MEAN, IMAGENET_STD, runtime)
    try:
        state = load_file(directory / "model.safetensors")
        network = quantize_resnet(state, normalizer, runtime) if int8 else build_float_resnet(state, runtime)
    except (FileNotFoundError, SafetensorError, KeyError) as error:
        raise EncoderError(f"{directory} has no model.safetensors with ResNet-50's weights ({error}).") from error
    return FrameEncoder(network, normalizer, runtime)


SPEC = EncoderSpec(
    name="resnet",
    modality="frames",
    weights={"resnet": "timm/resnet50.tv_in1k"},
    weights_description="ResNet-50",
    accepts=lambda _, config: config.get("architecture") == "resnet50",
    preprocessing_version=1,
    output_shape=(15, 2048),
    pooling="mean",
    load=load_encoder,
    load_int8=partial(load_encoder, int8=True),
    find_missing_files=lambda directory, _: select_missing(directory, ["model.safetensors"]),
)

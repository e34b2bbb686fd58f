"""SigLIP's vision tower: the output of its attention pooling."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.model_files import find_missing_weights
from adfeat.encoders.spec import Encode, EncoderSpec
from adfeat.errors import EncoderError
from adfeat.media.clip import IMAGE_SIZE

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime

_PIXEL_MEAN = _PIXEL_STD = (0.5, 0.5, 0.5)  # maps pixels to [-1, 1]


def load_encoder(directory: Path, runtime: Runtime) -> Encode:
    from adfeat.encoders.frames import FrameEncoder, PixelNormalizer
    from adfeat.encoders.pretrained import load_model, pack_linear_layers

    model = load_model("SiglipVisionModel", directory, runtime)
    if model.config.image_size != IMAGE_SIZE:
        raise EncoderError(f"{directory} takes images of {model.config.image_size} pixels; frames have {IMAGE_SIZE}.")
    transformer = next(module for name, module in model.named_modules() if name.endswith("encoder"))
    pack_linear_layers(transformer, runtime, "tanh" if model.config.hidden_act == "gelu_pytorch_tanh" else None)
    normalizer = PixelNormalizer(_PIXEL_MEAN, _PIXEL_STD, runtime)
    return FrameEncoder(lambda pixels: model(pixel_values=pixels).pooler_output, normalizer, runtime)


SPEC = EncoderSpec(
    name="siglip",
    modality="frames",
    weights={"siglip": "google/siglip2-base-patch16-224"},
    weights_description="SigLIP",
    accepts=lambda _, config: config.get("model_type") == "siglip",
    preprocessing_version=1,
    output_shape=(15, None),
    pooling="mean",
    load=load_encoder,
    find_missing_files=find_missing_weights,
)

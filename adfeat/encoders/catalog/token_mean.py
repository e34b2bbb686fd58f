"""The mean of the tokens' hidden states, for the caches and models that store text preprocessing version 1."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.spec import Encode, EncoderSpec
from adfeat.encoders.text.files import find_missing_transformer_files

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime


def load_encoder(directory: Path, runtime: Runtime) -> Encode:
    from adfeat.encoders.text.encoder import TruncatingTextEncoder

    return TruncatingTextEncoder(directory, runtime, "mean")


SPEC = EncoderSpec(
    name="mean",
    modality="text",
    weights_description="a sentence-transformers model with mean pooling",
    accepts=None,
    preprocessing_version=1,
    output_shape=(None,),
    pooling="none",
    load=load_encoder,
    find_missing_files=find_missing_transformer_files,
)

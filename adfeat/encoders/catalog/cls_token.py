"""The first token's hidden state, from any text encoder that transformers loads."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.spec import Encode, EncoderSpec

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime


def load_encoder(directory: Path, runtime: Runtime) -> Encode:
    from adfeat.encoders.text import TextEncoder

    return TextEncoder(directory, runtime, lambda hidden_states, _: hidden_states[:, 0].clone(), cls_only=True)


SPEC = EncoderSpec(
    name="cls",
    modality="text",
    weights={
        "bert": "google-bert/bert-base-multilingual-cased",
        "japanese": "tohoku-nlp/bert-base-japanese-whole-word-masking",
    },
    weights_description="a transformers text encoder",
    accepts=lambda _path, _config: True,
    priority=-2,
    preprocessing_version=1,
    output_shape=(None,),
    pooling="none",
    load=load_encoder,
)

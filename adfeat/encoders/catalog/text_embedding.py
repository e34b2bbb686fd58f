"""The embedding that a sentence-transformers model defines, or else a plain encoder's [CLS] token."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.model_files import FileHasher, Listing, hash_directory
from adfeat.encoders.spec import Encode, EncoderSpec
from adfeat.encoders.text import files
from adfeat.encoders.text.config import read_embedding_config
from adfeat.hashing import hash_bytes

if TYPE_CHECKING:
    from adfeat.encoders.device import Runtime

_IMAGE_AND_AUDIO_CONFIG_KEYS = {"architecture", "image_size", "num_mel_bins", "vision_config"}


def load_encoder(directory: Path, runtime: Runtime) -> Encode:
    from adfeat.encoders.text.encoder import TextEncoder

    return TextEncoder(directory, runtime)


def _find_missing_files(directory: Path, listing: Listing) -> list[str]:
    if missing_files := files.find_missing_module_configs(directory, listing):
        return missing_files
    read_embedding_config(directory)  # refuses an unsupported model before its weights are downloaded
    missing_weights = files.find_missing_module_weights(directory, listing)
    return missing_weights + files.find_missing_module_tokenizer(directory, listing)


def _hash_modules(directory: Path, file_hasher: FileHasher) -> str:
    """The prompt is included because it can depend on the directory's name or its model card."""
    module_paths = dict.fromkeys(["", *(module.path for module in files.list_modules(directory))])
    module_hashes = [hash_directory(directory / path, file_hasher) for path in module_paths]
    return hash_bytes("".join([*module_hashes, read_embedding_config(directory).prompt]).encode())


def _describe_assumption(directory: Path) -> str | None:
    hub_name = files.get_hub_name(directory)
    if hub_name in files.PLAIN_MODELS.values() or read_embedding_config(directory).declares_pooling:
        return None
    return f"{hub_name or directory} has no pooling configuration (modules.json), so its [CLS] token is used."


SPEC = EncoderSpec(
    name="embedding",
    modality="text",
    weights={**files.PLAIN_MODELS, "minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"},
    weights_description="a transformers text encoder",
    accepts=lambda _, config: _IMAGE_AND_AUDIO_CONFIG_KEYS.isdisjoint(config),
    priority=-1,
    preprocessing_version=2,
    output_shape=(None,),
    pooling="none",
    load=load_encoder,
    find_missing_files=_find_missing_files,
    hash_directory=_hash_modules,
    describe_assumption=_describe_assumption,
)

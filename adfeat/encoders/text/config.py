"""How a model defines its embedding of a text, from old and new sentence-transformers files. Imports no torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from adfeat.encoders.model_files import read_json
from adfeat.encoders.text.files import (
    MODEL_CONFIG_FILE,
    TRANSFORMER_CONFIG_PATTERN,
    Module,
    get_hub_name,
    list_modules,
)
from adfeat.errors import EncoderError

T5_MODEL_TYPES = ("t5", "mt5", "umt5")  # their embeddings come from the encoder alone

# Older files have a flag for each mode, and concatenate the modes in this order.
_POOLING_MODE_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_PLAIN_POOLING: dict[str, Any] = {"pooling_mode": "cls"}
_DEFAULT_ACTIVATION = "torch.nn.Tanh"
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")  # classes in torch.nn
_DECODER_HEADS = ("ForCausalLM", "LMHeadModel")

# Settings that would change the embedding, each with the one value that is supported besides none.
_TRANSFORMER_SETTINGS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    **dict.fromkeys(["model_args", "config_args", "tokenizer_args", "tokenizer_name_or_path"]),
    **dict.fromkeys(["model_kwargs", "config_kwargs", "processor_kwargs", "processing_kwargs"]),
}
_PROJECTION_SETTINGS = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": None,
}

# The E5 models are trained with a prefix that only their model card states. The instruct variants take none.
_E5_PROMPT = "query: "
_E5_NAME_PATTERN = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_CARD_SENTENCE = b'Each input text should start with "query: "'


@dataclass(frozen=True)
class DenseConfig:
    directory: Path
    activation: str  # a class in torch.nn


@dataclass(frozen=True)
class NormalizeConfig:
    """Scaling to unit length."""


@dataclass(frozen=True)
class EmbeddingConfig:
    transformer_directory: Path
    pooling_modes: tuple[str, ...]  # their vectors are concatenated
    declares_pooling: bool  # if not, the model is a plain encoder whose [CLS] token is used
    prompt: str
    pools_prompt: bool
    max_token_count: int | None  # None if the tokenizer and the position embeddings decide
    is_lowercased: bool
    projections: tuple[DenseConfig | NormalizeConfig, ...]  # applied in order after pooling
    output_width: int | None  # None keeps all dimensions


def read_embedding_config(directory: Path) -> EmbeddingConfig:
    """Raises EncoderError for a model whose embedding cannot be reproduced."""
    modules = list_modules(directory)
    _validate_module_order(directory, modules)
    declares_pooling = len(modules) > 1
    transformer_directory = directory / modules[0].path
    _validate_architecture(transformer_directory, declares_pooling)
    model_config = _read_settings(directory / MODEL_CONFIG_FILE, {"model_type": "SentenceTransformer"})
    transformer_config = _read_transformer_config(transformer_directory)
    pooling_config = read_json(directory / modules[1].path / "config.json") if declares_pooling else _PLAIN_POOLING
    return EmbeddingConfig(
        transformer_directory=transformer_directory,
        pooling_modes=_parse_pooling_modes(directory, pooling_config),
        declares_pooling=declares_pooling,
        prompt=_find_prompt(directory, model_config),
        pools_prompt=pooling_config.get("include_prompt", True),
        max_token_count=transformer_config.get("max_seq_length"),
        is_lowercased=bool(transformer_config.get("do_lower_case")),
        projections=tuple(_read_projection(directory, module) for module in modules[2:]),
        output_width=model_config.get("truncate_dim"),
    )


def _reject_model(path: Path, cause: str) -> NoReturn:
    raise EncoderError(f"--text: {path} {cause}, so its embedding cannot be reproduced. Choose another text encoder.")


def reject_missing_pooling(directory: Path, description: str) -> NoReturn:
    raise EncoderError(
        f"--text: {directory} is {description}, and has no pooling configuration (modules.json and 1_Pooling). "
        "Use a copy that sentence-transformers saved, or choose another text encoder."
    )


def _validate_module_order(directory: Path, modules: list[Module]) -> None:
    expected_classes = [("Transformer",), ("Pooling",), *[("Dense", "Normalize")] * len(modules)]
    for index, (module, class_names) in enumerate(zip(modules, expected_classes)):
        if module.class_name not in class_names:
            _reject_model(directory, f'has "{module.class_name}" as module {index}, not {" or ".join(class_names)}')


def _validate_architecture(directory: Path, declares_pooling: bool) -> None:
    config = read_json(directory / "config.json")
    model_type = config.get("model_type")
    if "AutoModel" in config.get("auto_map", {}):
        _reject_model(directory, "is defined by its own Python code (auto_map), which is never run")
    if config.get("is_encoder_decoder") and model_type not in T5_MODEL_TYPES:
        _reject_model(directory, f'is a "{model_type}" encoder-decoder')
    if declares_pooling:
        return
    if model_type in T5_MODEL_TYPES or any(name.endswith(_DECODER_HEADS) for name in config.get("architectures") or []):
        reject_missing_pooling(directory, f'a "{model_type}" model without a [CLS] token')
    if _is_e5(directory) or str(config.get("_name_or_path")).startswith("sentence-transformers/"):
        reject_missing_pooling(directory, "a sentence embedding model")


def _read_settings(path: Path, supported_values: Mapping[str, Any]) -> dict[str, Any]:
    settings = read_json(path)
    for key, supported_value in supported_values.items():
        if settings.get(key) and settings[key] != supported_value:
            _reject_model(path, f"sets {key} to {settings[key]!r}")
    return settings


def _read_transformer_config(directory: Path) -> dict[str, Any]:
    paths = sorted(directory.glob(TRANSFORMER_CONFIG_PATTERN))
    return _read_settings(paths[0], _TRANSFORMER_SETTINGS) if paths else {}


def _parse_pooling_modes(directory: Path, config: Mapping[str, Any]) -> tuple[str, ...]:
    modes = config.get("pooling_mode")
    if not modes:
        flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
        modes = [mode for flag, mode in _POOLING_MODE_BY_FLAG.items() if flag in flags]
        modes += [flag for flag in flags if flag not in _POOLING_MODE_BY_FLAG]
    if not isinstance(modes, list):
        modes = [modes]
    for mode in modes:
        if mode not in _POOLING_MODE_BY_FLAG.values():
            _reject_model(directory, f'has the unknown pooling mode "{mode}"')
    return tuple(modes) or ("mean",)  # the library's default


def _read_projection(directory: Path, module: Module) -> DenseConfig | NormalizeConfig:
    path = directory / module.path / "config.json"
    settings = _read_settings(path, _PROJECTION_SETTINGS)
    if module.class_name == "Normalize":
        return NormalizeConfig()
    activation = str(settings.get("activation_function", _DEFAULT_ACTIVATION))
    class_name = activation.rpartition(".")[2]
    if not activation.startswith("torch.nn.") or class_name not in _ACTIVATIONS:
        _reject_model(path, f'has the unknown activation_function "{activation}"')
    return DenseConfig(path.parent, class_name)


def _find_prompt(directory: Path, model_config: Mapping[str, Any]) -> str:
    prompt_name = model_config.get("default_prompt_name")
    if prompt_name is None:
        return _E5_PROMPT if _is_e5(directory) else ""
    prompts = model_config.get("prompts") or {}
    if prompt_name not in prompts:
        _reject_model(directory / MODEL_CONFIG_FILE, f'has no prompt for its default_prompt_name "{prompt_name}"')
    return prompts[prompt_name] or ""


def _is_e5(directory: Path) -> bool:
    """A snapshot is recognized by its name alone, because its model card is not always downloaded."""
    if hub_name := get_hub_name(directory):
        return bool(_E5_NAME_PATTERN.search(hub_name))
    original_name = Path(str(read_json(directory / "config.json").get("_name_or_path"))).name
    if _E5_NAME_PATTERN.search(directory.name) or _E5_NAME_PATTERN.search(original_name):
        return True
    card_path = directory / "README.md"
    return card_path.is_file() and _E5_CARD_SENTENCE in card_path.read_bytes()

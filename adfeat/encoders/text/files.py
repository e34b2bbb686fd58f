"""The layout of a sentence-transformers model: a sequence of modules, each with a directory. Imports no torch."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

from adfeat.encoders.model_files import (
    FindMissingFiles,
    Listing,
    find_missing_tokenizer,
    find_missing_weights,
    read_json,
    select_listed,
    select_missing,
)
from adfeat.errors import EncoderError

# The hub's models that are known to have no sentence-transformers configuration, by short name.
PLAIN_MODELS = {
    "bert": "google-bert/bert-base-multilingual-cased",
    "japanese": "tohoku-nlp/bert-base-japanese-whole-word-masking",
}
MODEL_CONFIG_FILE = "config_sentence_transformers.json"
TRANSFORMER_CONFIG_PATTERN = "sentence_*_config.json"

_MODULES_FILE = "modules.json"
_POOLING_DIRECTORY_PATTERN = "[0-9]_Pooling"
_LIBRARY_PREFIX = "sentence_transformers."
_PRETRAINING_HEADS = ("ForMaskedLM", "ForPreTraining")


class Module(NamedTuple):
    class_name: str  # qualified, unless it is one of sentence-transformers' own
    path: str  # of its directory, relative to the model's


def list_modules(directory: Path) -> list[Module]:
    """Return the modules in order. Without a modules.json, they are the transformer and any pooling directory."""
    entries = read_json(directory / _MODULES_FILE, list)
    if not entries:
        pooling_modules = [Module("Pooling", path.name) for path in sorted(directory.glob(_POOLING_DIRECTORY_PATTERN))]
        return [Module("Transformer", ""), *pooling_modules]
    try:
        return [Module(_shorten_class_name(entry["type"]), str(entry["path"])) for entry in entries]
    except (AttributeError, KeyError, TypeError) as error:
        raise EncoderError(f'{directory / _MODULES_FILE}: each module needs a "type" and a "path".') from error


def _shorten_class_name(class_name: str) -> str:
    """The library's classes have moved between its packages."""
    return class_name.rpartition(".")[2] if class_name.startswith(_LIBRARY_PREFIX) else class_name


def get_hub_name(directory: Path) -> str | None:
    """Return the name of the model if `directory` is a snapshot in the Hugging Face cache."""
    repository_directory = directory.parent.parent.name
    if directory.parent.name != "snapshots" or not repository_directory.startswith("models--"):
        return None
    return repository_directory.removeprefix("models--").replace("--", "/")


def find_missing_module_configs(directory: Path, listing: Listing) -> list[str]:
    """Return the missing files that say how the model turns its tokens into an embedding."""
    patterns = [
        _MODULES_FILE,
        MODEL_CONFIG_FILE,
        TRANSFORMER_CONFIG_PATTERN,
        f"{_POOLING_DIRECTORY_PATTERN}/config.json",
    ]
    expected_files = select_listed(listing, patterns)
    if _has_module_files(directory) or (listing is None and not _is_plain_snapshot(directory)):
        expected_files.append(_MODULES_FILE)
    for module in list_modules(directory):
        if module.class_name in ("Transformer", "Pooling", "Dense"):
            expected_files.append(_join_path(module.path, "config.json"))
    is_unlisted_model = listing is None and (directory / _MODULES_FILE).is_file()
    if is_unlisted_model and not any(directory.rglob(TRANSFORMER_CONFIG_PATTERN)):
        expected_files.append("sentence_bert_config.json")
    return select_missing(directory, dict.fromkeys(expected_files))


def _has_module_files(directory: Path) -> bool:
    """Return whether there are files whose meaning only a modules.json gives."""
    if any(directory.glob("[0-9]_Dense")):
        return True
    has_library_config = (directory / MODEL_CONFIG_FILE).is_file() or any(directory.glob(TRANSFORMER_CONFIG_PATTERN))
    return has_library_config and not any(directory.glob(_POOLING_DIRECTORY_PATTERN))


def _is_plain_snapshot(directory: Path) -> bool:
    """Return whether a snapshot without a listing shows that the hub has no modules.json for it.

    transformers never downloads that file, and records the files that it did not find in `.no_exist`. Embedding models
    are saved without a pretraining head, except for some that the sentence-transformers project itself trained.
    """
    hub_name = get_hub_name(directory) or ""
    absent_directory = directory.parent.parent / ".no_exist" / directory.name
    if hub_name in PLAIN_MODELS.values() or (absent_directory / _MODULES_FILE).exists():
        return True
    if "sentence" in hub_name or absent_directory.exists() or any(directory.glob(_POOLING_DIRECTORY_PATTERN)):
        return False
    architectures = read_json(directory / "config.json").get("architectures") or []
    return any(name.endswith(_PRETRAINING_HEADS) for name in architectures)


def find_missing_module_weights(directory: Path, listing: Listing) -> list[str]:
    modules = [module for module in list_modules(directory) if module.class_name in ("Transformer", "Dense")]
    return [file for module in modules for file in _search_module(directory, listing, module, find_missing_weights)]


def find_missing_module_tokenizer(directory: Path, listing: Listing) -> list[str]:
    return _search_module(directory, listing, list_modules(directory)[0], find_missing_tokenizer)


def find_missing_transformer_files(directory: Path, listing: Listing) -> list[str]:
    """Return the missing weights and tokenizer files of a model that is used without its modules."""
    return find_missing_weights(directory, listing) + find_missing_tokenizer(directory, listing)


def _search_module(directory: Path, listing: Listing, module: Module, find_missing: FindMissingFiles) -> list[str]:
    """Apply `find_missing` to the directory of `module`. The returned paths are relative to `directory`."""
    if listing is not None:
        paths = map(PurePosixPath, listing)
        listing = [path.name for path in paths if path.parent == PurePosixPath(module.path)]
    return [_join_path(module.path, filename) for filename in find_missing(directory / module.path, listing)]


def _join_path(module_path: str, filename: str) -> str:
    return str(PurePosixPath(module_path, filename))

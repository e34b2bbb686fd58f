"""The files of a model directory: which ones are missing, and their hash. Imports no torch."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from adfeat.errors import EncoderError, format_list
from adfeat.hashing import hash_bytes

FileHasher = Callable[[Path], str]
Listing = Collection[str] | None
"""The relative path of every file in a model's repository, downloaded or not. None if they are unknown."""

FindMissingFiles = Callable[[Path, Listing], list[str]]
"""Returns the relative paths that one use of a model needs and its directory lacks."""

CONFIG_PATTERNS = ("*.json", "vocab.txt", "merges.txt", "*.model")
# Stored fingerprints of local directories depend on these patterns and their order.
HASHED_PATTERNS = (*CONFIG_PATTERNS, "model.safetensors", "model-*.safetensors", "pytorch_model.bin")

_INDEX_SUFFIX = ".index.json"
# In the order in which transformers prefers them. An index names the shards.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_VOCABULARY_PATTERNS = ("vocab.*", "merges.txt", "*.model")  # the alternative to tokenizer.json
_VOCABULARY_FREE_TOKENIZERS = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


def read_json(path: Path, expected_type: type = dict) -> Any:
    """Return the parsed file, or an empty `expected_type` if there is no such file."""
    if not path.is_file():
        return expected_type()
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise EncoderError(f"{path} cannot be read as JSON ({error}). Download or copy it again.") from error
    if not isinstance(content, expected_type):
        raise EncoderError(f"{path} does not hold a JSON {expected_type.__name__}. Download or copy it again.")
    return content


def select_missing(directory: Path, filenames: Iterable[str]) -> list[str]:
    return [filename for filename in filenames if not (directory / filename).is_file()]


def select_listed(listing: Listing, patterns: Sequence[str]) -> list[str]:
    return [filename for filename in listing or () if any(fnmatch(filename, pattern) for pattern in patterns)]


def find_missing_weights(directory: Path, listing: Listing) -> list[str]:
    """Return nothing if the weights that transformers would load are complete, or else the preferred format's files."""
    present_files = [filename for filename in _WEIGHT_FILES if (directory / filename).is_file()]
    if present_files and not _find_missing_shards(directory, present_files[0]):
        return []
    available_files = [filename for filename in _WEIGHT_FILES if filename in (*present_files, *(listing or ()))]
    preferred_file = (available_files or _WEIGHT_FILES)[0]
    return select_missing(directory, [preferred_file]) or _find_missing_shards(directory, preferred_file)


def _find_missing_shards(directory: Path, filename: str) -> list[str]:
    if not filename.endswith(_INDEX_SUFFIX):
        return []
    shard_by_weight = read_json(directory / filename).get("weight_map", {})
    return select_missing(directory, sorted(set(shard_by_weight.values())))


def find_missing_tokenizer(directory: Path, listing: Listing) -> list[str]:
    """Without its tokenizer_config.json, a tokenizer loads with other settings, such as the wrong case."""
    expected_files = ["tokenizer_config.json"] if listing is None else select_listed(listing, _TOKENIZER_FILES)
    if not (directory / "tokenizer.json").is_file() and "tokenizer.json" not in expected_files:
        expected_files += _list_vocabulary_files(directory, listing)
    return select_missing(directory, expected_files)


def _list_vocabulary_files(directory: Path, listing: Listing) -> list[str]:
    """Return the files that a tokenizer without a tokenizer.json is built from."""
    filenames = select_listed(list_files(directory) if listing is None else listing, _VOCABULARY_PATTERNS)
    filenames = [filename for filename in filenames if "/" not in filename]
    if filenames in (["vocab.json"], ["merges.txt"]):
        return ["vocab.json", "merges.txt"]
    if (
        filenames
        or read_json(directory / "tokenizer_config.json").get("tokenizer_class") in _VOCABULARY_FREE_TOKENIZERS
    ):
        return filenames
    return ["tokenizer.json"]


def list_files(directory: Path) -> list[str]:
    """Return the relative paths of the files in `directory` and its immediate subdirectories."""
    paths = [*directory.glob("*"), *directory.glob("*/*")]
    return sorted(path.relative_to(directory).as_posix() for path in paths if path.is_file())


def require_complete_directory(directory: Path, find_missing_files: FindMissingFiles) -> None:
    """Raise EncoderError if a local model directory lacks a file."""
    if missing_files := find_missing_files(directory, list_files(directory)):
        raise EncoderError(
            f"the model in {directory} is incomplete: it lacks {format_list(missing_files)}. "
            "Copy the whole model there, with its subdirectories."
        )


def hash_directory(directory: Path, file_hasher: FileHasher, patterns: Sequence[str] = HASHED_PATTERNS) -> str:
    file_hashes = [file_hasher(path) for pattern in patterns for path in sorted(directory.glob(pattern))]
    return hash_bytes("".join(file_hashes).encode())

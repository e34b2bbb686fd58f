"""Downloading models from the Hugging Face hub, and completing partly downloaded snapshots."""

from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from textwrap import shorten

from adfeat.encoders.model_files import (
    CONFIG_PATTERNS,
    FindMissingFiles,
    Listing,
    find_missing_tokenizer,
    read_json,
    require_complete_directory,
    select_listed,
    select_missing,
)
from adfeat.encoders.text.files import find_missing_module_configs, find_missing_module_weights
from adfeat.errors import EncoderError, format_list

_MAX_HUB_TIMEOUT_SECONDS = 86_400  # the hub's HTTP client overflows epoll with a timeout above 24 days
_MAX_CAUSE_LENGTH = 300
_OFFLINE_REMEDY = (
    "without a network, run adfeat download elsewhere and copy the Hugging Face cache, or name a directory"
)


class _DownloadError(Exception):
    """The hub did not deliver a file. The message is the cause."""


def find_missing_model_files(directory: Path, listing: Listing) -> list[str]:
    """Return the missing files that any use of the model may need."""
    missing_files = select_missing(directory, select_listed(listing, CONFIG_PATTERNS))
    if listing is None and "vocab_size" in (config := read_json(directory / "config.json")):
        missing_files += find_missing_tokenizer(directory, listing)
        if not config.get("is_encoder_decoder"):
            missing_files += find_missing_module_configs(directory, listing)
    return missing_files or find_missing_module_weights(directory, listing)


def download_snapshot(
    name: str, revision: str | None = None, find_missing_files: FindMissingFiles = find_missing_model_files
) -> Path:
    """Return a directory of the model `name` in which `find_missing_files` finds nothing missing.

    `name` is an absolute path or a hub name. A cached snapshot that lacks nothing is returned without a request.
    """
    if Path(name).is_absolute():
        if not Path(name).is_dir():
            raise EncoderError(f"{name}: no such directory of weights.")
        require_complete_directory(Path(name), find_missing_files)
        return Path(name)
    state = "is not on this machine and cannot be downloaded"
    try:
        if directory := _find_cached_snapshot(name, revision):
            missing_files = find_missing_files(directory, _read_cached_listing(name, directory))
            if not missing_files:
                return directory
            state = f"lacks {format_list(missing_files)} in {directory}, and cannot be completed"
        return _complete_snapshot(name, revision, find_missing_files)
    except _DownloadError as error:
        raise EncoderError(f'"{name}" {state} ({error}). Check the name; {_OFFLINE_REMEDY}.') from error


def _find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with _use_hub_client():
        config_path = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config_path).parent if isinstance(config_path, str) else None


def _read_cached_listing(name: str, directory: Path) -> Listing:
    """The hub's client stores the listing when it downloads a snapshot, but not when it downloads single files."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return [file.path for file in get_cached_repo_tree(name, revision=directory.name)]
    except CachedRepoTreeNotFoundError:
        return None


def _complete_snapshot(name: str, revision: str | None, find_missing_files: FindMissingFiles) -> Path:
    """Download the configuration, then whatever it shows to be missing, such as the shards that an index names."""
    from huggingface_hub import hf_hub_download, snapshot_download

    with _use_hub_client():
        # The commit is taken from a file, because a mirror's index can name a newer commit than the one it serves.
        directory = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    patterns = list(CONFIG_PATTERNS)
    requested_files: set[str] = set()
    while patterns:
        with _use_hub_client():
            snapshot_download(name, revision=directory.name, allow_patterns=patterns)
        listing = _read_cached_listing(name, directory)
        if listing is None:  # the client returns a cached snapshot if it cannot connect
            raise _DownloadError("the hub cannot be reached")
        missing_files = find_missing_files(directory, listing)
        if unavailable_files := [file for file in missing_files if file not in listing or file in requested_files]:
            raise _DownloadError(_describe_unavailable_files(unavailable_files))
        requested_files.update(missing_files)
        patterns = list(map(escape, missing_files))
    return directory


def _describe_unavailable_files(filenames: list[str]) -> str:
    if filenames == ["model.safetensors"]:
        return "it has no weights that torch reads"
    return f"the hub has no {format_list(filenames)} for it"


@contextmanager
def _use_hub_client() -> Iterator[None]:
    """Disable the client's telemetry, limit its timeout, and convert its errors to _DownloadError."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DISABLE_TELEMETRY = True  # the client reads the variable only when it is imported
    try:
        yield
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise _DownloadError(shorten(cause, _MAX_CAUSE_LENGTH)) from error

"""From the sources that users name to fingerprints, stream names and weights on disk. Imports no torch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from adfeat.encoders.choice import OPTION_BY_MODALITY, Choice, resolve_sources
from adfeat.encoders.hub import download_snapshot
from adfeat.encoders.model_files import FileHasher, Listing, find_missing_weights, read_json, require_complete_directory
from adfeat.encoders.registry import get_short_names, get_source_path, get_spec, list_specs
from adfeat.encoders.spec import EncoderSpec, ModelConfig
from adfeat.errors import EncoderError
from adfeat.files import write_file
from adfeat.hashing import hash_file
from adfeat.modalities import CLIP_MODALITIES
from adfeat.store.fingerprint import EncoderSet, Fingerprint, select_modality
from adfeat.store.shards import ShardStore, Stores


def resolve_fingerprints(
    choice: Choice,
    modalities: Collection[str],
    int8: bool = False,
    cached_sets: Sequence[EncoderSet] = (),
    file_hasher: FileHasher = hash_file,
) -> dict[str, Fingerprint]:
    """Return the fingerprint of each stream of `modalities`.

    A hub name in `cached_sets` keeps its revision there, so a rerun makes no request and never mixes weights.
    The preprocessing version is always the current one.
    """
    encoders: dict[str, Fingerprint] = {}
    for modality, sources in resolve_sources(choice).items():
        if modality not in modalities:
            continue
        cached = [value for encoder_set in cached_sets for value in select_modality(encoder_set, modality).values()]
        fingerprints = [_resolve_fingerprint(modality, source, cached, file_hasher) for source in sources]
        if modality in CLIP_MODALITIES:
            fingerprints = [replace(fingerprint, isolates_programme=True) for fingerprint in fingerprints]
        if int8 and modality == "frames":
            fingerprints = _enable_int8(fingerprints)
        encoders |= name_streams(modality, fingerprints)
    return encoders


def name_streams(modality: str, fingerprints: Iterable[Fingerprint]) -> dict[str, Fingerprint]:
    """Name the first stream `modality`, and each other one after its short name or else its encoder.

    Identical weights from a second source are omitted.
    """
    short_names = {source: name for name, source in get_short_names().items()}
    streams: dict[str, Fingerprint] = {}
    for fingerprint in fingerprints:
        if any(fingerprint.digest == other.digest for other in streams.values()):
            continue
        stream = f"{modality}_{short_names.get(fingerprint.source, fingerprint.kind)}" if streams else modality
        if stream in streams:
            stream += f"_{len(streams) + 1}"
        streams[stream] = fingerprint
    return streams


def get_weights_path(store: ShardStore) -> Path:
    """Return the exact weights that the fingerprint of `store` was computed from."""
    fingerprint = store.fingerprint
    spec = get_spec(fingerprint)
    if spec.is_single_file:
        return store.weights_path
    path = get_source_path(fingerprint.source)
    if path is None:
        return download_snapshot(
            fingerprint.source, fingerprint.revision, spec.find_missing_files or find_missing_weights
        )
    if not path.exists() or spec.hash_directory(path, hash_file) != fingerprint.revision:
        remedy = "Put it back, or extract and train again."
        raise EncoderError(f"the encoder that was in {path} has gone or changed. {remedy}")
    return path


def cache_weights(stores: Stores, embedded_weights: Mapping[str, bytes] | None = None) -> None:
    """Copy single-file weights into each store that lacks them, from a model's `embedded_weights` or the source.

    Training and scoring then do not depend on the original file.
    """
    for stream, store in stores.items():
        if not get_spec(store.fingerprint).is_single_file or store.weights_path.exists():
            continue
        path = get_source_path(store.fingerprint.source)
        if embedded_weights and stream in embedded_weights:
            write_file(store.weights_path, embedded_weights[stream])
        elif path and path.is_file():
            write_file(store.weights_path, path.read_bytes())
        else:
            raise EncoderError(f"--{OPTION_BY_MODALITY[store.modality]}: {store.fingerprint.source}: no such file.")


def _resolve_fingerprint(
    modality: str, source: str, cached: Sequence[Fingerprint], file_hasher: FileHasher
) -> Fingerprint:
    path = get_source_path(source)
    if path and path.exists():
        return _fingerprint_local_weights(modality, source, path, file_hasher)
    revision = None
    if previous := next((fingerprint for fingerprint in cached if fingerprint.source == source), None):
        revision = previous.revision
        versions = {spec.name: spec.preprocessing_version for spec in _list_current_specs()}
        if previous.kind in versions:
            return Fingerprint(previous.kind, source, revision, versions[previous.kind])
        if path:  # the weights have gone, but their features are still valid
            return previous
    directory = download_snapshot(source, revision, partial(_find_missing_files, modality))
    spec = _detect_spec(modality, directory)
    return Fingerprint(spec.name, source, directory.name, spec.preprocessing_version)


def _fingerprint_local_weights(modality: str, source: str, path: Path, file_hasher: FileHasher) -> Fingerprint:
    spec = _detect_spec(modality, path)
    if spec.find_missing_files:
        require_complete_directory(path, spec.find_missing_files)
    revision = file_hasher(path) if spec.is_single_file else spec.hash_directory(path, file_hasher)
    return Fingerprint(spec.name, source, revision, spec.preprocessing_version)


def _find_missing_files(modality: str, directory: Path, listing: Listing) -> list[str]:
    find_missing_files = _detect_spec(modality, directory).find_missing_files or find_missing_weights
    return find_missing_files(directory, listing)


def _list_current_specs() -> list[EncoderSpec]:
    return [spec for spec in list_specs() if spec.accepts]


def _enable_int8(fingerprints: list[Fingerprint]) -> list[Fingerprint]:
    """Mark the encoders that support int8. The others run in floating point."""
    fingerprints = [replace(value, int8=get_spec(value).load_int8 is not None) for value in fingerprints]
    if not any(fingerprint.int8 for fingerprint in fingerprints):
        supported = " and ".join(spec.weights_description for spec in list_specs() if spec.load_int8)
        raise EncoderError(f"--precision int8 is for {supported} alone. Use --precision auto with this frame encoder.")
    return fingerprints


def _detect_spec(modality: str, path: Path) -> EncoderSpec:
    option = OPTION_BY_MODALITY[modality]
    specs = [
        spec for spec in _list_current_specs() if spec.modality == option and spec.is_single_file == path.is_file()
    ]
    config = {} if specs and path.is_file() else _read_config(option, path)
    for spec in specs:
        if spec.accepts and spec.accepts(path, config):
            return spec
    expected = " or ".join(spec.weights_description for spec in specs)
    if path.is_file():
        raise EncoderError(f"--{option}: {path} is not {expected}.")
    architecture = config.get("model_type") or config.get("architecture")
    raise EncoderError(f'--{option}: {path} holds a "{architecture}" model, not {expected}.')


def _read_config(option: str, directory: Path) -> ModelConfig:
    if not (directory / "config.json").is_file():
        raise EncoderError(f"--{option}: {directory} is not a model directory: it has no config.json.")
    return read_json(directory / "config.json")

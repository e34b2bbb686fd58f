"""The identity of an encoder's features, and its stored form. Features of different fingerprints are never mixed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from adfeat.hashing import hash_bytes
from adfeat.modalities import get_modality
from adfeat.schema import Document, Schema, define_mapping

_DIGEST_LENGTH = 16  # hex digits
_SCHEMA_VERSION = 1  # part of every digest, so it is independent of the cache's format version
_PROGRAMME_VERSION = 1  # the key is omitted for whole files, so that the digests of format 1 stay the same

# Format 1 stored these strings for preprocessing version 1 of its six encoders. They are opaque identifiers that are
# hashed into the names of shard directories: never edit or extend them. Every other version is stored as its number.
_FORMAT_1_IDENTIFIERS = {
    "resnet": "15 frames, whole, 224x224 antialiased; ImageNet mean and deviation; mean over space",
    "siglip": "15 frames, whole, 224x224 antialiased; -1 to 1; attention pool",
    "soundnet": "mono 44.1 kHz; trunk, pooled to 161 steps",
    "whisper": "mono 16 kHz; encoder, pooled to 30 steps",
    "cls": "512 tokens; first token",
    "mean": "512 tokens; mean of tokens",
}


@dataclass(frozen=True)
class Fingerprint:
    kind: str  # the name in the encoder's specification
    source: str  # a hub name, an absolute path, or `kind` for weights that are bundled with the package
    revision: str  # the hub's commit, or a hash of the files
    preprocessing_version: int
    int8: bool = False
    isolates_programme: bool = False  # whether clips are trimmed, cropped and normalized first; format 1's were not

    @cached_property
    def digest(self) -> str:
        """The name of the shard directory. It excludes `source`, so that weights can be moved."""
        document = _dump_fingerprint(self) | {"source": None}
        return hash_bytes(json.dumps(document, sort_keys=True).encode())[:_DIGEST_LENGTH]

    def __str__(self) -> str:
        return f"{self.source} (int8)" if self.int8 else self.source


EncoderSet = Mapping[str, Fingerprint]  # by stream


def select_modality(encoders: EncoderSet, modality: str) -> dict[str, Fingerprint]:
    return {stream: fingerprint for stream, fingerprint in encoders.items() if get_modality(stream) == modality}


def format_encoders(encoders: EncoderSet) -> str:
    return ", ".join(f"{stream}: {fingerprint}" for stream, fingerprint in encoders.items()) or "none"


def _dump_fingerprint(fingerprint: Fingerprint) -> Document:
    version = fingerprint.preprocessing_version
    document = {
        "kind": fingerprint.kind,
        "source": fingerprint.source,
        "revision": fingerprint.revision,
        "preprocessing": _FORMAT_1_IDENTIFIERS.get(fingerprint.kind, version) if version == 1 else version,
        "int8": fingerprint.int8,
        "format_version": _SCHEMA_VERSION,
    }
    return document | {"programme": _PROGRAMME_VERSION} if fingerprint.isolates_programme else document


def _load_fingerprint(stored: Document) -> Fingerprint:
    is_format_1_identifier = stored["preprocessing"] == _FORMAT_1_IDENTIFIERS.get(stored["kind"])
    return Fingerprint(
        kind=stored["kind"],
        source=stored["source"],
        revision=stored["revision"],
        preprocessing_version=1 if is_format_1_identifier else int(stored["preprocessing"]),
        int8=stored["int8"],
        isolates_programme="programme" in stored,
    )


FINGERPRINT_SCHEMA = Schema(_dump_fingerprint, _load_fingerprint)
ENCODER_SET_SCHEMA = define_mapping(FINGERPRINT_SCHEMA)

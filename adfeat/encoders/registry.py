"""Discovery of the encoders in `adfeat.encoders.catalog`."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from adfeat.encoders import catalog
from adfeat.encoders.spec import EncoderSpec
from adfeat.errors import EncoderError
from adfeat.store.fingerprint import Fingerprint


@cache
def list_specs() -> list[EncoderSpec]:
    """Return the `SPEC` of every module in the catalog, highest priority first."""
    modules = pkgutil.iter_modules(catalog.__path__, f"{catalog.__name__}.")
    return sorted((import_module(module.name).SPEC for module in modules), key=lambda spec: -spec.priority)


def get_spec(fingerprint: Fingerprint) -> EncoderSpec:
    for spec in list_specs():
        if (spec.name, spec.preprocessing_version) == (fingerprint.kind, fingerprint.preprocessing_version):
            return spec
    raise EncoderError(f"the features of {fingerprint} were made by another version of adeffect. Upgrade it.")


def get_short_names(modality: str | None = None) -> dict[str, str]:
    """Return the source that each short name stands for, for the encoders of `modality` or for all."""
    short_names: dict[str, str] = {}
    for spec in list_specs():
        if modality in (None, spec.modality):
            short_names |= spec.weights
            if spec.bundled_weights:
                short_names[spec.name] = spec.name
    return short_names


def get_source_path(source: str) -> Path | None:
    """Return the local path of bundled or local weights, or None for a hub name."""
    for spec in list_specs():
        if spec.bundled_weights and source == spec.name:
            return spec.bundled_weights
    return Path(source) if Path(source).is_absolute() else None

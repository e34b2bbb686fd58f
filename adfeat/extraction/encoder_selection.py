"""The encoders of an extraction: those that an option names, and otherwise those that the cache already uses."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from adfeat.encoders.choice import OPTION_BY_MODALITY, Choice, resolve_sources
from adfeat.encoders.registry import get_spec
from adfeat.encoders.resolve import name_streams, resolve_fingerprints
from adfeat.errors import EncoderError
from adfeat.extraction.hardware import Hardware
from adfeat.modalities import CLIP_MODALITIES
from adfeat.store.file_hashes import get_cached_file_hash
from adfeat.store.fingerprint import Fingerprint, select_modality
from adfeat.store.index import Index
from adfeat.store.shards import ShardStore


def select_encoders(
    index: Index, choice: Choice, modalities: Collection[str], hardware: Hardware, has_absent_clips: bool = False
) -> tuple[dict[str, Fingerprint], Hardware]:
    """Return the fingerprint of each stream of `modalities`, and `hardware` with the precision that they need.

    What `choice` names is recorded in `index`, also for the modalities that only a later table will have.
    A cache of whole files changes to programmes if `choice` names the frames and the audio, and all clips are present.
    """
    named_sources = resolve_sources(choice, default_preset=None)
    index.chosen_sources = {**index.chosen_sources, **named_sources}
    can_upgrade = named_sources.keys() >= set(CLIP_MODALITIES) and not has_absent_clips
    isolates_programme = can_upgrade or not uses_whole_files(index)
    encoders: dict[str, Fingerprint] = {}
    for modality in modalities:
        current = _get_current_encoders(index, modality)
        current_sources = [fingerprint.source for fingerprint in current]
        sources = index.chosen_sources.get(modality) or current_sources or resolve_sources(Choice())[modality]
        is_kept = modality not in named_sources and sources == current_sources
        if is_kept and _has_weights(index, modality, current):
            fingerprints = current
        else:
            fingerprints = _resolve_modality(index, modality, sources, int8=False)
        if modality == "frames":
            hardware = _resolve_precision(hardware, current, fingerprints, index)
            if _has_int8(fingerprints) != (hardware.precision == "int8"):
                fingerprints = _resolve_modality(index, modality, sources, int8=hardware.precision == "int8")
        if modality in CLIP_MODALITIES:
            fingerprints = [replace(value, isolates_programme=isolates_programme) for value in fingerprints]
        encoders |= name_streams(modality, fingerprints)
    return encoders, hardware


def uses_whole_files(index: Index) -> bool:
    """Return whether the cache's clips are encoded as in format 1, with leader, bars and their own loudness."""
    encoders = (value for modality in CLIP_MODALITIES for value in _get_current_encoders(index, modality))
    return any(not fingerprint.isolates_programme for fingerprint in encoders)


def _get_current_encoders(index: Index, modality: str) -> list[Fingerprint]:
    """An interrupted extraction's encoders take precedence. The text and the narration share theirs."""
    related = [other for other, option in OPTION_BY_MODALITY.items() if option == OPTION_BY_MODALITY[modality]]
    for encoders in (index.pending_encoders or {}, index.get_active_encoders()):
        for candidate in (modality, *related):
            if streams := select_modality(encoders, candidate):
                return list(streams.values())
    return []


def _has_weights(index: Index, modality: str, fingerprints: list[Fingerprint]) -> bool:
    """Return False if the cache has lost its copy of single-file weights, whose source may have changed since."""
    return all(
        ShardStore(index.cache_directory, modality, fingerprint).weights_path.exists()
        for fingerprint in fingerprints
        if get_spec(fingerprint).is_single_file
    )


def _resolve_modality(index: Index, modality: str, sources: list[str], int8: bool) -> list[Fingerprint]:
    choice = Choice(frames=sources, audio=sources, text=sources)  # only `modality` is resolved
    file_hasher = partial(get_cached_file_hash, index)
    return list(resolve_fingerprints(choice, [modality], int8, index.encoder_sets, file_hasher).values())


def _resolve_precision(
    hardware: Hardware, current: list[Fingerprint], selected: list[Fingerprint], index: Index
) -> Hardware:
    """The precision "auto" stays int8 in a cache of int8 features, if a `selected` encoder supports that."""
    supports_int8 = any(get_spec(fingerprint).load_int8 for fingerprint in selected)
    if hardware.precision != "auto" or not _has_int8(current) or not supports_int8:
        return hardware
    if hardware.device == "cuda":
        raise EncoderError(
            f"{index.cache_directory} has int8 features, which are computed on a CPU. "
            "Use --device cpu, or replace them with --precision bf16 or fp32."
        )
    return replace(hardware, precision="int8")


def _has_int8(fingerprints: list[Fingerprint]) -> bool:
    return any(fingerprint.int8 for fingerprint in fingerprints)

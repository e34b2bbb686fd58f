"""Selecting the cached encoder set that has features for a whole table."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path

import numpy as np

from adfeat.encoders.choice import Choice, format_cli_arguments, resolve_sources
from adfeat.encoders.resolve import name_streams
from adfeat.errors import CacheError, format_count, format_list
from adfeat.extraction.contents import HashedTable
from adfeat.store.fingerprint import EncoderSet, Fingerprint, format_encoders, select_modality
from adfeat.store.index import AdRecord, Index
from adfeat.store.shards import Stores, open_stores
from adfeat.store.table_identity import find_archive_tables
from adfeat.table.ads import AdsTable

_MAX_FAILED_FRACTION = 0.5  # above it, as after an extraction with the clips offline, an earlier set is preferred

Sources = Mapping[str, list[str]]  # by modality


@dataclass(frozen=True)
class CacheCoverage:
    stores: Stores
    failed_mask: np.ndarray  # ads whose current content extraction could not read
    stale_mask: np.ndarray  # ads whose current content has not been extracted


def select_encoder_set(contents: HashedTable, cache_directory: Path, index: Index, choice: Choice) -> CacheCoverage:
    """Return the most recent encoder set that matches `choice` and has no stale ad. Raises CacheError if none does."""
    modalities = contents.list_modalities()
    named_sources = resolve_sources(choice, default_preset=None)
    requested = {modality: sources for modality, sources in named_sources.items() if modality in modalities}
    matches = (_match_encoders(encoders, modalities, requested) for encoders in index.encoder_sets)
    candidates = [encoders for encoders in matches if encoders is not None]
    if requested and not candidates:
        requested_names = format_list(dict.fromkeys(chain(*requested.values())))
        cached_names = "; ".join(map(format_encoders, index.encoder_sets)) or "none"
        remedy = _format_remedy(contents.table, cache_directory, format_cli_arguments(requested))
        raise CacheError(f"{cache_directory} has no features from {requested_names} (it has {cached_names}). {remedy}")
    failed_ads = _list_failed_ads(index)
    coverages = []
    for encoders in candidates or [{}]:
        coverage = _compute_coverage(contents, modalities, failed_ads, open_stores(cache_directory, encoders))
        if not coverage.stale_mask.any() and coverage.failed_mask.mean() <= _MAX_FAILED_FRACTION:
            return coverage
        coverages.append(coverage)
    best_coverage = min(coverages, key=lambda coverage: (coverage.stale_mask.sum(), coverage.failed_mask.sum()))
    if best_coverage.stale_mask.any():
        raise CacheError(_describe_stale_ads(contents, cache_directory, index, best_coverage))
    return best_coverage


def _list_failed_ads(index: Index) -> set[tuple[str, ...]]:
    return {_get_failure_key(table.ads[ad_id]) for table in index.tables for ad_id in table.failures}


def _get_failure_key(record: AdRecord) -> tuple[str, ...]:
    return record.id, record.video, *record.content_hashes


def _match_encoders(encoders: EncoderSet, modalities: list[str], requested: Sources) -> EncoderSet | None:
    """Reduce `encoders` to `modalities`, and to the `requested` sources. Return None if it lacks one of those."""
    matched: dict[str, Fingerprint] = {}
    for modality in modalities:
        streams = select_modality(encoders, modality)
        if modality in requested:
            by_source = {fingerprint.source: fingerprint for fingerprint in streams.values()}
            if not by_source.keys() >= set(requested[modality]):
                return None
            streams = name_streams(modality, [by_source[source] for source in requested[modality]])
        matched |= streams
    return matched


def _compute_coverage(
    contents: HashedTable, modalities: list[str], failed_ads: set[tuple[str, ...]], stores: Stores
) -> CacheCoverage:
    stored_keys = [(store.modality, store.get_locations()) for store in stores.values()]
    stored_keys += [(modality, {}) for modality in modalities if modality not in stores]
    failed_mask = np.zeros(len(contents.records), bool)
    stale_mask = np.zeros(len(contents.records), bool)
    for row_index, record in enumerate(contents.records):
        lacks_features = any((key := record.get_key(modality)) and key not in keys for modality, keys in stored_keys)
        if lacks_features or (record.video and not record.clip_hash):
            has_failed = _get_failure_key(record) in failed_ads
            failed_mask[row_index] = has_failed
            stale_mask[row_index] = not has_failed
    return CacheCoverage(stores, failed_mask, stale_mask)


def _describe_stale_ads(contents: HashedTable, cache_directory: Path, index: Index, coverage: CacheCoverage) -> str:
    extracted_ids = {ad_id for table in find_archive_tables(contents.table_record, index) for ad_id in table.ads}
    ids_by_cause: dict[str, list[str]] = {}
    for record in compress(contents.records, coverage.stale_mask):
        if record.video and not record.clip_hash:
            cause = "whose clip cannot be read and is not cached for this table"
        else:
            cause = "changed since extraction, or not yet finished" if record.id in extracted_ids else "never extracted"
        ids_by_cause.setdefault(cause, []).append(record.id)
    summary = "; ".join(
        f"{format_count(len(ids), 'ad')} {cause} ({format_list(ids)})" for cause, ids in ids_by_cause.items()
    )
    remedy = _format_remedy(contents.table, cache_directory, _list_encoder_arguments(coverage.stores, index))
    return f"{contents.table.name} has {summary}. {remedy}"


def _list_encoder_arguments(stores: Stores, index: Index) -> list[str]:
    """Return the arguments that make `adfeat extract` fill `stores` instead of those that the cache is using."""
    current_encoders = index.get_active_encoders() | dict(index.pending_encoders or {})
    sources: dict[str, list[str]] = {}
    for store in stores.values():
        sources.setdefault(store.modality, []).append(store.fingerprint.source)
    encoders = {stream: store.fingerprint for stream, store in stores.items()}
    if all(select_modality(encoders, modality) == select_modality(current_encoders, modality) for modality in sources):
        return []
    if any(fingerprint.int8 for fingerprint in encoders.values()):
        return format_cli_arguments(sources, "int8")
    was_int8 = any(fingerprint.int8 for fingerprint in current_encoders.values())
    return format_cli_arguments(sources, "fp32" if was_int8 else None)


def _format_remedy(table: AdsTable, cache_directory: Path, arguments: list[str]) -> str:
    if table.path is None:
        options = f", with the equivalent of {shlex.join(arguments)}" if arguments else ""
        return f"Pass it to adfeat.extract with cache={str(cache_directory)!r}{options}."
    return f"Run: {shlex.join(['adfeat', 'extract', str(table.path), '--cache', str(cache_directory), *arguments])}"

"""A cache's index: the content hashes of each extracted table's ads, and the encoders in use."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Literal, NamedTuple

from adfeat.hashing import hash_bytes
from adfeat.modalities import ENCODED_MODALITIES
from adfeat.store.fingerprint import EncoderSet, Fingerprint, select_modality
from adfeat.table.options import ReadOptions

Origin = Literal["extraction", "format 1", "recovery"]

MIN_REPLACEMENT_ADS = 3  # fewer changed ads at the same paths are edits, not another archive


class AdRecord(NamedTuple):
    """One ad's content. A field is "" where the ad has none."""

    id: str
    video: str  # as the table names it
    path: str  # absolute
    clip_hash: str
    text_hash: str
    narration_hash: str
    span: str = ""  # the table's start and end in seconds, as "2.000:17.500"; either may be empty

    @property
    def clip_key(self) -> str:
        """The key of the clip's rows in the shards."""
        return hash_bytes(f"{self.clip_hash} {self.span}".encode()) if self.span and self.clip_hash else self.clip_hash

    @property
    def content_hashes(self) -> tuple[str, str, str]:
        return self.clip_key, self.text_hash, self.narration_hash

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for records of one ad in different tables: they have the same id, and the same clip or else text."""
        return self.id, self.clip_key or self.path or f"{self.text_hash} {self.narration_hash}"

    def parse_span(self) -> tuple[float | None, float | None]:
        start, _, end = self.span.partition(":")
        return float(start) if start else None, float(end) if end else None

    def has_same_text(self, other: "AdRecord") -> bool | None:
        """Return whether the text or the narration is equal, or None if the two have neither in common."""
        pairs = ((self.text_hash, other.text_hash), (self.narration_hash, other.narration_hash))
        return max((own == others for own, others in pairs if own and others), default=None)

    def get_key(self, modality: str) -> str:
        """Return the key of this ad's row in the shards of `modality`."""
        if modality == "text":
            return self.text_hash
        return self.narration_hash if modality == "narration" else self.clip_key


class FileHash(NamedTuple):
    stat_signature: str  # when the file was hashed
    content_hash: str


@dataclass(frozen=True)
class TableRecord:
    """All the ads that were extracted from one table. An id is unique only within a table.

    Attributes:
        origin: What wrote this record. Only "extraction" knows `cache_directory` and `content_hash`.
        path: The absolute path of the table or the directory of clips; "" for a DataFrame, or if it is unknown.
        base_directory: What the `video` cells are relative to; "" if it is unknown.
        cache_directory: Where the cache was during the extraction.
        content_hash: The hash of the table file; "" if it is not a file.
        read_options: How the table was read.
        ads: By id.
        failures: The reason, by id.
        superseded_ads: Earlier records whose clip the table no longer names. It may be the only link to their features.
    """

    origin: Origin = "extraction"
    path: str = ""
    base_directory: str = ""
    cache_directory: str = ""
    content_hash: str = ""
    read_options: ReadOptions = field(default_factory=ReadOptions)
    ads: Mapping[str, AdRecord] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    superseded_ads: tuple[AdRecord, ...] = ()

    @property
    def name(self) -> str:
        return self.path or self.base_directory or self.origin

    def list_all_ads(self) -> Iterator[AdRecord]:
        return chain(self.ads.values(), self.superseded_ads)

    def pair_ads(self, other: "TableRecord") -> list[tuple[AdRecord, AdRecord]]:
        """Return (own, other's) records of the clips that have the same id, and the same `video` or path."""
        pairs = ((self.ads[ad.id], ad) for ad in other.ads.values() if ad.id in self.ads)
        return [(own, ad) for own, ad in pairs if own.clip_hash and (own.video == ad.video or own.path == ad.path)]

    def is_other_archive(self, other: "TableRecord", min_ad_count: int = MIN_REPLACEMENT_ADS) -> bool:
        """Return whether most paired ads differ: by the clips that `other` has hashed or, without any, by text."""
        pairs = self.pair_ads(other)
        matches = [own.clip_hash == ad.clip_hash for own, ad in pairs if ad.clip_hash]
        matches = matches or [match for own, ad in pairs if (match := own.has_same_text(ad)) is not None]
        mismatch_count = matches.count(False)
        return mismatch_count >= min_ad_count and mismatch_count > len(matches) / 2


class NamedAd(NamedTuple):
    record: AdRecord
    failure: str  # the reason, or ""


@dataclass
class Index:
    tables: list[TableRecord] = field(default_factory=list)  # most recently extracted first
    file_hashes: dict[str, FileHash] = field(default_factory=dict)  # by path
    encoder_sets: list[EncoderSet] = field(default_factory=list)  # most recently extracted first
    pending_encoders: EncoderSet | None = None  # those of an extraction that is running or was interrupted
    chosen_sources: Mapping[str, list[str]] = field(default_factory=dict)  # by modality: what options last named
    cache_directory: Path = field(default=Path(), compare=False)  # where it was loaded from

    def get_active_encoders(self) -> dict[str, Fingerprint]:
        """Return each modality's most recently extracted encoders, by stream."""
        active_encoders: dict[str, Fingerprint] = {}
        for modality in ENCODED_MODALITIES:
            candidates = (select_modality(encoders, modality) for encoders in self.encoder_sets)
            active_encoders |= next(filter(None, candidates), {})
        return active_encoders

    def get_named_tables(self) -> dict[str, TableRecord]:
        """Return the tables by unique, printable name. An earlier archive at the same path gets a suffix."""
        named_tables: dict[str, TableRecord] = {}
        for table in self.tables:
            name = os.fsencode(table.name).decode(errors="backslashreplace")
            candidates = chain([name], (f"{name}#{number}" for number in count(2)))
            named_tables[next(candidate for candidate in candidates if candidate not in named_tables)] = table
        return named_tables

    def get_named_ads(self) -> dict[str, NamedAd]:
        """Return each distinct ad by its name in features.h5.

        An id names the most recently extracted ad that has it. A different ad with the same id is named ID@TABLE.
        """
        named_ads: dict[str, NamedAd] = {}
        shadowed_ads: dict[str, NamedAd] = {}
        shadowed_identities = set()
        for table_name, table in self.get_named_tables().items():
            for ad_id, record in table.ads.items():
                if ad_id not in named_ads:
                    named_ads[ad_id] = NamedAd(record, table.failures.get(ad_id, ""))
                elif record.identity != named_ads[ad_id].record.identity and record.identity not in shadowed_identities:
                    shadowed_identities.add(record.identity)
                    shadowed_ads[f"{ad_id}@{table_name}"] = NamedAd(record, table.failures.get(ad_id, ""))
        oldest_first = dict.fromkeys(chain.from_iterable(table.ads for table in reversed(self.tables)))
        return {ad_id: named_ads[ad_id] for ad_id in oldest_first} | shadowed_ads

    def add_table(self, table: TableRecord, previous: TableRecord | None) -> None:
        """Make `table` the most recent one. It replaces `previous`, and inherits the ads of it that it lacks."""
        updated_tables = (_update_other_table(other, table) for other in self.tables if other is not previous)
        other_tables = [other for other in updated_tables if other.ads or other.superseded_ads]
        self.tables = [_merge_tables(previous, table) if previous else table, *other_tables]

    def begin_extraction(self, encoders: EncoderSet) -> None:
        """Register `encoders` without activating them."""
        self.pending_encoders = encoders
        self._register_encoders(encoders)

    def finish_extraction(self, encoders: EncoderSet, ids: list[str], failures: dict[str, str]) -> None:
        """Replace the failures of the most recent table's `ids`, and activate `encoders` unless every ad failed."""
        extracted_ids = set(ids)
        table = self.tables[0]
        other_failures = {ad_id: reason for ad_id, reason in table.failures.items() if ad_id not in extracted_ids}
        self.tables[0] = replace(table, failures=other_failures | failures)
        self._register_encoders(encoders)
        if len(failures) < len(ids):
            self.encoder_sets = [encoders, *(other for other in self.encoder_sets if other != encoders)]
        else:
            self.chosen_sources = {key: value for key, value in self.chosen_sources.items() if key not in encoders}
        self.pending_encoders = None

    def _register_encoders(self, encoders: EncoderSet) -> None:
        if encoders not in self.encoder_sets:
            self.encoder_sets = [*self.encoder_sets, encoders]


def _merge_tables(previous: TableRecord, current: TableRecord) -> TableRecord:
    """Keep the earlier record of an ad that now names another clip or span, or whose clip cannot be read."""
    ads = {**previous.ads, **current.ads}
    superseded_ads = {
        (old.id, old.path, old.span): old
        for old in chain(previous.superseded_ads, previous.ads.values())
        if old.clip_hash and not (old.id in ads and _is_updated_by(old, ads[old.id]))
    }
    return replace(current, ads=ads, failures=previous.failures, superseded_ads=tuple(superseded_ads.values()))


def _is_updated_by(old: AdRecord, new: AdRecord) -> bool:
    is_same_clip = old.video == new.video or old.path == new.path or old.clip_hash == new.clip_hash
    return bool(new.clip_hash) and is_same_clip and old.span == new.span


def _update_other_table(table: TableRecord, current: TableRecord) -> TableRecord:
    """Give `table` the new hash of each clip that `current` has found replaced.

    A record of an unknown table, from format 1 or a recovery, also gives up the ads that `current` accounts for.
    """
    ads = dict(table.ads)
    if not table.is_other_archive(current):
        for old, new in table.pair_ads(current):
            if new.clip_hash not in ("", old.clip_hash) and new.path == old.path:
                ads[old.id] = old._replace(clip_hash=new.clip_hash)
    if table.origin != "extraction" and not table.path:
        ads = {
            ad_id: ad
            for ad_id, ad in ads.items()
            if ad_id not in current.ads or ad.identity != current.ads[ad_id].identity
        }
    return replace(table, ads=ads, failures={ad_id: table.failures[ad_id] for ad_id in table.failures if ad_id in ads})

"""Computing the features of new ads with a model's own encoders. No other module of adfit starts an extraction."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adfeat.encoders.resolve import cache_weights
from adfeat.errors import ClipError, ModelError, TableError
from adfeat.extraction.contents import hash_table
from adfeat.extraction.hardware import Hardware
from adfeat.extraction.pipeline import extract_features
from adfeat.extraction.plan import Failures, Jobs
from adfeat.media.clip import DecodedClip, DecodeRequest
from adfeat.media.pool import DecoderPool
from adfeat.modalities import CLIP_MODALITIES
from adfeat.progress import SILENT, Progress
from adfeat.store.index_file import load_index
from adfeat.store.shards import Stores, open_stores
from adfeat.system import get_cpu_count
from adfeat.table.ads import AdsTable
from adfeat.table.options import ReadOptions
from adfit.data.cache_reader import read_ad_adjustments, read_durations, read_streams
from adfit.data.columns import DURATION_COLUMN
from adfit.data.features import AdFeatures
from adfit.data.talents import add_cast_features
from adfit.model.checkpoint import load_model
from adfit.options import AdSource
from adfit.scoring.table import parse_model_columns, read_scoring_table

if TYPE_CHECKING:
    from adfeat.extraction.worker import Extractor
    from adfeat.transcription.table import Transcriber

_MAX_THUMBNAIL_DECODERS = 4


@dataclass(frozen=True)
class ScoringBatch:
    """The ads of a table that could be read."""

    ads: AdFeatures
    durations: np.ndarray  # seconds; NaN for a still image or an ad without a clip
    clip_requests: list[DecodeRequest]
    campaigns: np.ndarray
    failures: dict[str, str]  # the reason for each other ad, by id

    def raise_on_failures(self) -> None:
        if self.failures:
            lines = [f"{ad_id} cannot be scored: {reason}." for ad_id, reason in self.failures.items()]
            raise ModelError("\n".join(lines))


class Scorer(AbstractContextManager["Scorer"]):
    """Holds a model, and keeps its encoders loaded from one batch to the next."""

    def __init__(
        self,
        model_path: str | Path,
        cache_directory: str | Path | None = None,
        hardware: Hardware | None = None,
        update_cache: bool = True,
    ) -> None:
        """New features are stored only if `update_cache`, and `cache_directory` is given and writable."""
        self.model = load_model(model_path)
        self._cache_directory = Path(cache_directory) if cache_directory else None
        self._update_cache = update_cache
        self._exit_stack = ExitStack()
        self._extractor: Extractor | None = None
        self._hardware = hardware or Hardware()
        if any(fingerprint.int8 for fingerprint in self.model.provenance.encoders.values()):
            self._hardware = replace(self._hardware, precision="int8")
        elif self._hardware.precision == "int8":
            raise TableError("--precision int8: this model was trained on features that are not int8. Leave it out.")

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def read_table(
        self, source: AdSource, options: ReadOptions | None = None, settings: Mapping[str, object] | None = None
    ) -> AdsTable:
        index = load_index(self._cache_directory) if self._cache_directory else None
        return read_scoring_table(self.model, source, options, settings, index)

    def load_batch(
        self, table: AdsTable, transcribe: bool = False, progress: Progress = SILENT, is_comparison: bool = False
    ) -> ScoringBatch:
        """Extract what the cache lacks. The cache gains shards, but its index and view do not change."""
        talents = self.model.provenance.talents
        if talents and "cast" in table:
            # A blank among filled cells means no cast, except in a comparison: no cut may lose by an unfilled cell.
            blank_means_no_cast = any(table.get_strings("cast")) and not is_comparison
            table = add_cast_features(table, talents, progress, blank_means_no_cast)
        columns = parse_model_columns(self.model, table, progress)
        if transcribe:
            table = self._transcriber.fill_table(table, progress)
        if not set(self.model.predictor.modalities) & set(CLIP_MODALITIES):  # an unreadable clip is then no failure
            table = table.with_column("video", "")

        with tempfile.TemporaryDirectory(prefix="adfit-") as temporary_directory:
            cache_directory = self._cache_directory or Path(temporary_directory)
            stores = self._open_stores(cache_directory, Path(temporary_directory))
            contents = hash_table(table, load_index(cache_directory))
            failures = extract_features(contents, stores, self._execute_jobs, progress).failures
            rows = np.flatnonzero([ad_id not in failures for ad_id in table.ids])
            records = [contents.records[row] for row in rows]
            durations = read_durations(records, stores)
            streams = read_streams(records, stores)
            adjustments = read_ad_adjustments(records, stores)
        columns = {name: values[rows] for name, values in columns.items()} | {DURATION_COLUMN: durations.round()}
        return ScoringBatch(
            ads=AdFeatures(np.array(table.ids, object)[rows], streams, columns, adjustments),
            durations=durations,
            clip_requests=list(map(contents.create_request, rows.tolist())),
            campaigns=table.parse_categories("campaign")[rows],
            failures=failures,
        )

    def decode_frames(self, requests: Mapping[str, DecodeRequest], frame_count: int) -> dict[str, DecodedClip]:
        """Return the frames for a report, by id. A clip that is absent or unreadable is omitted."""
        isolate_programme = self.model.provenance.encoders["frames"].isolates_programme
        futures = {
            ad_id: self._decoders.submit(
                replace(request, decode_audio=False, frame_count=frame_count, isolate_programme=isolate_programme)
            )
            for ad_id, request in requests.items()
            if Path(request.path).is_file()
        }
        clips = {}
        for ad_id, future in futures.items():
            with suppress(ClipError):
                clips[ad_id] = future.result()
        return clips

    def _open_stores(self, cache_directory: Path, temporary_directory: Path) -> Stores:
        encoders = {stream: self.model.provenance.encoders[stream] for stream in self.model.predictor.streams}
        is_read_only = not self._update_cache or (cache_directory.exists() and not os.access(cache_directory, os.W_OK))
        return open_stores(cache_directory, encoders, temporary_directory if is_read_only else None)

    def _execute_jobs(self, jobs: Jobs, stores: Stores, progress: Progress) -> Failures:
        """The first caller's `progress` receives all the extractor's notes. In a server, that is the terminal."""
        from adfeat.extraction.worker import Extractor

        streams = jobs.list_streams()
        cache_weights({stream: stores[stream] for stream in streams}, self.model.provenance.get_weight_files())
        if self._extractor is None:
            self._extractor = self._exit_stack.enter_context(Extractor(self._hardware, get_cpu_count(), progress))
        return self._extractor.execute_jobs(jobs, stores, progress.advance)

    @cached_property
    def _decoders(self) -> DecoderPool:
        return self._exit_stack.enter_context(DecoderPool(min(_MAX_THUMBNAIL_DECODERS, get_cpu_count())))

    @cached_property
    def _transcriber(self) -> "Transcriber":
        from adfeat.transcription.table import Transcriber

        return Transcriber(device=self._hardware.device)

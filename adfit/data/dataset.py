"""The input of train, evaluate and ablate: a table joined with its cached features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from adfeat.encoders.choice import Choice
from adfeat.errors import format_ads
from adfeat.extraction.contents import hash_table
from adfeat.progress import SILENT, Progress
from adfeat.store.index import AdRecord, Index
from adfeat.store.index_file import load_index
from adfeat.store.saved_options import read_known_ads
from adfeat.store.shards import Stores
from adfeat.system import configure_allocator
from adfeat.table.options import ReadOptions, TableSource
from adfit.data.cache_reader import read_ad_adjustments, read_durations, read_streams
from adfit.data.columns import DURATION_COLUMN, group_inputs_by_modality
from adfit.data.copies import AdContents
from adfit.data.coverage import select_encoder_set
from adfit.data.features import MODALITIES, AdFeatures
from adfit.data.grouping import build_splitter
from adfit.data.labeled_table import LabeledTable, parse_labeled_table
from adfit.data.labels import Labels
from adfit.data.provenance import FeatureProvenance, collect_provenance
from adfit.data.row_filter import evaluate_filter
from adfit.data.splits import GroupSplitter
from adfit.options import Selection, parse_name_list


@dataclass(frozen=True)
class Dataset:
    table_name: str
    ads: AdFeatures
    labels: Labels
    splitter: GroupSplitter
    column_modalities: Mapping[str, str]  # "metadata" or "cast"
    categories: np.ndarray
    campaigns: np.ndarray
    provenance: FeatureProvenance

    def get_inputs_by_modality(self) -> dict[str, list[str]]:
        """Return the inputs that at least one ad has."""
        inputs = group_inputs_by_modality(list(self.ads.streams), self.column_modalities)
        present_inputs = {
            modality: [name for name in inputs.get(modality, []) if self.ads.get_presence_mask(name).any()]
            for modality in MODALITIES
        }
        return {modality: names for modality, names in present_inputs.items() if names}

    def to(self, device: torch.device) -> "Dataset":
        return replace(self, ads=self.ads.to(device))


@dataclass(frozen=True)
class DatasetPlan:
    """The validated ads of a data set, and where their features are stored."""

    labeled: LabeledTable
    records: list[AdRecord]
    stores: Stores


def plan_dataset(
    source: TableSource,
    targets: str | Sequence[str],
    cache_directory: str | Path = "cache",
    selection: Selection | None = None,
    encoders: Choice | None = None,
    read_options: ReadOptions | None = None,
    progress: Progress = SILENT,
    use_split_column: bool = True,
) -> DatasetPlan:
    """Validate the table against the cache, and select its usable ads. No features are read."""
    cache_directory = Path(cache_directory)
    index = load_index(cache_directory)
    table = read_known_ads(source, read_options, index)
    labeled = parse_labeled_table(
        table,
        parse_name_list(targets),
        selection or Selection(),
        read_options or ReadOptions(),
        use_split_column,
        progress,
    )
    labeled.check_label_counts()
    labeled, records, stores = _select_usable_ads(labeled, cache_directory, index, encoders or Choice(), progress)
    labeled.check_label_counts()
    return DatasetPlan(labeled, records, stores)


def load_dataset(plan: DatasetPlan, progress: Progress = SILENT) -> Dataset:
    """Read the features of the planned ads, and group the ads for splitting."""
    configure_allocator()
    labeled = plan.labeled
    streams = read_streams(plan.records, plan.stores)
    contents = AdContents.from_table(labeled.table, [record.clip_key for record in plan.records], streams)
    provenance = collect_provenance(labeled.table, {stream: plan.stores[stream] for stream in streams}, labeled.talents)
    columns = dict(labeled.columns)
    durations = read_durations(plan.records, plan.stores).round()
    if len(set(durations[~np.isnan(durations)])) > 1:
        columns[DURATION_COLUMN] = durations
    return Dataset(
        table_name=labeled.table.name,
        ads=AdFeatures(
            np.array(labeled.table.ids, object), streams, columns, read_ad_adjustments(plan.records, plan.stores)
        ),
        labels=labeled.labels,
        splitter=build_splitter(labeled.table, labeled.split_columns, contents, progress),
        column_modalities=labeled.column_modalities | {DURATION_COLUMN: "metadata"},
        categories=labeled.table.parse_categories("category"),
        campaigns=labeled.table.parse_categories("campaign"),
        provenance=provenance,
    )


def _select_usable_ads(
    labeled: LabeledTable, cache_directory: Path, index: Index, encoders: Choice, progress: Progress
) -> tuple[LabeledTable, list[AdRecord], Stores]:
    """Remove the ads whose extraction failed, and apply the duration filter."""
    contents = hash_table(labeled.table, index, progress)
    coverage = select_encoder_set(contents, cache_directory, index, encoders)
    if failed_ids := np.array(labeled.table.ids)[coverage.failed_mask].tolist():
        progress.note(f"Left out, as they could not be extracted: {format_ads(failed_ids)}.")
    usable_mask = ~coverage.failed_mask
    if labeled.duration_filter:
        durations = read_durations(contents.records, coverage.stores).round()
        usable_mask &= evaluate_filter(labeled.table, labeled.duration_filter, progress, durations)
    rows = np.flatnonzero(usable_mask)
    return labeled.take(rows), [contents.records[row] for row in rows], coverage.stores

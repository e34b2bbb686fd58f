"""Which ads must stay on one side of a split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adfeat.errors import format_ads, format_count
from adfeat.progress import Progress
from adfeat.table.ads import AdsTable
from adfit.data.components import (
    BLANK_CODE,
    coalesce_codes,
    connect_rows,
    count_distinct_by_code,
    encode_values,
    get_largest_group_size,
    join_unless_chained,
)
from adfit.data.copies import AdContents, find_copies
from adfit.data.split_columns import SplitColumns
from adfit.data.splits import HOLDOUT_FRACTION, GroupSplitter, get_dominant_mask

_DEFAULT_GROUP_COLUMNS = ("advertiser", "campaign")  # in order of preference
_MIN_TESTABLE_ADS = 10  # outside a dominant group
_MAX_SEPARATED_COPY_FRACTION = 0.5  # of the ads; with more, omitting copies would remove too many training rows


def build_splitter(table: AdsTable, columns: SplitColumns, contents: AdContents, progress: Progress) -> GroupSplitter:
    """Group the ads that are copies of one another, or that share a value of the column that the split is by."""
    copy_ids = find_copies(contents)
    if copy_count := _count_ads_with_copies(copy_ids):
        progress.note(f"Grouped as copies, by their clips or words: {format_count(copy_count, 'ad')}.")
    if columns.split_labels is not None:
        return _build_labeled_splitter(table, columns.split_labels, contents, copy_ids, progress)
    if columns.dates is not None:
        # An ad that aired several times takes its last date, so that nothing is learned from the future.
        group_days = pd.Series(columns.dates.astype(np.int64)).groupby(copy_ids).transform("max").to_numpy()
        return GroupSplitter("date", copy_ids, copy_ids, group_days)
    if columns.split_by == "random":
        return GroupSplitter("random", copy_ids, copy_ids)
    if columns.split_by is None:
        splitter = _build_default_splitter(table, copy_ids)
    else:
        splitter = _build_column_splitter(table, columns.split_by, copy_ids)
    _report_grouping(table, splitter, columns.split_by is None, progress)
    return splitter


def _build_default_splitter(table: AdsTable, copy_ids: np.ndarray) -> GroupSplitter:
    """Group by the first default column that leaves enough ads to test on."""
    campaigns = encode_values(table.parse_categories("campaign"))
    version_ids = join_unless_chained(copy_ids, campaigns)
    minor_codes = np.full(len(table), BLANK_CODE)  # the groups beside one that had to be divided
    for name in _DEFAULT_GROUP_COLUMNS:
        codes = encode_values(table.parse_categories(name))
        if (codes == BLANK_CODE).all():
            continue
        codes = coalesce_codes(minor_codes, _fill_blank_codes(codes, campaigns))
        group_ids = join_unless_chained(_group_with_copies(codes, copy_ids), campaigns)
        if _has_mostly_separated_copies(group_ids, copy_ids):
            continue
        if _has_enough_testable_ads(group_ids):
            # Campaigns that are mostly separated have generic names, such as "Spring", and do not count as copies.
            omitted_ids = copy_ids if _has_mostly_separated_copies(group_ids, version_ids) else version_ids
            return GroupSplitter(name, group_ids, copy_ids=omitted_ids, subgroup_ids=(version_ids, copy_ids))
        minor_codes = np.where(get_dominant_mask(group_ids), BLANK_CODE, codes)
    return GroupSplitter("random", _group_with_copies(minor_codes, copy_ids), copy_ids=copy_ids)


def _build_column_splitter(table: AdsTable, name: str, copy_ids: np.ndarray) -> GroupSplitter:
    group_ids = _group_with_copies(encode_values(table.parse_categories(name)), copy_ids)
    if _has_mostly_separated_copies(group_ids, copy_ids):
        group_ids = connect_rows(group_ids, copy_ids)
    return GroupSplitter(name, group_ids, copy_ids=copy_ids, subgroup_ids=(copy_ids,))


def _build_labeled_splitter(
    table: AdsTable, split_labels: np.ndarray, contents: AdContents, copy_ids: np.ndarray, progress: Progress
) -> GroupSplitter:
    """Group the other rows without the test rows, which must not influence the model."""
    test_mask = split_labels == "test"
    splitter = _build_default_splitter(table, copy_ids)
    if test_mask.any() and not test_mask.all():
        rows = np.flatnonzero(~test_mask)
        training_splitter = _build_default_splitter(table.take(rows), find_copies(contents.take(rows)))
        splitter = GroupSplitter(
            training_splitter.split_by,
            _replace_group_ids(splitter.group_ids, rows, training_splitter.group_ids),
            copy_ids,
            subgroup_ids=tuple(_replace_group_ids(copy_ids, rows, ids) for ids in training_splitter.subgroup_ids),
        )
    splitter = replace(splitter, split_labels=split_labels, copy_ids=copy_ids)
    _report_leaks(table, split_labels, copy_ids, progress)
    return splitter


def _replace_group_ids(group_ids: np.ndarray, rows: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """Return `group_ids` with `new_ids` in `rows`. The other rows are renumbered to share no group with them."""
    codes = np.full(len(group_ids), BLANK_CODE)
    codes[rows] = new_ids
    return coalesce_codes(codes, group_ids)


def _group_with_copies(codes: np.ndarray, copy_ids: np.ndarray) -> np.ndarray:
    return join_unless_chained(connect_rows(_fill_blank_codes(codes, copy_ids)), copy_ids)


def _fill_blank_codes(codes: np.ndarray, link_codes: np.ndarray) -> np.ndarray:
    """Replace a blank code with the first code among the rows of its link code or, without any, with a new one."""
    linked_codes = pd.Series(codes).where(codes != BLANK_CODE).groupby(link_codes).transform("first")
    fill_mask = (codes == BLANK_CODE) & (link_codes != BLANK_CODE)
    return coalesce_codes(np.where(fill_mask, linked_codes.fillna(BLANK_CODE).astype(int), codes), link_codes)


def _has_enough_testable_ads(group_ids: np.ndarray) -> bool:
    if not get_dominant_mask(group_ids).any():
        return True
    other_count = len(group_ids) - get_largest_group_size(group_ids)
    return other_count >= max(_MIN_TESTABLE_ADS, HOLDOUT_FRACTION * len(group_ids))


def _has_mostly_separated_copies(group_ids: np.ndarray, copy_ids: np.ndarray) -> bool:
    return bool((count_distinct_by_code(group_ids, copy_ids) > 1).mean() > _MAX_SEPARATED_COPY_FRACTION)


def _count_ads_with_copies(copy_ids: np.ndarray) -> int:
    return int((np.bincount(copy_ids)[copy_ids] > 1).sum())


def _report_grouping(table: AdsTable, splitter: GroupSplitter, is_default: bool, progress: Progress) -> None:
    for name in _DEFAULT_GROUP_COLUMNS if is_default else ():
        if name == splitter.split_by:
            break
        if len(set(table.parse_categories(name)) - {""}) > 1:
            cause = f"nearly all ads have one {name}, or are connected by copies"
            progress.note(f"Not split by {name}, as {cause}. The accuracy for a new {name} may be lower.")
    if dominant_count := int(get_dominant_mask(splitter.group_ids).sum()):
        progress.note(
            f"Never held out, as they form one group of most of the ads: {format_count(dominant_count, 'ad')}."
        )
    if separated_count := int((count_distinct_by_code(splitter.group_ids, splitter.copy_ids) > 1).sum()):
        summary = f"Copies or campaigns with more than one {splitter.split_by}: {format_count(separated_count, 'ad')}"
        progress.note(f"{summary}. Each is left out of training while another is tested.")


def _report_leaks(table: AdsTable, split_labels: np.ndarray, copy_ids: np.ndarray, progress: Progress) -> None:
    ids = np.array(table.ids, object)
    test_mask = split_labels == "test"
    if test_ids := ids[test_mask & np.isin(copy_ids, copy_ids[~test_mask])].tolist():
        summary = format_ads(test_ids)
        progress.note(f"Left out of the test score, as the split column puts their copies in training: {summary}.")
    if valid_ids := ids[(split_labels == "valid") & np.isin(copy_ids, copy_ids[split_labels == "train"])].tolist():
        summary = format_ads(valid_ids)
        progress.note(f"Marked as valid with a copy marked as train, which narrows the intervals: {summary}.")

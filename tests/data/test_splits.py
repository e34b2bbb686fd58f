import numpy as np
import pandas as pd
import pytest

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfit.data.splits import assign_group_folds
from tests.data.helpers import build_table, count_labels_by_group, create_splitter

SPLIT_CELLS = ["Train"] * 30 + ["TEST"] * 10


def test_default_split_has_the_sizes_of_the_paper():
    split = create_splitter(build_table(grp=range(11_373))).create_split(seed=0)
    assert (len(split.train), len(split.valid), len(split.test)) == (9373, 1000, 1000)


@pytest.mark.parametrize("column", ["advertiser", "campaign"])
@pytest.mark.parametrize("seed", range(5))
def test_groups_and_identical_clips_are_not_separated(column, seed):
    group_names = [f"group {row_index // 4}" for row_index in range(160)]
    clip_hashes = [f"clip {row_index % 190}" for row_index in range(200)]
    table = build_table(**{column: group_names + [""] * 40})
    split = create_splitter(table, clip_hashes).create_split(seed)
    split_labels = split.to_labels()
    assert count_labels_by_group(split_labels[:160], group_names).max() == 1
    assert count_labels_by_group(split_labels, clip_hashes).max() == 1
    assert 15 <= len(split.test) <= 22


def test_groups_larger_than_the_holdout_size_are_held_out():
    split = create_splitter(build_table(advertiser=np.arange(401) // 40)).create_split(seed=0)
    assert len(split.valid) >= 40
    assert len(split.test) >= 40


def test_split_by_date_trains_only_on_earlier_dates():
    dates = np.datetime64("2015-01-01") + np.random.default_rng(0).integers(40, size=200)
    splitter = create_splitter(build_table(date=dates), split_by="date")
    for split in [splitter.create_split(seed=0), *splitter.create_folds(fold_count=4, seed=0)]:
        assert dates[split.train].max() < dates[split.valid].min()
        assert dates[split.valid].max() < dates[split.test].min()


def test_split_column_without_validation_rows_takes_them_from_the_training_rows():
    clip_hashes = [f"clip {row_index % 38}" for row_index in range(40)]
    split = create_splitter(build_table(split=SPLIT_CELLS), clip_hashes).create_split(seed=0)
    assert split.train_valid.tolist() == list(range(30))
    assert len(split.valid) == 3


def test_copies_of_training_rows_keep_their_test_label_but_are_not_tested():
    clip_hashes = [f"clip {row_index % 38}" for row_index in range(40)]
    split = create_splitter(build_table(split=SPLIT_CELLS), clip_hashes).create_split(seed=0)
    assert split.test.tolist() == list(range(30, 38))
    assert split.to_labels()[30:].tolist() == ["test"] * 10


@pytest.mark.parametrize(
    "cell", ["", "N/A", "-", "NaT", "0", "1900-01-00", "0000-00-00", "1899-12-30", "1970-01-01", "9999-12-31"]
)
def test_split_by_date_rejects_an_unknown_date(cell):
    table = build_table(date=["2020-01-05", cell, "1965-03-01"])
    with pytest.raises(TableError, match=f'^ads.csv, row 3, column "date": "{cell}" is [^\n]*$'):
        create_splitter(table, split_by="date")


def test_split_by_date_rejects_nat_in_a_dataframe():
    table = read_ads(pd.DataFrame({"id": ["a", "b"], "date": pd.to_datetime(["2020-01-05", None])}))
    with pytest.raises(TableError, match='row 1, column "date": "" is empty'):
        create_splitter(table, split_by="date")


@pytest.fixture
def group_ids():
    """480 shuffled rows in 86 groups: 6 of 40 rows, and 16 each of 1 to 5 rows."""
    group_sizes = [40] * 6 + [1, 2, 3, 4, 5] * 16
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(group_sizes)), group_sizes))


def test_group_folds_keep_each_group_in_one_fold(group_ids):
    folds = assign_group_folds(group_ids, fold_count=5, seed=0)
    assert count_labels_by_group(folds, group_ids).max() == 1


@pytest.mark.parametrize("seed", range(3))
def test_group_folds_have_equal_row_counts(group_ids, seed):
    assert np.bincount(assign_group_folds(group_ids, fold_count=5, seed=seed)).tolist() == [96] * 5


def test_group_folds_are_determined_by_the_seed(group_ids):
    folds = assign_group_folds(group_ids, fold_count=5, seed=0)
    np.testing.assert_array_equal(assign_group_folds(group_ids, fold_count=5, seed=0), folds)
    other_folds = assign_group_folds(group_ids, fold_count=5, seed=1)
    assert count_labels_by_group(other_folds, folds).min() > 1  # a different partition, not a renumbering


def test_fewer_groups_than_folds_give_one_fold_for_each_group():
    folds = assign_group_folds(np.array([7, 7, 7, 8, 8, 9]), fold_count=5, seed=0)
    assert folds.tolist() == [0, 0, 0, 1, 1, 2]

"""Splitting grouped ads into training, validation and test rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_count

SPLIT_NAMES = ("train", "valid", "test")
HOLDOUT_FRACTION = 1000 / 11_373  # the size of the paper's validation set, and of its test set
_MIN_HOLDOUT_ROWS = 2
_MIN_TRAIN_ROWS = 10
_MAX_HOLDOUT_FRACTION = 0.5
_MAX_WITHHELD_FRACTION = 0.15  # of the rows, from a saved model
_MAX_VALIDATION_FRACTION = 0.3  # of the rows outside the test set
_DOMINANT_GROUP_FRACTION = 2 / 3  # of the rows; testing a larger group would leave too few to train on
_UNUSED_LABEL = "unused"


@dataclass(frozen=True)
class Split:
    """Row indices."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
    omitted: Mapping[str, np.ndarray] = field(default_factory=dict)  # copies in none of the three, by their label

    @property
    def train_valid(self) -> np.ndarray:
        """All the rows that a model may learn from, sorted."""
        return np.sort(np.concatenate([self.train, self.valid]))

    def to_mapping(self) -> dict[str, np.ndarray]:
        return dict(zip(SPLIT_NAMES, (self.train, self.valid, self.test)))

    def to_labels(self) -> np.ndarray:
        """Return each row's split name, for a split that has all the rows."""
        parts = [*self.to_mapping().items(), *self.omitted.items()]
        labels = np.empty(sum(len(rows) for _, rows in parts), object)
        for name, rows in parts:
            labels[rows] = name
        return labels


@dataclass(frozen=True)
class GroupSplitter:
    """Creates splits in which the ads of one group are never on both sides of a test."""

    split_by: str  # "random", "date", or the column that defines the groups
    group_ids: np.ndarray
    copy_ids: np.ndarray  # shared by the copies of an ad, which may be in different groups
    group_days: np.ndarray | None = None  # for a split by date: the last day of each ad's group
    split_labels: np.ndarray | None = None  # the table's `split` column, if it is used
    subgroup_ids: tuple[np.ndarray, ...] = ()  # successively finer groups, to validate on where groups are too large

    def create_split(self, seed: int) -> Split:
        rows = np.arange(len(self.group_ids))
        if self.split_labels is None:
            return self._complete_split(*self._split_holdout(self.group_ids, rows, HOLDOUT_FRACTION, seed), seed)
        train, valid, test = (rows[self.split_labels == name] for name in SPLIT_NAMES)
        if len(train) < _MIN_TRAIN_ROWS:
            marked = format_count(len(train), "labeled ad")
            raise TableError(f"the split column marks {marked} as train. Mark {_MIN_TRAIN_ROWS} or more.")
        if not len(valid):
            train, valid = self._split_validation(train, seed)
        split = Split(train, valid, test)
        copy_mask = self._get_copy_mask(test, split.train_valid)
        return replace(split, test=test[~copy_mask], omitted={"test": test[copy_mask]})

    def create_folds(self, fold_count: int, seed: int) -> list[Split]:
        """Test each ad once, except those of a dominant group or, by date, of the first period.

        By date, each period is tested after training on the earlier ones.
        """
        rows = np.arange(len(self.group_ids))
        if self.group_days is not None:
            edges = np.quantile(self.group_days, np.linspace(0, 1, fold_count + 2)[1:-1], method="higher")
            periods = np.searchsorted(np.unique(edges), self.group_days, side="right")
            partitions = [(rows[periods < period], rows[periods == period]) for period in np.unique(periods)[1:]]
        else:
            tested_rows = rows[~get_dominant_mask(self.group_ids)]
            folds = assign_group_folds(self.group_ids[tested_rows], fold_count, seed)
            tests = [tested_rows[folds == fold] for fold in np.unique(folds)]
            partitions = [(np.delete(rows, test), test) for test in tests]
        if not partitions:
            raise self._create_group_count_error()
        return [self._complete_split(train_valid, test, seed) for train_valid, test in partitions]

    def create_refit_split(self, split: Split, seed: int) -> Split | None:
        """Return a split without test rows if `split` withholds far more ads than usual, as with few advertisers."""
        withheld_fraction = 1 - len(split.train_valid) / len(self.group_ids)
        if self.split_labels is not None or self.group_days is not None or withheld_fraction <= _MAX_WITHHELD_FRACTION:
            return None
        rows = np.arange(len(self.group_ids))
        return Split(*self._split_validation(rows, seed), test=rows[:0])

    def _complete_split(self, train_valid: np.ndarray, test: np.ndarray, seed: int) -> Split:
        """Omit the copies of the test rows, and divide the other rows between training and validation."""
        copy_mask = self._get_copy_mask(train_valid, test)
        train, valid = self._split_validation(train_valid[~copy_mask], seed)
        return Split(train, valid, test, {_UNUSED_LABEL: train_valid[copy_mask]})

    def _get_copy_mask(self, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
        """Return which of `rows` have a copy in `other_rows`."""
        return np.isin(self.copy_ids[rows], self.copy_ids[other_rows])

    def _split_validation(self, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (training, validation) rows, by the coarsest groups that give a validation set of a usable size."""
        if self.group_days is not None and len(np.unique(self.group_days[rows])) == 1:  # such as one year
            return replace(self, group_days=None)._split_validation(rows, seed)
        fraction = HOLDOUT_FRACTION / (1 - HOLDOUT_FRACTION)
        *coarser_ids, finest_ids = (self.group_ids, *self.subgroup_ids)
        for group_ids in coarser_ids:
            if len(np.unique(group_ids[rows])) > 1:
                train, valid = self._split_holdout(group_ids, rows, fraction, seed)
                if fraction / 2 <= len(valid) / len(rows) <= _MAX_VALIDATION_FRACTION:
                    return train, valid
        return self._split_holdout(finest_ids, rows, fraction, seed)

    def _split_holdout(
        self, group_ids: np.ndarray, rows: np.ndarray, fraction: float, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (remaining, held-out) rows. About `fraction` is held out: the latest days, or random groups."""
        if self.group_days is None:
            codes, _ = pd.factorize(group_ids[rows])
        else:
            codes, _ = pd.factorize(-self.group_days[rows], sort=True)
        group_sizes = np.bincount(codes)
        if len(group_sizes) < 2:
            raise self._create_group_count_error()
        target_size = max(_MIN_HOLDOUT_ROWS, round(fraction * len(rows)))
        if self.group_days is None:
            holdout_codes = _sample_groups(group_sizes, target_size, seed)
        else:
            holdout_codes = list(range(int(np.searchsorted(group_sizes.cumsum(), target_size)) + 1))
        holdout_mask = np.isin(codes, holdout_codes[: len(group_sizes) - 1])  # at least one group remains
        return rows[~holdout_mask], rows[holdout_mask]

    def _create_group_count_error(self) -> TableError:
        remedy = "Add other ads" if self.split_by == "random" else "Use --split random, or another column"
        cause = f"split by {self.split_by}, with the copies of each ad together, the ads form too few groups"
        return TableError(f"{cause}. {remedy}.")


def _sample_groups(group_sizes: np.ndarray, target_size: int, seed: int) -> list[int]:
    """Return random groups whose total size is near `target_size`."""
    if group_sizes.max() > _DOMINANT_GROUP_FRACTION * group_sizes.sum():  # some other groups must remain for training
        target_size = min(target_size, math.ceil(_MAX_HOLDOUT_FRACTION * (group_sizes.sum() - group_sizes.max())))
    selected_codes = []
    remaining_size = target_size
    for code in np.random.default_rng(seed).permutation(len(group_sizes)).tolist():
        if group_sizes[code] < 2 * remaining_size:  # it reduces the absolute difference from the target
            remaining_size -= group_sizes[code]
            selected_codes.append(code)
    if remaining_size <= target_size / 2:
        return selected_codes
    other_codes = set(range(len(group_sizes))) - set(selected_codes)  # all are large
    smallest_code = min(other_codes, key=lambda code: group_sizes[code])
    for codes in ([*selected_codes, smallest_code], [smallest_code]):
        if group_sizes[codes].sum() <= _MAX_HOLDOUT_FRACTION * group_sizes.sum():
            return codes
    return selected_codes


def get_dominant_mask(group_ids: np.ndarray) -> np.ndarray:
    """Return which rows are in a group so large that it is always trained on."""
    return np.bincount(group_ids)[group_ids] > _DOMINANT_GROUP_FRACTION * len(group_ids)


def assign_group_folds(group_ids: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return a fold index in [0, fold_count) for each row. Rows with the same group id share a fold.

    GroupKFold assigns groups in descending size order to the fold with the fewest rows. `seed` breaks size ties.
    """
    from sklearn.model_selection import GroupKFold

    group_codes, groups = pd.factorize(group_ids)
    folds = np.zeros(len(group_ids), int)
    if len(groups) > 1:
        shuffled_codes = -np.argsort(np.random.default_rng(seed).permutation(len(groups)))[group_codes]
        splitter = GroupKFold(min(fold_count, len(groups)))
        for fold, (_, rows) in enumerate(splitter.split(folds, groups=shuffled_codes)):
            folds[rows] = fold
    return folds

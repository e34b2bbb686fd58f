"""Removing rare categories and exact extremes from the metadata and cast columns."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from adfit.data.columns import ColumnEncoder
from adfit.model.export.synthetic_points import MIN_GROUP_SIZE
from adfit.model.model import Model

_VALUE_RESOLUTION = 1e-3  # of an encoded number, after rounding to float16
_DECIMAL_DIGITS = 12  # removes the binary error of a multiple of 0.1


@dataclass(frozen=True)
class ColumnReduction:
    """The columns of one modality, reduced to the encoded dimensions that many ads share."""

    columns: list[ColumnEncoder]
    expansion: Tensor  # (kept, original) dimensions: maps a reduced encoding to the original one
    rows: Tensor  # (inducing points, kept): the reduced encodings, which have no rows without a Gaussian process


def reduce_columns(model: Model, modality: str) -> ColumnReduction:
    columns = [column for column in model.predictor.columns if column.modality == modality]
    widths = [len(column.mean) for column in columns]
    kept_columns = []
    expansions = []
    blocks = []
    for column, block in zip(columns, _recover_rows(model, modality, sum(widths)).split(widths, dim=1)):
        if column.is_numeric:
            reduction = _reduce_numeric_column(column, block, len(model.reference_set.ids))
        else:
            reduction = _reduce_categorical_column(column, block, _count_categories(model, column, block))
        kept_columns += reduction.columns
        expansions.append(reduction.expansion)
        blocks.append(reduction.rows)
    return ColumnReduction(kept_columns, torch.block_diag(*expansions), torch.cat(blocks, dim=1))


def _recover_rows(model: Model, modality: str, width: int) -> Tensor:
    head = model.predictor.gaussian_process
    if head is None:
        return torch.zeros(0, width)
    space = head.terms[modality].space
    return (space.inducing_points.float() * space.scale + space.mean) * (space.centering_weights > 0)[:, None]


def _reduce_numeric_column(column: ColumnEncoder, block: Tensor, ad_count: int) -> ColumnReduction:
    """Drop a column in which few ads differ from the most frequent value, blanks included."""
    if len(block):
        _, value_counts = (block / _VALUE_RESOLUTION).round().unique(return_counts=True)
        if int(len(block) - value_counts.max()) * ad_count < MIN_GROUP_SIZE * len(block):
            return ColumnReduction([], torch.zeros(0, 1), block[:, :0])
    half_range = (column.maximum - column.minimum) / 2
    minimum = -_round_up(-column.minimum, half_range)
    maximum = _round_up(column.maximum, half_range)
    return ColumnReduction([replace(column, minimum=minimum, maximum=maximum)], torch.eye(1), block)


def _round_up(value: float, max_step: float) -> float:
    """Round up to a multiple of the largest power of ten that exceeds neither `max_step` nor `abs(value)`."""
    if value == 0:
        return value
    step = 10.0 ** math.floor(math.log10(min(max_step, abs(value))))
    return round(math.ceil(value / step) * step, _DECIMAL_DIGITS)


def _count_categories(model: Model, column: ColumnEncoder, block: Tensor) -> np.ndarray:
    """Return a lower bound on each category's ad count, which a model does not store.

    The count of filled cells is a multiple of every frequency's denominator. The inducing points are a sample of ads.
    """
    ad_count = len(model.reference_set.ids)
    frequencies = np.array(column.mean)
    denominator = math.lcm(*(Fraction(frequency).limit_denominator(ad_count).denominator for frequency in column.mean))
    sample_counts = _decode_categories(column, block).sum(0).numpy()
    return np.maximum((frequencies * denominator).round(), sample_counts)


def _decode_categories(column: ColumnEncoder, block: Tensor) -> Tensor:
    """Return the (ads, categories) one-hot mask. The encoding of an ad's own category is 1 - frequency."""
    return block > (1 - torch.tensor(column.mean)) / 2


def _reduce_categorical_column(column: ColumnEncoder, block: Tensor, counts: np.ndarray) -> ColumnReduction:
    """An ad of a rare category becomes one with a blank cell. Every other ad keeps its original encoding."""
    kept_mask = torch.from_numpy(counts >= MIN_GROUP_SIZE)
    frequencies = torch.tensor(column.mean)
    expansion = torch.eye(len(frequencies))[kept_mask]
    # A kept category's reduced encoding sums to the rare categories' total frequency, and a blank's to zero.
    expansion[:, ~kept_mask] = -frequencies[~kept_mask] / (1 - frequencies[kept_mask].sum())
    rows = block[:, kept_mask] * _decode_categories(column, block)[:, kept_mask].any(1, keepdim=True)
    categories = np.array(column.categories, object)[kept_mask.numpy()].tolist()
    reduced = replace(column, categories=categories, mean=np.array(column.mean)[kept_mask.numpy()].tolist())
    return ColumnReduction([reduced] if categories else [], expansion, rows)

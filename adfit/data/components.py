"""Group ids from shared values and from pairs of rows. A code is a value's index, or BLANK_CODE."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

BLANK_CODE = -1
_MAX_JOINED_FRACTION = 0.5  # of all rows, in one group
_MAX_GROWTH_FRACTION = 0.1  # of all rows, added to a group that is already near or above _MAX_JOINED_FRACTION


def encode_values(values: np.ndarray) -> np.ndarray:
    """Return a code for each string in `values`, with BLANK_CODE for ""."""
    return pd.factorize(np.where(values == "", np.array(None), values))[0]


def coalesce_codes(codes: np.ndarray, fallback_codes: np.ndarray) -> np.ndarray:
    """Replace blank `codes` with `fallback_codes`, renumbered so that the two share no value."""
    shifted_codes = np.where(fallback_codes == BLANK_CODE, BLANK_CODE, fallback_codes + codes.max(initial=0) + 1)
    return np.where(codes == BLANK_CODE, shifted_codes, codes)


def intersect_codes(left_codes: np.ndarray, right_codes: np.ndarray) -> np.ndarray:
    """Return a code for each distinct pair of codes. It is blank where both are."""
    pair_numbers = (left_codes + 1).astype(np.int64) * (right_codes.max(initial=0) + 2) + right_codes + 1
    return np.where(pair_numbers == 0, BLANK_CODE, pd.factorize(pair_numbers)[0])


def count_distinct_by_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of distinct `values` among the rows that have its code."""
    return pd.Series(values).groupby(codes).transform("nunique").to_numpy()


def get_largest_group_size(group_ids: np.ndarray) -> int:
    return int(np.bincount(group_ids).max())


def connect_pairs(pairs: np.ndarray, row_count: int) -> np.ndarray:
    """Return each row's connected component in the graph whose edges are `pairs`, of shape (2, edges)."""
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(row_count, row_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def connect_rows(*code_arrays: np.ndarray) -> np.ndarray:
    """Return one id for all rows that share a non-blank code in any of `code_arrays`, directly or transitively."""
    pairs = []
    for codes in code_arrays:
        rows = np.flatnonzero(codes != BLANK_CODE)
        _, first_indices, inverse = np.unique(codes[rows], return_index=True, return_inverse=True)
        pairs.append(np.stack([rows, rows[first_indices][inverse]]))
    return connect_pairs(np.hstack(pairs), len(code_arrays[0]))


def join_unless_chained(group_ids: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Join the groups that share a code. If that chains most rows into one group, return `group_ids` unchanged."""
    joined_ids = connect_rows(group_ids, codes)
    row_count = len(group_ids)
    max_size = max(
        _MAX_JOINED_FRACTION * row_count, get_largest_group_size(group_ids) + _MAX_GROWTH_FRACTION * row_count
    )
    return joined_ids if get_largest_group_size(joined_ids) <= min(max_size, row_count - 1) else group_ids

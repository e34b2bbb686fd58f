"""Matching ad ids that differ only in their Unicode form: macOS stores が as two code points, and a table as one."""

import unicodedata

import numpy as np
import pandas as pd


def normalize_id(ad_id: str) -> str:
    return unicodedata.normalize("NFC", ad_id)


def factorize_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index into the distinct ids, and those ids in their first spelling."""
    spelling_indices, spellings = pd.factorize(ids)
    id_indices, _ = pd.factorize(np.array(list(map(normalize_id, spellings)), object))
    _, first_indices = np.unique(id_indices, return_index=True)
    return id_indices[spelling_indices], spellings[first_indices]

"""Synthetic results of 23 questions for 11 audiences, and the patterns in which such results are missing."""

import numpy as np
import pandas as pd

from bench.synthetic_cache import MODALITIES

QUESTION_COUNT = 23
AUDIENCE_COUNT = 11
_WAVE_COUNT = 8
_SMALL_AUDIENCE_COUNT = 3
_SMALL_AUDIENCE_MISSING_FRACTION = 0.7
_SPARSE_LABEL_COUNT = 40


def generate_survey_labels(table: pd.DataFrame, seed: int = 1) -> pd.DataFrame:
    """Return rates for the ads of `build_synthetic_cache`. Each question mixes the modalities in its own way."""
    rng = np.random.default_rng(seed)
    effects = table[[f"by_{modality}" for modality in MODALITIES]].to_numpy()
    question_rates = effects @ rng.dirichlet(np.ones(len(MODALITIES)), QUESTION_COUNT).T
    question_rates += rng.normal(0, 0.03, question_rates.shape)
    rates = question_rates.repeat(AUDIENCE_COUNT, axis=1)
    names = [f"q{question}@A{audience}" for question, audience in np.ndindex(QUESTION_COUNT, AUDIENCE_COUNT)]
    return pd.DataFrame(rates + rng.normal(0, 0.04, rates.shape), columns=names).clip(0, 1).round(4)


def generate_missing_masks(ad_count: int, seed: int = 2) -> dict[str, np.ndarray]:
    """Return (ads, targets) masks by name. The first is that of the complete table."""
    rng = np.random.default_rng(seed)
    shape = (ad_count, QUESTION_COUNT * AUDIENCE_COUNT)
    questions, audiences = np.divmod(np.arange(shape[1]), AUDIENCE_COUNT)
    masks = {"none": np.zeros(shape, bool)}
    masks |= {f"{fraction:.1%} scattered": rng.random(shape) < fraction for fraction in (0.001, 0.05, 0.3)}
    unsurveyed_mask = rng.random((ad_count, AUDIENCE_COUNT)) < _SMALL_AUDIENCE_MISSING_FRACTION
    masks["small audiences"] = unsurveyed_mask[:, audiences] & (audiences >= AUDIENCE_COUNT - _SMALL_AUDIENCE_COUNT)
    unasked_mask = rng.permuted(np.tile(np.arange(_WAVE_COUNT) % 2 == 0, (QUESTION_COUNT, 1)), axis=1)
    masks["waves"] = unasked_mask[questions][:, rng.integers(_WAVE_COUNT, size=ad_count)].T
    masks["disjoint sets"] = rng.integers(2, size=(ad_count, 1)) != questions % 2
    combined_mask = masks["5.0% scattered"] | masks["small audiences"] | masks["waves"] | masks["disjoint sets"]
    masks |= {"one sparse target": np.zeros(shape, bool), "all combined": combined_mask}
    for name in ("one sparse target", "all combined"):
        masks[name][:, 0] = np.arange(ad_count) >= _SPARSE_LABEL_COUNT
    return masks

"""Generates the demo's ads. Survey results are a linear function of one or more features per modality, plus noise."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from adfeat.demo.rendering import CLIP_SECONDS, ClipSpec
from adfeat.table.ads import SYNTHETIC_COLUMN

CLIPS_DIRECTORY_NAME = "clips"

_PRODUCTS_BY_CATEGORY = {"drinks": "coffee", "food": "noodles", "cars": "van", "finance": "savings plan"}
_NEUTRAL_CAPTIONS = ["On sale from spring", "Since 1962", "See our website"]
_DISCOUNT_CAPTIONS = ["Half price today!", "50% off this week!"]
_NEUTRAL_NARRATIONS = ["Here is our new {}.", "This {} is made in our own factory."]
_EMOTIONAL_NARRATIONS = ["Share the joy of our {} with those you love!"]

_ADVERTISER_COUNT = 32
_MAX_CAST_COUNT = 2
_CAST_POPULARITY_RANGE = (0.1, 0.9)
_LOG_GRP_RANGE = (4, 7)
_REFERENCE_GRP = 250
_LOGO_SECONDS = 2
_FIRST_AIR_DATE = date(2020, 1, 1)
_AIR_DATE_RANGE_DAYS = 1800

# Columns: intercept, logo, jingle, discount, emotional narration, cast popularity, log(GRP / _REFERENCE_GRP).
_COEFFICIENTS_BY_TARGET = {
    "recognition": (0.30, 0.14, 0.08, 0.00, 0.00, 0.06, 0.05),
    "willingness": (0.18, 0.12, 0.06, 0.08, 0.03, 0.03, 0.02),
    "interest": (0.25, 0.08, 0.03, 0.05, 0.08, 0.02, 0.01),
    "favorability": (0.35, 0.05, 0.10, 0.00, 0.07, 0.08, 0.00),
}
_TARGET_NOISE_STD = 0.02

_COMPARISON_AD_INDEX = 10**6  # above the index of any training ad
_COMPARISON_LOGO_TIMES_SECONDS = (6, 14)


@dataclass(frozen=True)
class SyntheticAd:
    ad_id: str
    clip: ClipSpec
    cells: dict[str, object]  # all columns except `id` and `video`

    @property
    def relative_clip_path(self) -> str:
        return f"{CLIPS_DIRECTORY_NAME}/{self.ad_id}.mp4"

    def to_row(self) -> dict[str, object]:
        return {"id": self.ad_id, "video": self.relative_clip_path, **self.cells}


def generate_ad(ad_index: int) -> SyntheticAd:
    """Return the ad that is seeded by `ad_index`. Reordering the random draws changes the archive."""
    rng = np.random.default_rng(ad_index)
    has_logo, has_jingle, has_discount, is_emotional = rng.integers(2, size=4).astype(bool).tolist()
    advertiser_index = int(rng.integers(_ADVERTISER_COUNT))
    category = list(_PRODUCTS_BY_CATEGORY)[advertiser_index % len(_PRODUCTS_BY_CATEGORY)]
    cast_count = int(rng.integers(_MAX_CAST_COUNT + 1))
    grp = round(np.exp(rng.uniform(*_LOG_GRP_RANGE)))
    cast_popularity = round(rng.uniform(*_CAST_POPULARITY_RANGE), 2) if cast_count else 0.0
    logo_times_seconds = rng.choice(CLIP_SECONDS, _LOGO_SECONDS, replace=False).tolist() if has_logo else []
    caption = str(rng.choice(_DISCOUNT_CAPTIONS if has_discount else _NEUTRAL_CAPTIONS))
    narration_template = rng.choice(_EMOTIONAL_NARRATIONS if is_emotional else _NEUTRAL_NARRATIONS)
    cells: dict[str, object] = {
        "text": caption,
        "narration": narration_template.format(_PRODUCTS_BY_CATEGORY[category]),
        "grp": grp,
        "category": category,
        "series": rng.choice(["single", "series"]),
        "pattern": rng.choice(["all day", "evenings", "weekends"]),
        "cast_count": cast_count,
        "cast_popularity": cast_popularity,
        "advertiser": f"Brand {advertiser_index + 1}",
        "date": str(_FIRST_AIR_DATE + timedelta(days=int(rng.integers(_AIR_DATE_RANGE_DAYS)))),
        SYNTHETIC_COLUMN: "yes",
    }
    features = [1, has_logo, has_jingle, has_discount, is_emotional, cast_popularity, np.log(grp / _REFERENCE_GRP)]
    cells.update(_simulate_targets(features, rng))
    clip = ClipSpec(seed=ad_index, logo_times_seconds=tuple(logo_times_seconds), has_jingle=has_jingle, caption=caption)
    return SyntheticAd(f"ad{ad_index:03}", clip, cells)


def _simulate_targets(features: list[float], rng: np.random.Generator) -> dict[str, float]:
    return {
        target: round(np.dot(coefficients, features) + rng.normal(0, _TARGET_NOISE_STD), 3)
        for target, coefficients in _COEFFICIENTS_BY_TARGET.items()
    }


def generate_comparison_cuts() -> list[SyntheticAd]:
    """Return two cuts of an ad with no air date or survey results. Only the second has a logo and a jingle."""
    ad = generate_ad(_COMPARISON_AD_INDEX)
    excluded_columns = {"date", *_COEFFICIENTS_BY_TARGET}
    cells = {column: value for column, value in ad.cells.items() if column not in excluded_columns}
    unbranded_clip = replace(ad.clip, logo_times_seconds=(), has_jingle=False)
    branded_clip = replace(ad.clip, logo_times_seconds=_COMPARISON_LOGO_TIMES_SECONDS, has_jingle=True)
    return [SyntheticAd("cut-a", unbranded_clip, cells), SyntheticAd("cut-b", branded_clip, cells)]

"""What training, evaluation and scoring return. They are plain data, and their attributes match their JSON keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from adfeat.display import Tabular

if TYPE_CHECKING:
    from adfeat.media.clip import DecodedClip

WIN_PROBABILITY_THRESHOLD = 0.9
_EXTREME_PROBABILITY = 0.01
_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True)
class RegressionMetrics:
    """The accuracy of held-out predictions of one target. A metric is None where it is undefined.

    Attributes:
        n: The number of held-out ads with a label.
        r: Pearson's correlation.
        r_low: The lower bound of its 95% interval, from a jackknife over the split's groups.
        r_high: The upper bound.
        spearman: Spearman's correlation.
        mse: The mean squared error.
        pairs: The fraction of pairs in which the better ad has the higher score. A tie counts half.
        coverage: The fraction of labels within their 90% intervals.
    """

    n: int
    r: float | None = None
    r_low: float | None = None
    r_high: float | None = None
    spearman: float | None = None
    mse: float | None = None
    pairs: float | None = None
    coverage: float | None = None


@dataclass(frozen=True)
class TargetEvaluation:
    """The evaluation of one target.

    Attributes:
        model: The model's metrics.
        baselines: Each baseline's metrics, by name.
        verdict: A sentence that compares them.
        ceiling: The highest r that the survey's sampling noise allows, if the respondent counts are known.
        scale: The scale that the target was modeled on, as `Selection.scale` names it. If the folds inferred
            different ones, they are joined by " or ", the most frequent first.
    """

    model: RegressionMetrics
    baselines: dict[str, RegressionMetrics]
    verdict: str
    ceiling: float | None
    scale: str


@dataclass(frozen=True)
class CurvePoint:
    """The Gaussian process's r by target, when it is trained on `ads` ads."""

    ads: int
    r: dict[str, float | None]


@dataclass(frozen=True)
class RunInfo:
    """The data and options of a run.

    Attributes:
        table: The table's file name.
        recipe: The recipe's name.
        split_by: What the ads were split by.
        folds: The number of folds, or None for a single split.
        ads: The number of ads in "all", and in each part of the split.
        encoders: Each stream's encoder.
        sound_trained_on: The data set that SoundNet was pretrained on, if it is used.
        synthetic: Whether the table is marked as synthetic.
    """

    table: str
    recipe: str
    split_by: str
    folds: int | None
    ads: dict[str, int]
    encoders: dict[str, str]
    sound_trained_on: str | None
    synthetic: bool


@dataclass(frozen=True)
class HeldOutPredictions:
    """The test rows of all splits. `actual`, `scores`, `low` and `high` have the shape (ads, targets)."""

    ids: np.ndarray
    folds: np.ndarray  # from 1
    actual: np.ndarray
    scores: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, repr=False)
class Evaluation(Tabular):
    """What `adfit.train` and `adfit.evaluate` return.

    Attributes:
        setting: The run's data and options.
        targets: Each target's metrics and verdict.
        network_share: The network's weight in each target's score.
        learning_curve: The accuracy with fewer training ads.
        held_out: Each held-out ad's labels and scores.
        beta: Each modality's mean attention weight, over the ads that have it. None without a single network.
        alpha: The attention weights of the frames, for a few ads by id.
    """

    setting: RunInfo
    targets: dict[str, TargetEvaluation]
    network_share: dict[str, float]
    learning_curve: list[CurvePoint]
    held_out: HeldOutPredictions
    beta: dict[str, float] | None
    alpha: dict[str, np.ndarray]

    def to_frame(self) -> pd.DataFrame:
        """Return a row of metrics for the model and for each baseline, for each target."""
        rows = [
            {"target": target, "predictor": name} | vars(metrics)
            for target, evaluation in self.targets.items()
            for name, metrics in ({"model": evaluation.model} | evaluation.baselines).items()
        ]
        return pd.DataFrame(rows)


@dataclass(frozen=True, repr=False)
class Ablation(Tabular):
    """What `adfit.ablate` returns.

    Attributes:
        setting: The run's data and options.
        variants: The metrics by variant, then by target.
    """

    setting: RunInfo
    variants: dict[str, dict[str, RegressionMetrics]]

    def to_frame(self) -> pd.DataFrame:
        """Return a row of metrics for each variant and target."""
        rows = [
            {"variant": variant, "target": target} | vars(metrics)
            for variant, targets in self.variants.items()
            for target, metrics in targets.items()
        ]
        return pd.DataFrame(rows).drop(columns="coverage")


@dataclass(frozen=True)
class Score:
    """One ad's predicted result for one target, in the labels' units.

    Attributes:
        score: The expected result.
        low: The lower bound of its 90% interval.
        high: The upper bound.
        percentile: The percentage of training ads with a lower result.
        category_percentile: The same within the ad's category, or NaN if that has too few training ads.
    """

    score: float
    low: float
    high: float
    percentile: float
    category_percentile: float


@dataclass(frozen=True)
class ScoredAd:
    """One ad's scores.

    Attributes:
        scores: The score for each target.
        missing: The model's inputs that the ad lacks.
        unusual: The inputs in which it is unlike the training ads.
        adjustments: What was cut, cropped or left unread in its clip.
    """

    scores: dict[str, Score]
    missing: list[str]
    unusual: list[str]
    adjustments: list[str]


@dataclass(frozen=True, repr=False)
class Predictions(Tabular):
    """What `adfit.predict` returns.

    Attributes:
        table: A row for each ad, in the input's order. The row of a failed ad has only its id.
        failures: The reason for each failed ad, by id.
    """

    table: pd.DataFrame
    failures: dict[str, str]

    def to_frame(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table


@dataclass(frozen=True)
class CutResult(Score):
    """One cut's score for one target, relative to the other cuts.

    Attributes:
        p_best: The probability that this cut is the best.
        against: The id of the best other cut.
        difference: This cut's score minus that cut's.
        difference_low: The lower bound of the difference's 90% interval.
        difference_high: The upper bound.
    """

    p_best: float
    against: str
    difference: float
    difference_low: float
    difference_high: float


@dataclass(frozen=True)
class TargetComparison:
    """The comparison for one target.

    Attributes:
        winner: The id of the cut that is best with a probability of at least 90%, or None.
        verdict: The same as a sentence.
        ads: Each cut's result, by id.
    """

    winner: str | None
    verdict: str
    ads: dict[str, CutResult]


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """What `adfit.compare` returns.

    Attributes:
        targets: The comparison for each target.
        dropped: The inputs that were ignored because only some cuts have them.
        missing: The inputs that no cut has.
        unusual: The inputs in which a cut is unlike the training ads, by id.
        adjustments: What was cut, cropped or left unread in a cut's clip, by id.
        synthetic: Whether the model was trained on synthetic data.
    """

    targets: dict[str, TargetComparison]
    dropped: list[str]
    missing: list[str]
    unusual: dict[str, list[str]]
    adjustments: dict[str, list[str]]
    synthetic: bool

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each target and cut."""
        rows = [
            {"target": target, "id": ad_id, "winner": ad_id == comparison.winner} | vars(cut)
            for target, comparison in self.targets.items()
            for ad_id, cut in comparison.ads.items()
        ]
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class Neighbor:
    """A training ad, with its `actual` result for each target."""

    id: str
    category: str
    actual: dict[str, float]


@dataclass(frozen=True)
class GrpCurve:
    """For each target, the `scores` at the values in `grp`."""

    grp: np.ndarray
    scores: dict[str, np.ndarray]


@dataclass(frozen=True)
class Explanation(ScoredAd):
    """One ad's scores and their causes. `seconds`, `importance` and `alpha` are None for an ad without frames.

    Attributes:
        seconds: The time of each sampled frame in the file, which includes any leader.
        importance: For each target and frame, the score minus the score with that frame black.
        alpha: The attention weight of each frame. None for a model without a network.
        beta: The attention weight of each modality. None for a model without a network.
        without: By modality and target, the score minus the score without that modality.
        similar: The nearest training ads.
        grp_curve: The scores over the range of GRP in training. None if GRP is not an input.
    """

    seconds: np.ndarray | None
    importance: dict[str, np.ndarray] | None
    alpha: np.ndarray | None
    beta: dict[str, float] | None
    without: dict[str, dict[str, float]]
    similar: list[Neighbor]
    grp_curve: GrpCurve | None


@dataclass(frozen=True, repr=False)
class Explanations(Tabular):
    """What `adfit.explain` returns.

    Attributes:
        ads: Each ad's explanation, by id.
        network_share: The network's weight in each target's score.
        synthetic: Whether the model was trained on synthetic data.
        failures: The reason for each ad that could not be read, by id.
    """

    ads: dict[str, Explanation]
    network_share: dict[str, float]
    synthetic: bool
    failures: dict[str, str]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each ad and target: the score, and what it loses without each modality."""
        rows = []
        for ad_id, ad in self.ads.items():
            for target, score in ad.scores.items():
                losses = {f"without_{modality}": values[target] for modality, values in ad.without.items()}
                rows.append({"id": ad_id, "target": target} | vars(score) | losses)
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class ScoringReport:
    """The content of the report of `compare` or `explain`."""

    explanations: Explanations  # of the ads that the report shows
    clips: dict[str, DecodedClip]  # of those whose file can be decoded
    total_ad_count: int
    comparison: Comparison | None
    has_network: bool
    audio_pretraining_dataset: str | None


def format_probability(probability: float) -> str:
    """Round down, so that 89.7% is never shown as the threshold of 90%."""
    if probability > 1 - _EXTREME_PROBABILITY:
        return f"over {1 - _EXTREME_PROBABILITY:.0%}"
    if probability < _EXTREME_PROBABILITY:
        return f"under {_EXTREME_PROBABILITY:.0%}"
    return f"{int(100 * probability + _ROUNDING_TOLERANCE)}%"

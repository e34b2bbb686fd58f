"""Which cut is best, and with what probability."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri

from adfeat.errors import ModelError
from adfit.data.features import AdFeatures
from adfit.data.scale import IDENTITY_LINK, TargetScale
from adfit.model.model import Model
from adfit.model.uncertainty import COVERAGE, NORMAL_HALF_WIDTH
from adfit.results import WIN_PROBABILITY_THRESHOLD, Comparison, CutResult, Score, TargetComparison, format_probability
from adfit.scoring.scores import score_ads

MAX_CUTS = 100
_QUADRATURE_POINTS = np.linspace(-8, 8, 161)  # in standard deviations
_INTERVAL_QUANTILES = ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
# Equally probable values of two independent standard normal variables
_DIFFERENCE_POINTS = ndtri((np.arange(200) + 0.5) / 200)[:, None]
_MIDPOINT_POINTS = ndtri((np.arange(21) + 0.5) / 21)


@dataclass(frozen=True)
class _OutcomeModel:
    """The cuts' results for one target. Under the link, each is its center plus a shared and an independent error."""

    scale: TargetScale
    centers: dict[str, float]  # by id
    independent_std: float
    shared_std: float

    def compute_lead_interval(self, ad_id: str, other_id: str) -> tuple[float, float]:
        """Return the interval of one cut's result minus another's, in the labels' units."""
        center = self.centers[ad_id]
        other_center = self.centers[other_id]
        difference_std = np.sqrt(2) * self.independent_std
        if self.scale.link == IDENTITY_LINK:  # the shared error cancels
            low, high = center - other_center + difference_std * ndtri(_INTERVAL_QUANTILES)
            return float(low), float(high)
        midpoint_std = np.hypot(self.shared_std, difference_std / 2)
        midpoints = (center + other_center) / 2 + midpoint_std * _MIDPOINT_POINTS
        differences = center - other_center + difference_std * _DIFFERENCE_POINTS
        results = self.scale.convert_to_labels(midpoints + differences / 2)
        other_results = self.scale.convert_to_labels(midpoints - differences / 2)
        low, high = np.quantile(results - other_results, _INTERVAL_QUANTILES, method="hazen")
        return float(low), float(high)


def check_cut_count(cut_count: int) -> None:
    if not 2 <= cut_count <= MAX_CUTS:
        raise ModelError(f"a comparison takes 2 to {MAX_CUTS} cuts, not {cut_count:,}. adfit predict takes any number.")


def select_shared_inputs(model: Model, ads: AdFeatures) -> tuple[AdFeatures, list[str]]:
    """Drop the inputs that only some ads have, so that none wins by a filled cell. Also return their names."""
    missing_masks = zip(model.predictor.input_names, model.predictor.get_missing_mask(ads).T)
    dropped_inputs = [name for name, mask in missing_masks if mask.any() and not mask.all()]
    return ads.drop_inputs(dropped_inputs), dropped_inputs


def compare_ads(model: Model, ads: AdFeatures, campaigns: np.ndarray) -> Comparison:
    ads, dropped_inputs = select_shared_inputs(model, ads)
    table = score_ads(model, ads)
    outcome_models = _build_outcome_models(model, ads, table.centers, is_one_campaign=len(set(campaigns)) == 1)
    cuts = {ad_id: table.get_ad(row_index) for row_index, ad_id in enumerate(table.ids)}
    return Comparison(
        targets={
            target: _compare_scores({ad_id: cut.scores[target] for ad_id, cut in cuts.items()}, outcomes)
            for target, outcomes in zip(table.targets, outcome_models)
        },
        dropped=dropped_inputs,
        missing=[name for name in table.missing_inputs[0] if name not in dropped_inputs],
        unusual={ad_id: cut.unusual for ad_id, cut in cuts.items() if cut.unusual},
        adjustments={ad_id: cut.adjustments for ad_id, cut in cuts.items() if cut.adjustments},
        synthetic=model.provenance.is_synthetic,
    )


def compute_win_probabilities(scores: np.ndarray, error_std: float) -> np.ndarray:
    """Integrate over each cut's error the probability that all others are lower. Errors are independent normal."""
    standardized_leads = (scores[:, None] - scores)[..., None] / error_std + _QUADRATURE_POINTS
    log_probabilities = log_ndtr(standardized_leads).sum(axis=1) - log_ndtr(_QUADRATURE_POINTS)  # excludes itself
    probabilities = np.exp(log_probabilities - _QUADRATURE_POINTS**2 / 2).sum(axis=1)
    return probabilities / probabilities.sum()


def _build_outcome_models(
    model: Model, ads: AdFeatures, centers: np.ndarray, is_one_campaign: bool
) -> list[_OutcomeModel]:
    """Return one for each target. All of `ads` have the same inputs."""
    predictor = model.predictor
    calibration = model.calibration
    correlation = calibration.campaign_correlation if is_one_campaign else 0.0
    error_stds = calibration.rmse * calibration.compute_inflation(predictor.get_missing_mask(ads))[0]
    independent_stds = error_stds * np.sqrt(1 - correlation)
    shared_stds = np.hypot(error_stds * np.sqrt(correlation), calibration.drift_half_width / NORMAL_HALF_WIDTH)
    return [
        _OutcomeModel(scale, dict(zip(ads.ids, centers[:, index])), independent_stds[index], shared_stds[index])
        for index, scale in enumerate(predictor.scales)
    ]


def _compare_scores(scores: dict[str, Score], outcomes: _OutcomeModel) -> TargetComparison:
    probabilities = compute_win_probabilities(np.array(list(outcomes.centers.values())), outcomes.independent_std)
    leader, runner_up = sorted(scores, key=lambda ad_id: -scores[ad_id].score)[:2]
    cuts = {}
    for (ad_id, score), probability in zip(scores.items(), probabilities.tolist()):
        best_other = runner_up if ad_id == leader else leader
        low, high = outcomes.compute_lead_interval(ad_id, best_other)
        cuts[ad_id] = CutResult(
            **vars(score),
            p_best=probability,
            against=best_other,
            difference=score.score - scores[best_other].score,
            difference_low=low,
            difference_high=high,
        )
    chance = format_probability(cuts[leader].p_best)
    if cuts[leader].p_best >= WIN_PROBABILITY_THRESHOLD:
        return TargetComparison(leader, f"{leader} wins: the chance that it is best is {chance}.", cuts)
    return TargetComparison(None, f"Too close to call: no cut has a better chance than {chance}.", cuts)

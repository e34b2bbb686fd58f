import numpy as np
import pytest

from adfit.evaluation.metrics import GroupedEvaluator


def test_metrics_match_values_computed_by_hand():
    evaluator = GroupedEvaluator(labels=np.array([1, 2, 3, 3, np.nan]), group_ids=np.arange(5))
    covered_mask = np.array([True, False, True, True, False])
    metrics = evaluator.compute_metrics(np.array([1.0, 3, 3, 2, 9]), covered_mask)
    assert metrics.n == 4
    assert metrics.mse == pytest.approx(0.5)
    assert metrics.r == pytest.approx(1.75 / 2.75)
    assert metrics.spearman == pytest.approx(0.5)
    assert metrics.pairs == pytest.approx(3.5 / 5)  # of the 5 pairs with unequal labels, 3 are concordant and 1 is tied
    assert metrics.coverage == pytest.approx(0.75)


def test_correlation_interval_is_wider_for_grouped_ads():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=40).repeat(10)
    predictions = labels + rng.normal(size=40).repeat(10)
    ungrouped = GroupedEvaluator(labels, np.arange(400)).compute_metrics(predictions)
    grouped = GroupedEvaluator(labels, np.arange(400) // 10).compute_metrics(predictions)
    assert grouped.r_high - grouped.r_low > 2 * (ungrouped.r_high - ungrouped.r_low)


@pytest.mark.parametrize(
    ("ad_count", "prediction_scale", "expected"),
    [
        (100, 1 / 3, "The model does no better than GRP alone."),
        (100, 0.75, "The model beats every baseline. Against the best, GRP alone, its squared error is 75% smaller."),
        (9, 1, "Too few ads to tell how good the model is (9 held out)."),
    ],
)
def test_verdict_compares_the_model_with_the_best_baseline(ad_count, prediction_scale, expected):
    labels = np.random.default_rng(0).normal(size=ad_count)
    baselines = {"the mean": np.zeros(ad_count), "GRP alone": labels / 2}
    evaluator = GroupedEvaluator(labels, np.arange(ad_count))
    assert evaluator.describe_gain(prediction_scale * labels, baselines) == expected


def test_coverage_is_reported_only_if_significantly_too_low():
    evaluator = GroupedEvaluator(np.zeros(225), np.arange(225))  # the standard error is 0.02, so the limit is 0.83
    assert evaluator.describe_coverage(0.84) == ""
    assert "too narrow: they held 82%" in evaluator.describe_coverage(0.82)

"""Results as tables of text, for both the terminal and the pages."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from adfit.report.formatting import MISSING_VALUE, format_number, format_signed, select_primary_targets
from adfit.results import (
    Ablation,
    Evaluation,
    Explanation,
    GrpCurve,
    RegressionMetrics,
    Score,
    TargetComparison,
    format_probability,
)

_SCORE_HEADERS = ["score", "90% interval", "percentile", "in category"]
_METRIC_HEADERS = ["r", "95% interval", "Spearman", "MSE", "better of two", "within interval"]
_LARGEST_ERROR_COUNT = 5
_GRP_ROW_STRIDE = 3


@dataclass(frozen=True)
class TextTable:
    headers: list[str]
    rows: list[list[str]]

    def drop_empty_columns(self) -> "TextTable":
        indices = [
            index
            for index in range(len(self.headers))
            if any(row[index] not in ("", MISSING_VALUE) for row in self.rows)
        ]
        rows = [[row[index] for index in indices] for row in self.rows]
        return TextTable([self.headers[index] for index in indices], rows)


def build_metrics_table(evaluation: Evaluation) -> TextTable:
    primary_targets = select_primary_targets(evaluation.targets)
    rows = []
    for target, result in evaluation.targets.items():
        rows.append([target, "model", *_format_metrics(result.model)])
        if target in primary_targets:
            rows += [["", name, *_format_metrics(metrics)] for name, metrics in result.baselines.items()]
    return TextTable(["target", "from", *_METRIC_HEADERS], rows)


def build_learning_curve_table(evaluation: Evaluation) -> TextTable:
    points = evaluation.learning_curve
    rows = [[f"{point.ads:,}", *(format_number(r, ".3f") for r in point.r.values())] for point in points]
    return TextTable(["training ads", *points[0].r], rows)


def build_largest_errors_table(evaluation: Evaluation) -> TextTable:
    held_out = evaluation.held_out
    rows = []
    for target in select_primary_targets(evaluation.targets):
        target_index = list(evaluation.targets).index(target)
        actual = held_out.actual[:, target_index]
        scores = held_out.scores[:, target_index]
        for index in np.argsort(-np.abs(actual - scores))[:_LARGEST_ERROR_COUNT]:
            if not np.isnan(actual[index]):
                rows.append([target, held_out.ids[index], format_number(actual[index]), format_number(scores[index])])
    return TextTable(["target", "ad", "actual", "predicted"], rows)


def build_ablation_table(ablation: Ablation) -> TextTable:
    table = TextTable(["inputs"], [[name] for name in ablation.variants])
    for target in select_primary_targets(next(iter(ablation.variants.values()))):
        table.headers.extend([f"{target} r", "MSE"])
        for row, metrics in zip(table.rows, ablation.variants.values()):
            row += [format_number(metrics[target].r, ".3f"), format_number(metrics[target].mse)]
    return table


def build_scores_table(scores: Mapping[str, Score]) -> TextTable:
    rows = []
    for target, score in scores.items():
        question, _, audience = target.partition("@")
        rows.append([question, audience, *_format_score(score)])
    return TextTable(["target", "audience", *_SCORE_HEADERS], rows).drop_empty_columns()


def build_comparison_table(comparison: TargetComparison) -> TextTable:
    rows = []
    for ad_id, cut in comparison.ads.items():
        differences = (cut.difference, cut.difference_low, cut.difference_high)
        lead, low, high = (_format_difference(value, cut) for value in differences)
        rows.append([ad_id, *_format_score(cut), f"{lead} ({low} to {high})", format_probability(cut.p_best)])
    return TextTable(["cut", *_SCORE_HEADERS, "lead over the best other", "chance of best"], rows).drop_empty_columns()


def build_modality_table(ad: Explanation) -> TextTable:
    targets = select_primary_targets(ad.scores)
    rows = []
    for modality, effects in ad.without.items():
        cells = [_format_difference(effects[target], ad.scores[target]) for target in targets]
        rows.append([modality, *cells, format_number((ad.beta or {}).get(modality), ".2f")])
    return TextTable(["modality", *targets, "β"], rows).drop_empty_columns()


def build_frame_table(ad: Explanation) -> TextTable:
    assert ad.seconds is not None and ad.importance is not None
    targets = select_primary_targets(ad.scores)
    rows = []
    for index, time_seconds in enumerate(ad.seconds):
        cells = [_format_difference(ad.importance[target][index], ad.scores[target]) for target in targets]
        rows.append(
            [f"{time_seconds:.1f}", *cells, format_number(None if ad.alpha is None else ad.alpha[index], ".3f")]
        )
    return TextTable(["second", *targets, "α"], rows).drop_empty_columns()


def build_neighbors_table(ad: Explanation) -> TextTable:
    targets = select_primary_targets(ad.scores)
    rows = [
        [neighbor.id, neighbor.category, *(format_number(neighbor.actual[target]) for target in targets)]
        for neighbor in ad.similar
    ]
    return TextTable(["past ad", "category", *targets], rows).drop_empty_columns()


def build_grp_table(curve: GrpCurve) -> TextTable:
    targets = select_primary_targets(curve.scores)
    rows = [
        [f"{curve.grp[index]:,.0f}", *(format_number(curve.scores[target][index]) for target in targets)]
        for index in range(0, len(curve.grp), _GRP_ROW_STRIDE)
    ]
    return TextTable(["GRP", *targets], rows)


def _format_metrics(metrics: RegressionMetrics) -> list[str]:
    interval = f"{format_number(metrics.r_low, '.2f')} to {format_number(metrics.r_high, '.2f')}"
    return [
        format_number(metrics.r, ".3f"),
        MISSING_VALUE if metrics.r_low is None else interval,
        format_number(metrics.spearman, ".3f"),
        format_number(metrics.mse),
        format_number(metrics.pairs, ".0%"),
        format_number(metrics.coverage, ".0%"),
    ]


def _format_score(score: Score) -> list[str]:
    return [
        format_number(score.score),
        f"{format_number(score.low)} to {format_number(score.high)}",
        format_number(score.percentile, ".0f"),
        format_number(score.category_percentile, ".0f"),
    ]


def _format_difference(difference: float, score: Score) -> str:
    return format_signed(difference, score.high - score.low)

"""Printing results as terminal tables."""

from adfeat.cli.console import print_adjustments, print_line, print_table
from adfit.report import tables
from adfit.report.formatting import describe_run, describe_scales, select_primary_targets
from adfit.report.notices import IMPORTANCE_CAVEAT, SYNTHETIC_NOTICE
from adfit.results import Ablation, Comparison, Evaluation, Explanations


def print_evaluation(evaluation: Evaluation) -> None:
    print_line(describe_run(evaluation.setting))
    print_line(describe_scales(evaluation))
    if not evaluation.setting.ads["test"]:
        print_line("No row is marked test, so there is no test score.")
    else:
        _print_text_table(tables.build_metrics_table(evaluation), "On held-out ads:")
        print_line()
        for target in select_primary_targets(evaluation.targets):
            result = evaluation.targets[target]
            ceiling = "" if result.ceiling is None else f" The survey's own noise allows r up to {result.ceiling:.2f}."
            print_line(f"{target}: {result.verdict}{ceiling}")
    if evaluation.setting.folds and evaluation.learning_curve:
        _print_text_table(tables.build_learning_curve_table(evaluation), "Learning curve (r of the closed-form head):")
    _print_synthetic_notice(evaluation.setting.synthetic)


def print_ablation(ablation: Ablation) -> None:
    _print_text_table(tables.build_ablation_table(ablation), describe_run(ablation.setting))
    if ablation.setting.sound_trained_on:
        print_line(f"\nAudio is encoded by a SoundNet trained on {ablation.setting.sound_trained_on}.")
    _print_synthetic_notice(ablation.setting.synthetic)


def print_comparison(comparison: Comparison) -> None:
    _print_names("Left out for all cuts, as not all have them", comparison.dropped)
    _print_names("Missing, so the intervals are wider", comparison.missing)
    for ad_id, inputs in comparison.unusual.items():
        _print_names(f"{ad_id} is unlike the training ads in", inputs)
    print_adjustments(comparison.adjustments)
    for target, result in comparison.targets.items():
        _print_text_table(tables.build_comparison_table(result), f"{target}: {result.verdict}")
    _print_synthetic_notice(comparison.synthetic)


def print_explanations(explanations: Explanations) -> None:
    for ad_id, ad in explanations.ads.items():
        _print_text_table(tables.build_scores_table(ad.scores), ad_id)
        _print_names("Missing, so the intervals are wider", ad.missing)
        _print_names("Unlike the training ads in", ad.unusual)
        print_adjustments({ad_id: ad.adjustments} if ad.adjustments else {})
        if ad.importance:
            title = "What each second adds (the score, minus the score with that frame black):"
            _print_text_table(tables.build_frame_table(ad), title)
        _print_text_table(tables.build_modality_table(ad), "What the score loses without each modality:")
        if ad.grp_curve:
            _print_text_table(tables.build_grp_table(ad.grp_curve), "At other GRP:")
        _print_text_table(tables.build_neighbors_table(ad), "The most similar past ads, and their actual results:")
    print_line(f"\n{IMPORTANCE_CAVEAT}")
    _print_synthetic_notice(explanations.synthetic)


def _print_text_table(table: tables.TextTable, title: str) -> None:
    if table.rows:
        print_table(table.headers, table.rows, title)


def _print_names(label: str, names: list[str]) -> None:
    if names:
        print_line(f"{label}: {', '.join(names)}.")


def _print_synthetic_notice(is_synthetic: bool) -> None:
    if is_synthetic:
        print_line(f"\n{SYNTHETIC_NOTICE}")

"""The HTML reports, each one self-contained file. matplotlib is imported only when a chart is drawn."""

from functools import cache
from itertools import islice
from typing import Any

import jinja2

from adfit.report import formatting, tables
from adfit.report.filmstrip import build_importance_bars, encode_thumbnails
from adfit.report.formatting import select_primary_targets
from adfit.report.notices import IMPORTANCE_CAVEAT, SYNTHETIC_NOTICE
from adfit.results import WIN_PROBABILITY_THRESHOLD, Ablation, Evaluation, ScoringReport


def render_template(name: str, **context: Any) -> str:
    return _get_environment().get_template(name).render(**context)


def render_evaluation_page(evaluation: Evaluation) -> str:
    from adfit.report import charts

    held_out = evaluation.held_out
    scatter_plots = []
    for target in select_primary_targets(evaluation.targets) if len(held_out.ids) else []:
        index = list(evaluation.targets).index(target)
        scatter_plots.append(charts.draw_scatter_plot(target, held_out.actual[:, index], held_out.scores[:, index]))
    has_curve = len(evaluation.learning_curve) > 1
    return render_template(
        "evaluation.html",
        result=evaluation,
        is_synthetic=evaluation.setting.synthetic,
        scatter_plots=scatter_plots,
        largest_errors=tables.build_largest_errors_table(evaluation),
        curve_chart=charts.draw_learning_curve(evaluation.learning_curve) if has_curve else None,
        alpha_chart=charts.draw_alpha_heatmap(evaluation.alpha) if evaluation.alpha else None,
        beta_chart=charts.draw_bar_chart(evaluation.beta, "mean β") if evaluation.beta else None,
    )


def render_ablation_page(ablation: Ablation) -> str:
    from adfit.report import charts

    bar_charts = []
    for target in select_primary_targets(next(iter(ablation.variants.values()))):
        correlations = {name: metrics[target].r or 0.0 for name, metrics in ablation.variants.items()}
        bar_charts.append(charts.draw_bar_chart(correlations, f"r, {target}"))
    return render_template("ablation.html", result=ablation, is_synthetic=ablation.setting.synthetic, charts=bar_charts)


def render_scoring_page(report: ScoringReport) -> str:
    from adfit.report import charts

    explanations = report.explanations
    ads = explanations.ads
    targets = select_primary_targets(explanations.network_share)
    curves = {ad_id: ad.grp_curve for ad_id, ad in islice(ads.items(), len(charts.COLORS)) if ad.grp_curve}
    return render_template(
        "compare.html" if report.comparison else "explain.html",
        ads=ads,
        total_ad_count=report.total_ad_count,
        comparison=report.comparison,
        win_threshold=WIN_PROBABILITY_THRESHOLD,
        targets=targets,
        is_synthetic=explanations.synthetic,
        audio_pretraining_dataset=report.audio_pretraining_dataset,
        network_weights=explanations.network_share if report.has_network else None,
        thumbnails={ad_id: encode_thumbnails(report.clips.get(ad_id)) for ad_id in ads},
        bars={target: build_importance_bars(ads, target) for target in targets},
        grp_charts=[charts.draw_grp_curves(target, curves) for target in targets] if curves else [],
    )


@cache
def _get_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("adfit.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.globals.update(
        tables=tables,
        format_number=formatting.format_number,
        describe_run=formatting.describe_run,
        describe_scales=formatting.describe_scales,
        select_primary_targets=select_primary_targets,
        synthetic_notice=SYNTHETIC_NOTICE,
        importance_caveat=IMPORTANCE_CAVEAT,
    )
    return environment

"""The commands of `adfit`. Each calls the public function of the same name, which loads on first use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import adfit
from adfeat.cli.console import ConsoleProgress, ErrorHandlingGroup, exit_on_failures, print_line, print_table
from adfeat.cli.options import PATH, hardware_options, parse_key_value_pairs, reader_options, resolve_table_path
from adfeat.errors import format_count
from adfeat.store.index_file import INDEX_FILENAME
from adfit.cli.options import json_option, report_option, scoring_options, table_output_option, training_options
from adfit.web.server import DEFAULT_HOST, DEFAULT_MAX_UPLOAD_MEGABYTES, DEFAULT_PORT

_DEFAULT_CACHE_DIRECTORY = Path("cache")
_MAX_PORT = 65_535


@click.group(cls=ErrorHandlingGroup)
@click.version_option(package_name="adeffect")
def main() -> None:
    """Stage two: learn survey results from cached features, then score, compare and explain new ads."""


@main.command("train")
@click.option("--out", type=PATH, required=True, help="The run directory.")
@training_options
def run_train(ads: Path | None, **arguments: Any) -> None:
    """Train a model on ADS; by default, the table last extracted."""
    from adfit.cli.output import print_evaluation

    table_path = resolve_table_path(ads, arguments["cache"])
    _print_result(adfit.train(table_path, progress=ConsoleProgress(), **arguments), print_evaluation, arguments["out"])


@main.command("evaluate")
@report_option
@click.option("--folds", type=click.IntRange(2), help="Default: 5.")
@training_options
def run_evaluate(ads: Path | None, **arguments: Any) -> None:
    """Cross-validate, and compare with the baselines."""
    from adfit.cli.output import print_evaluation

    table_path = resolve_table_path(ads, arguments["cache"])
    _print_result(
        adfit.evaluate(table_path, progress=ConsoleProgress(), **arguments), print_evaluation, arguments["out"]
    )


@main.command("ablate")
@report_option
@click.option("--folds", type=click.IntRange(2), help="Default: 5, or one split for 3,000 ads or more.")
@training_options
def run_ablate(ads: Path | None, **arguments: Any) -> None:
    """Measure what each modality and each attention contributes: the paper's Table 5."""
    from adfit.cli.output import print_ablation

    table_path = resolve_table_path(ads, arguments["cache"])
    _print_result(adfit.ablate(table_path, progress=ConsoleProgress(), **arguments), print_ablation, arguments["out"])


@main.command("predict")
@table_output_option
@scoring_options
def run_predict(cache: Path | None, **arguments: Any) -> None:
    """Score a table, a directory or clips, extracting what is new."""
    result = adfit.predict(progress=ConsoleProgress(), **_get_cache_arguments(cache), **arguments)
    print_line(f"Scored {format_count(len(result.table) - len(result.failures), 'ad')}: {arguments['out']}")
    exit_on_failures(result.failures)


@main.command("compare")
@report_option
@json_option
@scoring_options
def run_compare(cache: Path | None, as_json: bool, **arguments: Any) -> None:
    """Choose between two or more cuts."""
    from adfit.cli.output import print_comparison

    result = adfit.compare(progress=ConsoleProgress(), **_get_cache_arguments(cache), **arguments)
    _print_result(result, print_comparison, arguments["out"], as_json)


@main.command("explain")
@report_option
@json_option
@scoring_options
def run_explain(cache: Path | None, as_json: bool, **arguments: Any) -> None:
    """Show which seconds and modalities contribute to a score."""
    from adfit.cli.output import print_explanations

    result = adfit.explain(progress=ConsoleProgress(), **_get_cache_arguments(cache), **arguments)
    _print_result(result, print_explanations, arguments["out"] if result.ads else None, as_json)
    exit_on_failures(result.failures)


@main.command("export")
@click.argument("model", type=PATH)
@click.option("--out", type=PATH, required=True, help="A new or empty directory.")
def run_export(model: Path, out: Path) -> None:
    """Write a model to hand out, without the training ads' ids, results and features."""
    deviations = adfit.export(model, out, progress=ConsoleProgress())
    rows = [(row.target, f"{row.deviation:.2f}", f"{row.interval_factor - 1:.1%}") for row in deviations.itertuples()]
    print_table(["target", "deviation / RMSE", "intervals wider by"], rows, "Estimated difference from the original:")
    print_line(f"\nHand out only this directory: {out}")


@main.command("survey")
@click.argument("answers", type=PATH)
@click.option(
    "--question",
    "questions",
    multiple=True,
    metavar="NAME=4,5",
    callback=parse_key_value_pairs,
    help="A column and its positive answers. NEW:COLUMN=… gives the rate another name.",
)
@click.option("--mean", multiple=True, metavar="COLUMN,…", help="Columns to average. NEW:COLUMN gives another name.")
@click.option("--wide", metavar="PATTERN", help="For one column an ad, the headers' form, such as '{question}_{id}'.")
@click.option("--by", default="", metavar="COLUMN,…", help="Segments; sex,age gives the paper's eleven audiences.")
@click.option("--multiple", default="", metavar="COLUMN,…", help="Multiple-choice columns, where blank means none.")
@click.option("--weight", metavar="COLUMN", help="Each respondent's weight.")
@click.option("--missing", multiple=True, metavar="99,…", help="Codes for no answer. COLUMN:9 applies to one column.")
@click.option("--valid", multiple=True, metavar="99,…", help="Real answers that look like codes for no answer.")
@click.option("--ads", type=PATH, help="Write this ads table with the rates added.")
@table_output_option
@reader_options
def run_survey(**arguments: Any) -> None:
    """Aggregate individual answers to rates or mean scores for each ad."""
    if not arguments["questions"] and not arguments["mean"]:
        raise click.UsageError("Specify at least one --question or --mean.")
    rates = adfit.survey(progress=ConsoleProgress(), **arguments)
    print_line(f"Wrote the rates of {format_count(len(rates), 'ad')}: {arguments['out']}")


@main.command("serve")
@click.argument("model", type=PATH)
@click.option(
    "--host",
    default=DEFAULT_HOST,
    show_default=True,
    help="Any address but loopback needs a token, which is generated unless ADFIT_TOKEN is set.",
)
@click.option("--port", type=click.IntRange(0, _MAX_PORT), default=DEFAULT_PORT, show_default=True)
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another name by which browsers reach this machine.")
@click.option(
    "--max-upload",
    type=click.IntRange(1),
    default=DEFAULT_MAX_UPLOAD_MEGABYTES,
    show_default=True,
    help="Megabytes for each request.",
)
@hardware_options
def run_serve(**arguments: Any) -> None:
    """Serve an upload page and a JSON API."""
    adfit.serve(progress=ConsoleProgress(), **arguments)


def _get_cache_arguments(cache_directory: Path | None) -> dict[str, Any]:
    """Without --cache, ./cache is only read: it may be shared, and the ads that are scored may be unreleased."""
    if cache_directory is None and (_DEFAULT_CACHE_DIRECTORY / INDEX_FILENAME).exists():
        return {"cache": _DEFAULT_CACHE_DIRECTORY, "update_cache": False}
    return {"cache": cache_directory}


def _print_result(
    result: Any, print_tables: Callable[[Any], None], output_directory: Path | None, as_json: bool = False
) -> None:
    from adfit.outputs import REPORT_FILENAME
    from adfit.report.documents import serialize_json

    if as_json:
        print_line(serialize_json(result).decode())
    else:
        print_tables(result)
    if output_directory:
        print_line(f"\nReport: {output_directory / REPORT_FILENAME}", err=as_json)

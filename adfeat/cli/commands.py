"""The commands of `adfeat`. Each calls the function of the same name in `adfeat.api`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adfeat import api
from adfeat.cli import options
from adfeat.cli.console import (
    ConsoleProgress,
    ErrorHandlingGroup,
    exit_on_failures,
    print_adjustments,
    print_line,
    print_table,
)
from adfeat.cli.options import PATH
from adfeat.encoders.choice import Choice
from adfeat.errors import format_ads, format_count, format_list
from adfeat.store.index_file import VIEW_FILENAME

if TYPE_CHECKING:
    from adfeat.store.prune import PrunePlan

_MAX_LISTED_NAMES = 20
_MAX_DEMO_ADS = 100_000


@click.group(cls=ErrorHandlingGroup)
@click.version_option(package_name="adeffect")
def main() -> None:
    """Stage one: decode an archive of ads, once, into a cache of features."""


@main.command("extract")
@click.argument("ads", type=PATH, required=False)
@options.cache_option
@options.encoder_options
@options.hardware_options
@click.option("--workers", type=click.IntRange(1), help="Worker processes. Default: one for each GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Use this dask cluster, which must share this file system.")
@options.reader_options
def run_extract(ads: Path | None, cache: Path, **arguments: Any) -> None:
    """Encode what the cache lacks for ADS: a table or a directory; by default, the last one."""
    from adfeat.store.view import FAILURES_FILENAME

    if arguments["workers"] and arguments["scheduler"]:
        raise click.UsageError("--workers starts a cluster here, and --scheduler uses yours. Give one of them.")
    result = api.extract(options.resolve_table_path(ads, cache), cache, progress=ConsoleProgress(), **arguments)
    print_adjustments(result.adjustments, _MAX_LISTED_NAMES)
    encoded = f"{format_count(result.clips, 'clip')} and {format_count(result.texts, 'text')}"
    ready = f"{result.ads - len(result.failures):,} of {format_count(result.ads, 'ad')}"
    print_line(f"Encoded {encoded}. {ready} are ready in {cache / VIEW_FILENAME}")
    exit_on_failures(result.failures, cache / FAILURES_FILENAME)


@main.command("status")
@options.cache_option
def run_status(cache: Path) -> None:
    """Show what a cache contains."""
    result = api.status(cache)
    counts = f"{format_count(result.ad_count, 'ad')}, {result.failure_count:,} failed"
    print_line(f"{cache}: {counts}. Tables, the last extracted first:")
    for name, ad_count in result.tables.items():
        print_line(f"  {name} ({format_count(ad_count, 'ad')})")
    rows = [
        [
            store.modality,
            store.encoder,
            store.encoder.digest,
            f"{store.ad_count:,}",
            store.shard_count,
            _format_megabytes(store.size_bytes),
            "yes" if store.is_active else "",
        ]
        for store in result.stores
    ]
    print_table(["stream", "encoder", "fingerprint", "ads", "shards", "MB", "in features.h5"], rows)


@main.command("verify")
@options.cache_option
def run_verify(cache: Path) -> None:
    """Check every file of a cache, and quarantine the damaged ones."""
    if damaged_paths := api.verify(cache, ConsoleProgress()):
        for path in damaged_paths:
            print_line(f"Damaged or missing: {path}")
        print_line(f"To compute only the features that were lost, run adfeat extract with --cache {cache}")
        sys.exit(1)
    print_line(f"{cache} is intact.")


@main.command("prune")
@click.argument("ads", type=PATH, required=False)
@options.cache_option
@click.option("--remove", multiple=True, metavar="ID|TABLE", help="Delete this ad or table, even if clips are absent.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@options.reader_options
def run_prune(yes: bool, **arguments: Any) -> None:
    """Delete superseded rows, superseded encoders, and ads that are not in the table ADS."""

    def confirm_plan(plan: "PrunePlan") -> bool:
        print_line(f"Ads: {format_list(plan.ad_ids, _MAX_LISTED_NAMES) or 'none'} ({len(plan.ad_ids):,})")
        print_line(f"Rows that no ad uses: {plan.row_count:,}")
        print_line(f"Unused encoders: {format_list(plan.encoders, _MAX_LISTED_NAMES) or 'none'}")
        print_line(f"About {_format_megabytes(plan.size_bytes)} MB in all.")
        return yes or click.confirm("Delete these?", abort=True, err=True)

    plan = api.prune(confirm=confirm_plan, progress=ConsoleProgress(), **arguments)
    if plan.protected_ids:
        protected_ads = format_ads(plan.protected_ids)
        print_line(f"Kept, as their clips are absent: {protected_ads}. To delete them, name them with --remove.")
    print_line("There is nothing to prune." if plan.is_empty else "Deleted.")


@main.command("download")
@options.encoder_options
def run_download(encoders: Choice) -> None:
    """Download the encoders' weights, for nodes without a network."""
    for name, directory in api.download(encoders).items():
        print_line(f"{name}: {directory}")


@main.command("demo")
@click.argument("directory", type=PATH)
@click.option("--ads", type=click.IntRange(1, _MAX_DEMO_ADS), default=160, show_default=True)
def run_demo(directory: Path, ads: int) -> None:
    """Write a synthetic archive to DIRECTORY: clips, ads.csv, and two cuts to compare in cuts.csv."""
    print_line(f"Synthetic ads, with simulated effects: {api.make_demo(directory, ads, ConsoleProgress())}")


@main.command("pretrain")
@click.argument("sounds", type=PATH)
@click.option("--out", type=PATH, required=True, help="The file to write, for --audio.")
@click.option("--holdout", metavar="FOLD", help="Exclude this fold, and evaluate the trunk on it by linear probe.")
@click.option("--steps", type=click.IntRange(1), default=4000, show_default=True, help="Batches of 32 sounds.")
@click.option("--name", help="The training set's name in reports.")
@click.option("--credit", default="", help="The training set's authors and license, stored in the file.")
@click.option("--seed", type=click.IntRange(0), default=0)
@options.device_option
@options.reader_options
def run_pretrain(sounds: Path, out: Path, **arguments: Any) -> None:
    """Train SoundNet-5 on SOUNDS: a table (audio, label, fold) or an UrbanSound8K directory."""
    if probe := api.pretrain(sounds, out, progress=ConsoleProgress(), **arguments):
        accuracies = f"{probe.trained:.3f}; random trunk: {probe.random:.3f}"
        print_line(f"Linear probe on {probe.sounds} held-out sounds: {accuracies}")
    print_line(f"Wrote {out}")


@main.command("transcribe")
@click.argument("ads", type=PATH)
@click.option("--out", type=PATH, required=True, help="The new table. If it exists, transcription resumes in it.")
@click.option("--model", help="A Whisper model's hub name or directory. Default: openai/whisper-small.")
@click.option("--language", help="A code such as ja or en. Default: detected for each clip.")
@options.device_option
@options.reader_options
def run_transcribe(ads: Path, out: Path, **arguments: Any) -> None:
    """Fill empty narration cells by speech recognition, and empty text cells by OCR."""
    result = api.transcribe(ads, out, progress=ConsoleProgress(), **arguments)
    print_line(f"Filled {format_count(result.cells, 'cell')}, marked in the column machine_made. Check them in {out}")
    exit_on_failures(result.failures)


def _format_megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f}"

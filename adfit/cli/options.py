"""The options that several commands of `adfit` share."""

import click

from adfeat.cli import options
from adfeat.cli.options import PATH, parse_key_value_pairs
from adfit.options import RECIPES, Recipe, Selection

_MAX_SEED = 2**32 - 1

training_options = options.combine_options(
    click.argument("ads", type=PATH, required=False),
    click.option("--target", required=True, metavar="A,B", help="The columns to predict; 'willingness@*' names many."),
    options.cache_option,
    options.bind_options(
        "selection",
        Selection,
        click.option("--meta", metavar="A,B", help="Metadata columns, or f*. Default: grp, category, series, pattern."),
        click.option("--cast", metavar="A,B", help="Cast columns, or f*. Default: cast_count, cast_popularity."),
        click.option("--talents", type=PATH, help="A table of name, popularity and date, for a cast column of names."),
        click.option("--where", metavar="EXPR", help='Which ads to use, such as "duration == 15 and grp >= 10".'),
        click.option("--split", metavar="random|date|COLUMN", help="Default: by advertiser, else by campaign."),
        click.option(
            "--scale",
            multiple=True,
            metavar="[TARGET=]SCALE",
            help="rate, percent, log, non-negative, linear, or a range such as 1..7. Default: inferred.",
        ),
    ),
    options.bind_options(
        "recipe",
        Recipe,
        click.option(
            "--recipe", type=click.Choice(RECIPES), default="default", help="Default: network and linear, blended."
        ),
        click.option("--epochs", type=click.IntRange(1), help="Default: by the recipe and the number of ads."),
        click.option("--each", is_flag=True, help="One model for each target, instead of one for all."),
        click.option("--seed", type=click.IntRange(0, _MAX_SEED), default=0),
        options.device_option,
    ),
    options.encoder_options,
    options.reader_options,
)
scoring_options = options.combine_options(
    click.argument("model", type=PATH),
    click.argument("ads", type=PATH, nargs=-1, required=True, metavar="ADS|CLIP..."),
    click.option("--cache", type=PATH, help="Where features are read and stored. Default: ./cache is only read."),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        callback=parse_key_value_pairs,
        help="Give every ad this value, such as grp=500.",
    ),
    click.option("--transcribe", is_flag=True, help="Fill empty text and narration by speech recognition and OCR."),
    options.hardware_options,
    options.reader_options,
)
report_option = click.option("--out", type=PATH, help="A directory for the report and its data.")
table_output_option = click.option("--out", type=PATH, required=True, help="A .csv, .tsv or .xlsx file.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")

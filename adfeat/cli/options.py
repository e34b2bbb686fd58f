"""The options that both command lines share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from adfeat.cli.console import print_line
from adfeat.encoders.choice import ENCODER_PRESETS, Choice
from adfeat.encoders.registry import get_short_names
from adfeat.errors import AdeffectError
from adfeat.extraction.hardware import DECODERS, DEVICES, PRECISIONS, Hardware
from adfeat.store.index_file import load_index
from adfeat.store.table_identity import get_last_table_path
from adfeat.table.options import DATE_ORDERS, ReadOptions

PATH = click.Path(path_type=Path)
Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def resolve_table_path(table_path: Path | None, cache_directory: Path) -> Path:
    """Return `table_path` or, if it is None, the table that was last extracted into the cache."""
    if table_path is not None:
        return table_path
    index = load_index(cache_directory)
    last_table_path = get_last_table_path(index)
    if not last_table_path and index.tables:
        raise AdeffectError(f"the last table extracted into {cache_directory} was a DataFrame. Name a table file.")
    if not last_table_path:
        remedy = f"Run: adfeat extract ADS --cache {cache_directory}"
        raise AdeffectError(f"no table has been extracted into {cache_directory}. {remedy}")
    print_line(f"Using the table last extracted into {cache_directory}: {last_table_path}", err=True)
    return Path(last_table_path)


def parse_key_value_pairs(_: click.Context, option: click.Parameter, arguments: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable NAME=VALUE option."""
    pairs = {}
    for argument in arguments:
        name, separator, value = argument.partition("=")
        if not name.strip() or not separator:
            raise click.BadParameter(f"write it as {option.metavar}")
        pairs[name.strip()] = value.strip()
    return pairs


def combine_options(*options: Decorator) -> Decorator:
    def decorate_command(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate_command


def bind_options(parameter_name: str, dataclass_type: Any, *options: Decorator) -> Decorator:
    """Add `options` to a command, which receives them as one dataclass whose fields have the options' names."""

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def invoke_command(**arguments: Any) -> Any:
            values = {
                field.name: arguments.pop(field.name) for field in fields(dataclass_type) if field.name in arguments
            }
            return command(**arguments, **{parameter_name: dataclass_type(**values)})

        return combine_options(*options)(invoke_command)

    return decorate_command


def _create_encoder_option(modality: str) -> Decorator:
    short_names = ", ".join(get_short_names(modality))
    return click.option(f"--{modality}", metavar="A,B", help=f"One or more of: {short_names}, a hub name, a path.")


cache_option = click.option("--cache", type=PATH, default="cache", show_default=True, help="The cache directory.")
device_option = click.option(
    "--device", type=click.Choice(DEVICES), default="auto", help="Default: a GPU if there is one."
)
reader_options = bind_options(
    "options",
    ReadOptions,
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--encoding", help="The encoding of a CSV file, such as cp932. Default: detected."),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="HEADER=NAME",
        callback=parse_key_value_pairs,
        help="Map a header to a column name.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal separator, if 1,250 is ambiguous."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="The date order, if 03/04/2015 is ambiguous."),
)
encoder_options = bind_options(
    "encoders",
    Choice,
    click.option("--encoders", type=click.Choice(list(ENCODER_PRESETS)), help="A preset of encoders."),
    *map(_create_encoder_option, ("frames", "audio", "text")),
)
hardware_options = bind_options(
    "hardware",
    Hardware,
    device_option,
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        default="auto",
        help="Default: int8 if the cache has it, else the fastest float.",
    ),
    click.option(
        "--decoder", type=click.Choice(DECODERS), default="auto", help="Default: software, and NVDEC on a GPU."
    ),
)

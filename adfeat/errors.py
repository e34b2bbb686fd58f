"""The errors that a user can correct, and formatting for their messages. Each message names the cause and remedy."""

import shlex
import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec

from adfeat.display import escape_control_characters

RESUME_ADVICE = "Finished features are stored: run the same command again to continue."
_MAX_SUGGESTED_CHOICES = 20


class AdeffectError(Exception):
    """The base class of errors that a user can correct. The command line prints the message without a traceback.

    Example:
        >>> try:
        ...     adfeat.extract("missing.csv")
        ... except adfeat.AdeffectError as error:
        ...     print(error)
        missing.csv: no such file.
    """

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


class TableError(AdeffectError):
    """A table cannot be read, or lacks a required column or value."""


class ClipError(AdeffectError):
    """One clip cannot be decoded. The other clips are unaffected."""


class CacheError(AdeffectError):
    """A cache is missing, stale or damaged."""


class OutputError(AdeffectError):
    """An output cannot be written, or would replace a file that is not an earlier output."""


class EncoderError(AdeffectError):
    """Weights, a device or a precision are unavailable."""


class DeviceError(EncoderError):
    """A GPU cannot be used, or computes wrong results."""


class ModelError(AdeffectError):
    """A model cannot be trained, loaded or applied."""


def format_list(values: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` values, separated by commas, with an ellipsis if there are more."""
    names = [str(value) for value in values]
    if len(names) > max_count:
        names = [*names[:max_count], "…"]
    return ", ".join(names)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_ads(ids: Collection[str]) -> str:
    """Return the number of ads and their first ids, as "2 ads (a, b)"."""
    return f"{format_count(len(ids), 'ad')} ({format_list(ids)})"


def format_suggestion(invalid_name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that names the closest valid name, or lists them if none is close."""
    choices = list(valid_names)
    if matches := get_close_matches(invalid_name, choices, n=1):
        return f'Did you mean "{matches[0]}"?'
    return f"There are: {format_list(choices, _MAX_SUGGESTED_CHOICES)}."


def require_extra(extra: str, *modules: str) -> None:
    """Raise unless `modules` are installed. The remedy lists the extra's packages, so it works without a checkout."""
    if all(find_spec(module) is not None for module in modules):
        return
    from importlib.metadata import requires

    requirements = [line.partition(";")[0] for line in requires("adeffect") or [] if f'extra == "{extra}"' in line]
    command = shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    raise AdeffectError(f'this needs the extra "{extra}". Run: {command}')

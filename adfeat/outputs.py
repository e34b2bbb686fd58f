"""The guard of every command that writes.

A shell pattern or a slip can put any file after --out, not only one that the command reads. So an existing file is
replaced only if it is recognizably an earlier output of the same kind, and never if it is an input.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from adfeat.errors import OutputError, TableError
from adfeat.file_types import MEDIA_SUFFIXES, WORKBOOK_SUFFIXES
from adfeat.table.read import read_sheet

FileTest = Callable[[Path], bool]
TableTest = Callable[[pd.DataFrame], bool]

_SIGNATURE_BYTES = 1024


def check_output_file(
    path: Path, inputs: Collection[object], is_earlier_output: FileTest, option: str = "--out"
) -> None:
    """Raise OutputError unless `path` can be written without a loss. `inputs` that are not paths are ignored."""
    _check_directory_is_writable(path.parent, option)
    if path.suffix.lower() in MEDIA_SUFFIXES:
        raise OutputError(f"{option}: {path} is the name of a clip. Give the name of the output after {option}.")
    if not path.exists():
        return
    if not path.is_file():
        raise OutputError(f"{option}: {path} is a directory or a device. Give a file name.")
    input_paths = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise OutputError(f"{option}: {path} is also an input, which is never overwritten. Give another path.")
    if path.stat().st_size and not is_earlier_output(path):
        raise OutputError(
            f"{option}: {path} exists and is not an earlier output of this command, so it is not overwritten. "
            "Give another path, or delete it first."
        )


def check_output_table(path: Path, inputs: Collection[object], is_earlier_output: TableTest) -> None:
    """`is_earlier_output` receives the cells of an existing table, under normalized column names."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES - {".xlsx"}:
        raise OutputError(f"--out: {path}: results are written as .csv, .tsv or .xlsx.")
    check_output_file(path, inputs, partial(_is_output_table, is_earlier_output))


def check_output_directory(
    directory: Path, signatures: Mapping[str, bytes], inputs: Collection[object], option: str = "--out"
) -> None:
    """`signatures` has, for each file that a command writes, a regular expression that is found near its start."""
    for filename, signature in signatures.items():
        check_output_file(directory / filename, inputs, partial(_has_signature, signature), option)


def _check_directory_is_writable(directory: Path, option: str) -> None:
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
        raise OutputError(f"{option}: {existing_path} is not a writable directory.")


def _has_signature(signature: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return re.search(signature, file.read(_SIGNATURE_BYTES)) is not None


def _is_output_table(is_earlier_output: TableTest, path: Path) -> bool:
    """A workbook with a second sheet has been extended by its user."""
    try:
        sheet = read_sheet(path, ["id"])
        sheet.require_column("id")  # raises if it is repeated
    except TableError:
        return False
    sheet_count = len(CalamineWorkbook.from_path(str(path)).sheet_names) if path.suffix.lower() == ".xlsx" else 1
    return sheet_count == 1 and is_earlier_output(sheet.cells.rename(columns=sheet.repeated_names))

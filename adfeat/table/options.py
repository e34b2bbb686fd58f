"""The argument types of the table reader. The command line imports this module, so it must not load pandas or numpy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

if TYPE_CHECKING:
    import pandas as pd

# `Union` accepts a forward reference at run time; the | operator does not.
TableSource: TypeAlias = Union[str, Path, "pd.DataFrame"]

DATE_ORDERS = ("dmy", "mdy", "ymd")
UNCONFIRMED_DECIMAL = "unconfirmed"  # in saved options: an earlier version of the table needed --decimal


@dataclass(frozen=True)
class ReadOptions:
    """How to read an ambiguous table. Each field defaults to detection.

    Args:
        sheet: The name of the workbook's sheet.
        encoding: The text encoding of a CSV file, such as "cp932".
        columns: A mapping from the table's headers to column names, such as {"File": "video"}.
        decimal: The decimal separator of numbers stored as text, "." or ",".
        date_order: The field order of dates stored as text: "dmy", "mdy" or "ymd".

    Example:
        >>> adfeat.extract("ads.csv", options=adfeat.ReadOptions(columns={"File": "video"}))
    """

    sheet: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None

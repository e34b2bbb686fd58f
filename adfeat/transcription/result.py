"""What `adfeat.transcribe` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adfeat.display import Tabular

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class TranscriptionResult(Tabular):
    """The result of `transcribe`.

    Attributes:
        cells: The number of cells that this call filled with non-empty text.
        failures: The error message for each ad whose clip could not be read, by ad id.
    """

    cells: int
    failures: dict[str, str]

    def to_frame(self) -> "pd.DataFrame":
        """Return the values as one row."""
        import pandas as pd

        return pd.DataFrame([{"cells": self.cells, "failures": len(self.failures)}])

"""What `adfeat.pretrain` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adfeat.display import Tabular

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class ProbeResult(Tabular):
    """The result of `pretrain` with a holdout fold: the accuracy of a logistic regression on the trunk's output.

    Attributes:
        trained: The accuracy with the trained trunk, from 0 to 1.
        random: The mean accuracy with five randomly initialized trunks, as a baseline.
        sounds: The number of audio files in the holdout fold.
    """

    trained: float
    random: float
    sounds: int

    def to_frame(self) -> "pd.DataFrame":
        """Return the values as one row."""
        import pandas as pd

        return pd.DataFrame([vars(self)])

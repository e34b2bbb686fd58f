"""Display of results and of users' text, in a terminal and in a notebook."""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# C0 and C1 controls except tab and newline; bidirectional overrides; and a file name's undecodable bytes
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` without anything that a terminal would execute. The escapes are JSON's, so JSON stays valid."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class Tabular(ABC):
    """A result that displays as its `to_frame()`. Declare a dataclass subclass with `repr=False`."""

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Return the main values as a pandas DataFrame."""

    def __repr__(self) -> str:
        return escape_control_characters(f"{type(self).__name__}\n{self.to_frame()!r}")

    def _repr_html_(self) -> str | None:
        return self.to_frame()._repr_html_()

"""The options of a training run. This module imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from adfeat.errors import ModelError, format_suggestion
from adfeat.table.options import TableSource

AdSource: TypeAlias = TableSource | Sequence[str | Path]  # a table, a directory, a clip, or several clips
ScaleOption: TypeAlias = str | Sequence[str] | Mapping[str, str]

RECIPES = ("default", "network", "linear", "paper")


def parse_name_list(names: str | Sequence[str]) -> list[str]:
    """Return the distinct names in "a, b" or ["a", "b"]."""
    parts = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(filter(None, (part.strip() for part in parts))))


@dataclass(frozen=True)
class Selection:
    """Which rows and columns of the table a model uses. Columns are named as "a,b" or ["a", "b"].

    Args:
        meta: The metadata columns, or patterns such as "f*". Default: grp, category, series and pattern.
        cast: The cast columns, or patterns. Default: cast_count and cast_popularity.
        talents: A table of name, popularity and date, which converts a `cast` column of names to those two.
        where: A pandas expression that selects the ads, such as "duration == 15 and grp >= 10".
        split: "random", "date", or a column whose values stay on one side. Default: advertiser, else campaign.
        scale: The targets' scale: "rate", "percent", "log", "non-negative", "linear", a range such as "1..7", or
            "auto". "liking*=1..7" or {"liking*": "1..7"} applies to the targets that match, and a later entry
            overrides an earlier one. Default: inferred from the training labels.

    Example:
        >>> adfit.evaluate("ads.csv", "willingness", selection=adfit.Selection(where="grp >= 10", split="date"))
    """

    meta: str | Sequence[str] | None = None
    cast: str | Sequence[str] | None = None
    talents: TableSource | None = None
    where: str | None = None
    split: str | None = None
    scale: ScaleOption | None = None


@dataclass(frozen=True)
class Recipe:
    """How a model is trained.

    Args:
        recipe: "default" (a blend of the next two), "network", "linear" (the Gaussian process alone) or "paper".
        epochs: The network's epoch count. Default: by the recipe and the number of ads.
        each: Whether to train one model for each target instead of one for all.
        seed: The seed of the split and of training.
        device: "auto", "cpu" or "cuda".
        plain: "alpha" or "beta", to replace that attention with a mean.

    Example:
        >>> adfit.train("ads.csv", "willingness", "runs/linear", recipe=adfit.Recipe("linear", seed=1))
    """

    recipe: str = "default"
    epochs: int | None = None
    each: bool = False
    seed: int = 0
    device: str = "auto"
    plain: str | None = None

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise ModelError(f'no recipe "{self.recipe}". {format_suggestion(self.recipe, RECIPES)}')

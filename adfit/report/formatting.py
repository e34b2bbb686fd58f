"""Formatting numbers and run descriptions, for both the terminal and the pages."""

import math
from collections.abc import Iterable

from adfeat.errors import format_list
from adfit.results import Evaluation, RunInfo

MISSING_VALUE = "–"
MAX_PRIMARY_TARGETS = 8
_MIN_INTEGER_MAGNITUDE = 100
_MIN_SCALE = 1e-6
_MAX_LISTED_TARGETS = 4


def format_number(value: float | None, format_spec: str = "") -> str:
    """The default is three significant digits, with an exponent only below 0.0001."""
    if value is None or math.isnan(value):
        return MISSING_VALUE
    default_spec = ",.0f" if abs(value) >= _MIN_INTEGER_MAGNITUDE else "#.3g"
    return format(value, format_spec or default_spec).replace("-", "−")


def format_signed(value: float, scale: float) -> str:
    """Format a difference with the decimals that give `scale` three significant digits."""
    decimal_count = max(0, 2 - math.floor(math.log10(max(scale, _MIN_SCALE))))
    return format_number(value, f"+z,.{decimal_count}f")


def select_primary_targets(targets: Iterable[str]) -> list[str]:
    """Return the targets that get charts: those for the whole audience, or else the first few segments."""
    names = list(targets)
    unsegmented = [name for name in names if "@" not in name]
    all_audience = [name for name in names if name.endswith("@all")]
    return (unsegmented or all_audience or names)[:MAX_PRIMARY_TARGETS]


def describe_scales(evaluation: Evaluation) -> str:
    """Return a sentence that lists each scale once, with its first few targets."""
    targets_by_scale: dict[str, list[str]] = {}
    for target, result in evaluation.targets.items():
        targets_by_scale.setdefault(result.scale, []).append(target)
    entries = []
    for scale, targets in targets_by_scale.items():
        total = f" ({len(targets):,} targets)" if len(targets) > _MAX_LISTED_TARGETS else ""
        entries.append(f"{scale} for {format_list(targets, _MAX_LISTED_TARGETS)}{total}")
    return f"Scale (--scale): {'; '.join(entries)}."


def describe_run(run: RunInfo) -> str:
    if run.folds:
        sizes = f"{run.folds} folds, {run.ads['test']:,} ads tested"
    else:
        sizes = ", ".join(f"{ad_count:,} {name}" for name, ad_count in run.ads.items() if name != "all")
    method = "at random" if run.split_by == "random" else f"by {run.split_by}"
    return f"{run.ads['all']:,} ads of {run.table}, split {method} ({sizes}); {run.recipe} recipe."

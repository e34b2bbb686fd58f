"""Charts as SVG data URIs. Their text is not converted to paths, so the browser's fonts can draw Japanese."""

import base64
import functools
import io
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from adfit.results import CurvePoint, GrpCurve

COLORS = ["#1f5f8b", "#c8553d", "#4a8b5c", "#8a5fa8", "#c99700", "#5b6770", "#1aa3a3", "#b04a7a"]
_MAX_SCATTER_POINTS = 1500
_LABEL_PREFIX_LENGTH = 10
_LABEL_SUFFIX_LENGTH = 11
_GRP_TICK_STRIDE = 4
_BOTTOM_MARGIN_INCHES = 0.5
_VERTICAL_MARGINS_INCHES = 0.8
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "adeffect",
    "text.parse_math": False,  # an id may contain $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={COLORS})",
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
P = ParamSpec("P")


def _render_as_data_uri(draw_figure: Callable[P, Figure]) -> Callable[P, str]:
    @functools.wraps(draw_figure)
    def render_chart(*args: P.args, **kwargs: P.kwargs) -> str:
        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about glyphs that matplotlib's own font lacks
            draw_figure(*args, **kwargs).savefig(buffer, format="svg", metadata=_NO_METADATA)
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    return render_chart


@_render_as_data_uri
def draw_scatter_plot(target: str, actual: np.ndarray, scores: np.ndarray) -> Figure:
    figure, axes = _create_axes(width=3.2, height=3.2)
    stride = math.ceil(len(actual) / _MAX_SCATTER_POINTS)
    limits = [np.nanmin([actual, scores]), np.nanmax([actual, scores])]
    axes.plot(limits, limits, color="#b8c0c7", linewidth=1)
    axes.plot(actual[::stride], scores[::stride], "o", markersize=3.5, alpha=0.55, markeredgewidth=0)
    axes.set(title=_shorten_label(target), xlabel="actual", ylabel="predicted")
    return figure


@_render_as_data_uri
def draw_alpha_heatmap(alpha: Mapping[str, np.ndarray]) -> Figure:
    figure, axes = _create_axes(width=6.4, height=1.1 + 0.2 * len(alpha), left=1.7)
    weights = np.stack(list(alpha.values()))
    frame_numbers = np.arange(weights.shape[1]) + 1
    mesh = axes.pcolormesh(frame_numbers, np.arange(len(alpha)), weights, cmap="Blues", vmin=0)
    axes.set(
        xlabel="frame", xticks=frame_numbers, yticks=range(len(alpha)), yticklabels=list(map(_shorten_label, alpha))
    )
    figure.colorbar(mesh, label="α")
    return figure


@_render_as_data_uri
def draw_bar_chart(values: Mapping[str, float], label: str) -> Figure:
    figure, axes = _create_axes(width=5.2, height=0.9 + 0.24 * len(values), left=1.8, right=0.4)
    axes.bar_label(axes.barh(range(len(values)), list(values.values())), fmt="%.2f", padding=3)
    axes.set(xlabel=label, yticks=range(len(values)), yticklabels=list(values))
    axes.invert_yaxis()
    return figure


@_render_as_data_uri
def draw_learning_curve(points: Sequence[CurvePoint]) -> Figure:
    figure, axes = _create_axes(width=5.6, height=2.8, right=1.9)
    ad_counts = [point.ads for point in points]
    axes.plot(ad_counts, np.array([list(point.r.values()) for point in points], float), "o-", markersize=4)
    _set_log_axis(axes, ad_counts, "training ads")
    axes.set_ylabel("r on held-out ads")
    _add_legend(axes, points[0].r)
    return figure


@_render_as_data_uri
def draw_grp_curves(target: str, curves: Mapping[str, GrpCurve]) -> Figure:
    figure, axes = _create_axes(width=4.8, height=2.5, right=1.7)
    grp = next(iter(curves.values())).grp.clip(1)
    axes.plot(grp, np.stack([curve.scores[target] for curve in curves.values()], axis=1))
    _set_log_axis(axes, grp[::_GRP_TICK_STRIDE].tolist(), "GRP")
    axes.set_title(_shorten_label(target))
    _add_legend(axes, curves)
    return figure


def _create_axes(width: float, height: float, left: float = 0.65, right: float = 0.15) -> tuple[Figure, Axes]:
    """All sizes are in inches. The margins are fixed, because a layout engine would draw the figure twice."""
    figure = Figure((width, height))
    bottom = _BOTTOM_MARGIN_INCHES / height
    bounds = (left / width, bottom, 1 - (left + right) / width, 1 - _VERTICAL_MARGINS_INCHES / height)
    return figure, figure.add_axes(bounds)


def _shorten_label(text: str) -> str:
    if len(text) > _LABEL_PREFIX_LENGTH + 1 + _LABEL_SUFFIX_LENGTH:
        text = f"{text[:_LABEL_PREFIX_LENGTH]}…{text[-_LABEL_SUFFIX_LENGTH:]}"
    return "".join(filter(str.isprintable, text))


def _set_log_axis(axes: Axes, ticks: Sequence[float], label: str) -> None:
    axes.set(xscale="log", xlabel=label, xticks=ticks)
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,.0f}"), minor_formatter=NullFormatter())
    axes.minorticks_off()


def _add_legend(axes: Axes, labels: Iterable[str]) -> None:
    axes.legend(axes.lines, list(map(_shorten_label, labels)), loc="upper left", bbox_to_anchor=(1, 1))

"""The plots of a report. They hold none of the users' text, and touch no state of matplotlib's."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils.optional import require
from .sections import Figures

_BLUE, _ORANGE, _GREY, _FAINT = "#3b6fd4", "#e0782f", "#667085", "#e7eaf0"


def check_available() -> Any:
    """matplotlib's `figure` module, or the error that says how to get it."""
    return require("matplotlib.figure", "A report's page")


def plot(topic: str, found: Figures) -> bytes | None:
    """A PNG image, if the topic has a plot."""
    if topic not in _PLOTS:
        return None
    figure = check_available().Figure(figsize=(5, 2.2), layout="constrained")
    axes = figure.add_subplot(facecolor="white", axisbelow=True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_GREY)
    axes.tick_params(which="both", colors=_GREY, labelsize=9, length=0)
    axes.grid(axis="y", color=_FAINT)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=_GREY, size=9)
    _PLOTS[topic](axes, found)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9, labelcolor=_GREY)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=190, facecolor="white", metadata={"Software": None})
    return file.getvalue()


def _counts_on(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, nbins=6, min_n_ticks=1)
    axis.set_major_formatter("{x:,.0f}")


def _lengths(axes: Any, found: Figures) -> None:
    histogram, limit = found["histogram"], found["max_length"]
    width, counts = histogram["width"], histogram["counts"]
    starts = np.arange(len(counts)) * width
    colors = [_ORANGE if limit is not None and start > limit else _BLUE for start in starts]
    axes.bar(starts + (width - 1) / 2, counts, 0.85 * width, color=colors)
    if limit is not None and limit < starts[-1] + width:
        axes.axvline(limit + 0.5, color=_ORANGE, linestyle="--", linewidth=1, label="max_length")
    rows, tokens = found["units"]
    beyond = f" (longer {rows}, not drawn: {histogram['beyond']:,})" if histogram["beyond"] else ""
    axes.set(xlabel=tokens + beyond, ylabel=rows)
    _counts_on(axes.xaxis)
    _counts_on(axes.yaxis)


def _coverage(axes: Any, found: Figures) -> None:
    for key, label, style in (
        ("first", "this vocabulary, cut short", {"color": _BLUE, "marker": "o", "markersize": 3}),
        ("best", "the commonest in these rows", {"color": _GREY, "linestyle": ":"}),
    ):
        if found[key]:
            axes.plot(*zip(*found[key], strict=True), label=label, clip_on=False, **style)
    largest = max((size for size, _ in found["first"] + found["best"]), default=1)
    axes.set(xscale="log", xlim=(1, max(largest * 1.3, 10)), ylim=(0, 1))
    axes.set(xlabel="vocabulary size", ylabel="text covered")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:.0%}")


_PLOTS: dict[str, Callable[[Any, Figures], None]] = {"lengths": _lengths, "coverage": _coverage}

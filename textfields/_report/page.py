"""A report as HTML with plots. The page has no script and fetches nothing."""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from .._utils.errors import printable
from .._utils.optional import require
from .sections import Figures, Section, describe_missing, make_sections

_BLUE, _ORANGE, _GREY, _FAINT = "#3b6fd4", "#e0782f", "#667085", "#e7eaf0"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# Every rule starts at the report's own element, so that a notebook around it is left alone.
_STYLE = """
& { font: 14px/1.5 system-ui, sans-serif; color: #1d2433; background: #f5f6f9; padding: 24px;
  max-width: 1080px; margin: auto; overflow-wrap: anywhere; text-align: left }
& h1 { font-size: 24px; margin: 0 }
& h2 { font-size: 18px; margin: 28px 0 0 }
& h3 { font-size: 11px; margin: 0; color: #667085; letter-spacing: .08em; text-transform: uppercase }
& p { margin: 2px 0; color: #475064 }
& code { font: 12.5px ui-monospace, monospace; color: inherit; background: none; white-space: pre-wrap;
  unicode-bidi: isolate }
& img { width: 100%; max-width: 560px; margin-top: 10px; display: block }
& .cards { display: grid; gap: 14px; margin-top: 12px;
  grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)) }
& .card { background: #fff; border: 1px solid #e1e5ec; border-radius: 10px; padding: 16px 18px }
& .card:last-child:nth-child(odd) { grid-column: 1 / -1 }
& .figure { color: #1d2433 }
& .figure b { font-size: 26px; font-weight: 650; margin-right: 4px }
& .bars { display: grid; grid-template-columns: fit-content(45%) minmax(40px, 1fr) auto;
  gap: 5px 12px; margin-top: 12px; align-items: center; font-size: 12.5px }
& .bars i { display: block; height: 12px; border-radius: 3px; background: #3b6fd4 }
& .bars span { text-align: right; color: #475064; font-variant-numeric: tabular-nums }
& .words { display: flex; flex-wrap: wrap; gap: 5px; margin-top: 12px; align-items: center }
& .words span { background: #fdf1e7; border-radius: 5px; padding: 1px 7px }
& .card.examples { grid-column: 1 / -1 }
& .runs { display: grid; grid-template-columns: 64px 1fr; gap: 3px 10px; margin: 4px 0 12px }
& .runs small { color: #667085; font-size: 11.5px; line-height: 22px }
& .runs code { display: inline-block; margin: 1px; padding: 1px 2px; border-radius: 3px;
  background: #e7eaf0 }
& .learned code { background: #cdeed6 }
& .truncated code { color: #667085; text-decoration: line-through }
& .runs code.unknown { background: #fbd9bd }
& .runs code.unknown::before { content: "?"; color: #a24f14; font-weight: 700; margin-right: 3px }
& .runs code.gap { background: none; font-style: italic; text-decoration: none }
& .words small { color: #a24f14; font-size: 11.5px }
""".replace("&", ".textfields-report")


def document(data: Figures) -> str:
    """A whole page."""
    require_matplotlib()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<title>Data report</title></head>\n<body style="margin: 0; background: #f5f6f9">'
        f"{fragment(data, with_plots=True)}</body></html>\n"
    )


def fragment(data: Figures, *, with_plots: bool) -> str:
    """The report as one element. Its other two classes keep a notebook from reading `$` as TeX."""
    parts = [
        f'<div class="textfields-report tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
        f"<h1>Data report</h1><p>Rows: {data['rows']:,} &middot; "
        f"fingerprint <code>{data['fingerprint'][:16]}</code></p>",
    ]
    for name, output in data["outputs"].items():
        parts.append(f"<h2>{escape(printable(name)) or 'Values'}</h2>")
        parts.append(f"<p><code>{escape(printable(output['field']))}</code></p>")
        parts.append(f'<p>{describe_missing(output)}</p><div class="cards">')
        for section in make_sections(output):
            image = _plot(section.topic, output[section.topic]) if with_plots else None
            parts.append(_render_card(section, image))
        parts.append("</div>")
    return "\n".join([*parts, "</div>"])


def _render_card(section: Section, image: bytes | None) -> str:
    parts = [
        f'<div class="card{" examples" * bool(section.examples)}"><h3>{escape(section.title)}</h3>',
        f'<p class="figure"><b>{escape(section.figure)}</b> {escape(section.caption)}</p>',
        *(f"<p>{escape(note)}</p>" for note in section.notes),
    ]
    if image is not None:
        source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        parts.append(f'<img alt="Plot: {escape(section.title)}" src="{source}">')
    if section.bars:
        bars = "".join(
            f'<code>{escape(label)}</code><i style="width: {size:.1%}"></i><span>{escape(figure)}</span>'
            for label, size, figure in section.bars
        )
        parts.append(f'<div class="bars">{bars}</div>')
    if section.words:
        words = "".join(
            f"<span><code>{escape(word)}</code> <small>{count}</small></span>"
            for word, count in section.words
        )
        parts.append(f'<div class="words"><p>{section.words_title}:</p>{words}</div>')
    for place, runs in section.examples:
        parts.append(f'<p>{escape(place)}</p><div class="runs">')
        for mark, tokens in runs:
            shown = (
                f'<code class="{kind}">{escape(printable(t[:200]))}</code>' for t, kind in tokens
            )
            parts.append(f'<small>{mark}</small><div class="{mark}">{"".join(shown)}</div>')
        parts.append("</div>")
    return "\n".join([*parts, "</div>"])


def require_matplotlib() -> Any:
    """Import `matplotlib.figure`, or say how to install it."""
    return require("matplotlib.figure", "A report's page")


def _plot(topic: str, found: Figures) -> bytes | None:
    """A PNG image, if the topic has a plot. It holds no users' text, and sets no global state."""
    if topic not in _PLOTS:
        return None
    figure = require_matplotlib().Figure(figsize=(5, 2.2), layout="constrained")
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


def _format_count_axis(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, nbins=6, min_n_ticks=1)
    axis.set_major_formatter("{x:,.0f}")


def _plot_lengths(axes: Any, found: Figures) -> None:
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
    _format_count_axis(axes.xaxis)
    _format_count_axis(axes.yaxis)


def _plot_coverage(axes: Any, found: Figures) -> None:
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


_PLOTS: dict[str, Callable[[Any, Figures], None]] = {
    "lengths": _plot_lengths,
    "coverage": _plot_coverage,
}

"""Writing the results into docs/performance.md, and its chart."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def table(header: list[str], rows: list) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write(section: str, content: str) -> None:
    """Replace what stands between a section's two markers."""
    page = DOCS / "performance.md"
    marked = re.compile(rf"(<!-- {section} -->\n).*?(<!-- /{section} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda found: f"{found[1]}{content}\n{found[2]}", page.read_text()))


def chart(rows: list[tuple[str, float, float]]) -> None:
    """One bar for each (work, ratio, target)."""
    names, ratios, targets = zip(*reversed(rows), strict=True)
    figure = Figure(figsize=(8.5, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, ratios, color="#3b6ea5")
    for place, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(max(ratio, target) + 0.4, place, f"{ratio:.1f}x", va="center")
    axes.scatter(
        [t or None for t in targets],
        names,
        marker="|",
        s=220,
        color="#d1495b",
        label="target",
        zorder=3,
    )
    axes.set_xlabel("times as fast as the fastest peer")
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with rc_context({"svg.hashsalt": "textfields", "svg.fonttype": "none"}):
        figure.savefig(DOCS / "performance.svg", metadata={"Date": None})

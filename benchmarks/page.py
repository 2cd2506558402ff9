"""Writing the results into docs/performance.md, and its chart."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def table(header: list[str], rows: list) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write(section: str, content: str) -> None:
    """Replace the text between a section's two HTML comments."""
    page = DOCS / "performance.md"
    marked = re.compile(rf"(<!-- {section} -->\n).*?(<!-- /{section} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda found: f"{found[1]}{content}\n{found[2]}", page.read_text()))


def chart(rows: list[tuple[str, float]]) -> None:
    """Draw one bar for each (task, speedup)."""
    # Imported here, since the environment that has transformers needs only the tables.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names, ratios = zip(*reversed(rows), strict=True)
    figure = Figure(figsize=(8.5, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, ratios, color="#3b6ea5"), fmt="%.1fx", padding=4)
    axes.set_xlabel("speedup over the fastest peer")
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "textfields", "svg.fonttype": "none"}):
        figure.savefig(DOCS / "performance.svg", metadata={"Date": None})

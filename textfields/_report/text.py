"""A report for a terminal."""

from collections.abc import Iterable, Iterator

from .._utils.errors import excerpt, printable
from .sections import Figures, Section, describe_missing, make_sections

_WIDTH = 100
_BAR = 20


def render(data: Figures) -> str:
    """The whole report."""
    lines = [f"Rows: {data['rows']:,}"]
    for name, output in data["outputs"].items():
        lines += ["", printable(f"{name}: {output['field']}" if name else output["field"])]
        lines += [f"  {note}"] if (note := describe_missing(output)) else []
        for section in make_sections(output):
            lines.append(f"  {section.title}: {section.figure} {section.caption}")
            lines += [f"    {line}".rstrip() for line in _render_details(section)]
    return "\n".join(lines)


def _render_details(section: Section) -> Iterator[str]:
    yield from section.notes
    widest = max((len(label) for label, _, _ in section.bars), default=0)
    for label, size, figure in section.bars:
        yield f"{label:{widest}}  {'#' * round(size * _BAR):{_BAR}}  {figure}"
    if section.words:
        *lines, last = _wrap(
            f"{section.words_title}:", " ", (f"{w} {n}," for w, n in section.words)
        )
        yield from (*lines, last.removesuffix(","))
    for place, runs in section.examples:
        yield place
        for mark, tokens in runs:  # quotes keep a token from passing for a mark
            shown = (t if kind == "gap" else "?" * bool(kind) + excerpt(t) for t, kind in tokens)
            yield from _wrap(f"  {mark:9} |", f"  {mark:9} |", shown)


def _wrap(line: str, indent: str, items: Iterable[str]) -> Iterator[str]:
    """Lines that are broken only between items."""
    for item in items:
        if len(line) + len(item) > _WIDTH - 6:
            yield line
            line = indent
        line += f" {item}"
    yield line

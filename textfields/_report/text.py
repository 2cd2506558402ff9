"""A report for a terminal."""

from collections.abc import Iterator

from .._utils.errors import printable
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
        line = f"{section.words_title}:"
        for word, count in section.words:
            if len(line) + len(word) + len(count) > _WIDTH - 8:
                yield line
                line = " "
            line += f" {word} {count},"
        yield line.removesuffix(",")

"""A report as HTML, with no script and nothing to fetch."""

import base64
from html import escape

from .._utils.errors import printable
from . import plots
from .sections import Figures, Section, presence, sections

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
& .words small { color: #a24f14; font-size: 11.5px }
""".replace("&", ".textfields-report")


def document(data: Figures) -> str:
    """A whole page."""
    plots.check_available()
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
        parts.append(f'<p>{presence(output)}</p><div class="cards">')
        for section in sections(output):
            image = plots.plot(section.topic, output[section.topic]) if with_plots else None
            parts.append(_card(section, image))
        parts.append("</div>")
    return "\n".join([*parts, "</div>"])


def _card(section: Section, image: bytes | None) -> str:
    parts = [
        f'<div class="card"><h3>{escape(section.title)}</h3>',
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
    return "\n".join([*parts, "</div>"])

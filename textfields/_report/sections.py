"""The wording of a report, for its text and its page. Users' text, but for tokens, is made printable."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._utils.errors import excerpt, printable

Figures = Mapping[str, Any]

_WORDS = 20
_TOKENS = 150  # of a longer run of tokens, this many of the first and of the last are shown
_ENDS = 6  # of many classes, this many of the largest and of the smallest are shown


class Run(NamedTuple):
    """Tokens in a row that are alike: "learned", "truncated" or neither."""

    mark: str
    tokens: Sequence[tuple[str, str]]  # each one's raw text and kind: "unknown", "gap" or ""


class Section(NamedTuple):
    """One topic of one output: a headline figure, and the details under it."""

    topic: str
    title: str
    figure: str
    caption: str
    notes: Sequence[str] = ()
    bars: Sequence[tuple[str, float, str]] = ()  # a label, a size from 0 to 1, and its figure
    words_title: str = ""
    words: Sequence[tuple[str, str]] = ()
    examples: Sequence[tuple[str, Sequence[Run]]] = ()  # each under its row's place


def make_sections(output: Figures) -> Iterator[Section]:
    """A section for each topic that this output has."""
    return (make(output[topic]) for topic, make in _TOPICS.items() if topic in output)


def describe_missing(output: Figures) -> str:
    """A sentence about the rows that have no value for this output, or '' if there are none."""
    if not output["rows"]:
        return "No row has a value for this."
    if output.get("filled"):
        return f"Rows without a value, filled in by missing=: {output['filled']:,}."
    return f"Rows without a value, left out: {output['missing']:,}." if output["missing"] else ""


def format_percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def _format_words(pairs: Sequence[Sequence[Any]]) -> list[tuple[str, str]]:
    return [(excerpt(word), f"{count:,}") for word, count in pairs[:_WORDS]]


def _describe_unknown(found: Figures) -> Section:
    rows, tokens = found["units"]
    notes = [
        f"{found['count']:,} of {found['total']:,} {tokens}, in {found['distinct']:,} spellings.",
        f"{format_percent(found['affected_rate'])} of {rows} have at least one.",
    ]
    return Section(
        "unknown",
        f"Unknown {tokens}",
        format_percent(found["rate"]),
        f"of {tokens} are not in the vocabulary",
        notes if found["count"] else [f"All {found['total']:,} {tokens} are known."],
        words_title="Commonest",
        words=_format_words(found["commonest"]),
    )


def _describe_lengths(found: Figures) -> Section:
    (rows, tokens), limit = found["units"], found["max_length"]
    notes = [
        f"From {found['min']:,} to {found['max']:,}, mean {found['mean']:,.1f}; 90% have at most "
        f"{found['p90']:,}, 95% {found['p95']:,} and 99% {found['p99']:,}."
    ]
    if found["cut"]:
        notes.append(
            f"max_length={limit} cuts {format_percent(found['cut_rate'])} of {rows} ({found['cut']:,}), "
            f"and loses {format_percent(found['lost_rate'])} of {tokens} ({found['lost']:,})."
        )
    elif limit is not None:
        notes.append(f"max_length={limit} cuts nothing.")
    if found["empty"]:
        notes.append(f"Empty {rows}: {found['empty']:,}.")
    return Section("lengths", "Lengths", f"{found['median']:,}", f"{tokens} at the median", notes)


def _describe_coverage(found: Figures) -> Section:
    curve = found["first"] or found["best"]
    points = [point for point in curve[:-1] if str(point[0]).rstrip("0") == "1"][-3:] + curve[-1:]
    shown = ", ".join(f"{size:,} cover {format_percent(share)}" for size, share in points)
    which = "first" if found["first"] else "commonest"
    return Section(
        "coverage",
        "Coverage",
        f"{found['used']:,}",
        f"of the vocabulary's {found['size']:,} entries occur",
        [f"The {which} {shown} of the text."] if points else [],
    )


def _describe_padding(found: Figures) -> Section:
    ways = {"in order": "in_order", "shuffled": "shuffled", "bucketed": "bucketed"}
    return Section(
        "padding",
        "Padding",
        format_percent(found["bucketed"]),
        f"of cells are padding in bucketed batches of {found['batch_size']:,}",
        bars=[(label, found[way], format_percent(found[way])) for label, way in ways.items()],
    )


def _describe_vectors(found: Figures) -> Section:
    notes = [f"They have {found['dim']:,} dimensions."]
    if found["text"] is not None:
        notes.append(f"{format_percent(found['text'])} of the text has one.")
    return Section(
        "vectors",
        "Vectors",
        format_percent(found["vocabulary"]),
        "of the vocabulary has a vector",
        notes,
        words_title="Commonest without",
        words=_format_words(found["lacking"]),
    )


def _describe_classes(found: Figures) -> Section:
    rows, notes = found["counts"], []
    if found["imbalance"] == 1:
        notes.append("Those that occur are equally common.")
    elif found["imbalance"] is not None:
        notes.append(f"The largest is {found['imbalance']:,.1f} times the smallest that occurs.")
    if found["absent"]:
        notes.append(f"Classes that never occur: {found['absent']:,}.")
    if found["unseen"]:
        notes.append(
            f"{format_percent(found['unseen_rate'])} of labels ({found['unseen']:,}) are not known classes."
        )
    shifted = any(row["built_share"] not in (None, row["share"]) for row in rows)

    def bar(row: Figures) -> tuple[str, float, str]:
        then = f" ({format_percent(row['built_share'])} when built)" if shifted else ""
        size = row["count"] / max(rows[0]["count"], 1)
        return (
            excerpt(row["class"]),
            size,
            f"{row['count']:,} = {format_percent(row['share'])}{then}",
        )

    if len(rows) > 3 * _ENDS:
        gap = (f"and {len(rows) - 2 * _ENDS:,} more", 0.0, "")
        bars = [*map(bar, rows[:_ENDS]), gap, *map(bar, rows[-_ENDS:])]
    else:
        bars = list(map(bar, rows))
    return Section(
        "classes",
        "Class balance",
        f"{len(rows):,}",
        "classes" if len(rows) > 1 else "class",
        notes,
        bars,
        "Unseen",
        _format_words(found["commonest_unseen"]),
    )


def _describe_numbers(found: Figures) -> Section:
    span = f"From {found['min']:,.6g} to {found['max']:,.6g}."
    return Section("numbers", "Numbers", f"{found['mean']:,.6g}", "on average", [span])


def _describe_unlearned(found: Figures) -> Section:
    note = f"That is {format_percent(found['rate'])}. A batch of only those has a loss of NaN."
    caption, notes = "of the rows, with no token in the loss", [note] if found["count"] else []
    return Section("unlearned", "Nothing to learn", f"{found['count']:,}", caption, notes)


def _describe_examples(found: Sequence[Figures]) -> Section:
    examples = [(printable(row["place"]), list(_list_runs(row["tokens"]))) for row in found]
    caption = "shown token by token, with ? before an unknown token"
    return Section("examples", "Examples", f"{len(found):,}", caption, examples=examples)


def _list_runs(tokens: Sequence[Figures]) -> Iterator[Run]:
    for mark, run in itertools.groupby(tokens, lambda t: "".join({*t["marks"]} - {"unknown"})):
        shown = [(token["text"], "unknown" * ("unknown" in token["marks"])) for token in run]
        if len(shown) > 3 * _TOKENS:
            shown[_TOKENS:-_TOKENS] = [(f"({len(shown) - 2 * _TOKENS:,} more)", "gap")]
        yield Run(mark, shown)


_TOPICS: dict[str, Callable[[Any], Section]] = {
    "lengths": _describe_lengths,
    "unlearned": _describe_unlearned,
    "coverage": _describe_coverage,
    "unknown": _describe_unknown,
    "padding": _describe_padding,
    "vectors": _describe_vectors,
    "classes": _describe_classes,
    "numbers": _describe_numbers,
    "examples": _describe_examples,
}

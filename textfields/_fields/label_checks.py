"""Refusing labels that are valid, but would give other classes than were meant."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from .._utils.errors import DataError, excerpt, listing
from .._utils.row_errors import DECIMAL

Label = str | int | float

# The start of a list, tuple or set as Python, NumPy or JSON prints it, whole or up to a separator.
PRINTED_LIST = re.compile(
    r"""(array\()?[\[({]([ub]?['"].|np\.\w+\()|\[(\]$| *-?[0-9.]+($|[, ].*\]$))"""
)
SAVED_AS_TEXT = (
    "a list that was saved as text, as pandas writes one to CSV. Save the column as JSON Lines or "
    "Parquet, or join its labels with a separator."
)
_EXACT_DIGITS = 15  # a float tells apart all numbers that are this short


def check_learned_classes(classes: Sequence[Label]) -> None:
    """Refuse sorted classes that come from a fault in the data."""
    refuse_printed_lists(classes)
    check_spellings(classes)
    first, *others = folded = list(map(fold_label, classes))
    if isinstance(first, str) or first > -1:
        return
    is_scale = set(folded) == {-number for number in folded if not isinstance(number, str)}
    if (first == -100 or others[:2] in ([0, 1], [1, 2])) and others and not is_scale:
        raise DataError(
            f"The label {excerpt(classes[0])} would become class 0, and give the label "
            f"{excerpt(classes[1])} the id 1.",
            hint=f"If it marks rows without a label, pass classes=[{listing(classes[1:])}] and "
            'on_unknown="ignore". If it is a class, list it in classes= too.',
        )


def check_added_classes(
    added: Sequence[Label], known: Mapping[str | float, Sequence[Label]]
) -> None:
    """Refuse new classes that come from a fault in the data. `known` has the others by their fold."""
    check_spellings([*(spellings[0] for spellings in known.values()), *added])
    for label in added:
        if fold_label(label) in (-1, -100) and known.keys() & {0, 1} and -2 not in known:
            raise DataError(
                f"The label {excerpt(label)} would become a class.",
                hint="If it marks rows without a label, drop them. If it is a class, use "
                f"field.replace(classes=[*field.classes, {excerpt(label)}]).",
            )


def fold_label(label: Label) -> str | float:
    """A label without its type, case, spaces, invisible characters, Unicode form and number format."""
    text = unicodedata.normalize("NFKC", str(label))
    if not text.isprintable():
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    text = text.strip().casefold()
    return float(text) if len(text) <= _EXACT_DIGITS and DECIMAL.fullmatch(text) else text


def refuse_printed_lists(labels: Iterable[Label | None]) -> None:
    """Refuse labels that are a list as text, or the first piece of one."""
    for label in labels:
        if isinstance(label, str) and PRINTED_LIST.match(label):
            raise DataError(
                f"The label {excerpt(label)} comes from {SAVED_AS_TEXT}",
                hint="If it is a class, list the classes with classes=.",
            )


def check_spellings(labels: Iterable[Label]) -> None:
    """Refuse labels that are probably one class, typed in two ways."""
    folded: dict[str | float, Label] = {}
    for label in sorted(labels, key=repr):
        if (other := folded.setdefault(fold_label(label), label)) != label:
            raise DataError(
                f"The labels {excerpt(other)} and {excerpt(label)} differ only in type, case, spaces, "
                "invisible characters, Unicode form or how a number is written.",
                hint="Make them alike or, if they are two classes, list the classes with classes=.",
            )

"""Errors and warnings for labels that are valid, but probably not what was meant."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from .._utils.errors import DataError, excerpt, listing, warn
from .._utils.row_errors import DECIMAL

Label = str | int | float

# The start of a list as Python or JSON prints it, whole or up to its first separator.
PRINTED_LIST = re.compile(r"""\[(['"].|\]$|-?[0-9.]+($|[, ].*\]$))""")
_EXACT_DIGITS = 15  # a float tells apart all numbers that are this short


def check_learned_classes(classes: Sequence[Label]) -> None:
    """Raise or warn about classes that come from a fault in the data."""
    _check_spellings(classes)
    if printed := [c for c in classes if isinstance(c, str) and PRINTED_LIST.match(c)]:
        warn(
            f"The classes {listing(printed, 3)} look like a list that was saved as text, as pandas "
            "writes one to CSV. Save the column as JSON Lines or Parquet, or join its labels with a "
            "separator. If these classes are meant, pass classes=."
        )
    first, *others = map(fold_label, classes)
    if first in (-1, -100) and len(others) > 1 and others == list(range(len(others))):
        warn(
            f"The label {excerpt(classes[0])} became class 0, so the label {excerpt(classes[1])} has "
            "the id 1, and so on. If it marks rows without a label, pass "
            f'classes=[{listing(classes[1:])}] and on_unknown="ignore". If it is a class, list it in '
            "classes= too."
        )


def fold_label(label: Label) -> str | float:
    """What is left of a label without its type, case, spaces, Unicode form and number format."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    return float(text) if len(text) <= _EXACT_DIGITS and DECIMAL.fullmatch(text) else text


def warn_of_near_misses(
    ignored: Iterable[Label | None], classes: Mapping[str | float, Label]
) -> None:
    """Warn if an ignored label is a class spelled in another way. `classes` is by `fold_label`."""
    for label in ignored:
        if label is not None and (twin := classes.get(fold_label(label))) is not None:
            warn(
                f"The label {excerpt(label)} is ignored as unknown, though {excerpt(twin)} is a "
                "class. If they mean the same, convert the labels to the classes' type and spelling."
            )
            return


def _check_spellings(labels: Iterable[Label]) -> None:
    """Raise or warn about labels that are probably one class, typed in two ways."""
    exact: dict[str, Label] = {}
    folded: dict[str | float, Label] = {}
    twins = []
    for label in sorted(labels, key=repr):
        plain = unicodedata.normalize("NFC", str(label).strip())
        if (other := exact.setdefault(plain, label)) != label:
            raise DataError(
                f"The labels {excerpt(other)} and {excerpt(label)} differ only in type, spaces or "
                "Unicode form. Make them alike or, if they are two classes, list the classes with classes=."
            )
        if (other := folded.setdefault(fold_label(label), label)) != label:
            twins.append((other, label))
    if twins:
        warn(
            f"Some classes differ only in case, or in how a number is written: {listing(twins, 3)}. "
            "If that is meant, pass classes=."
        )

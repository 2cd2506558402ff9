"""Errors and warnings, and helpers for wording them.

An error must be constructible from its text alone, because a DataLoader rebuilds a worker's error as
`type(e)(text)`. Class names must never change: a probe saves the name of the error that a step raised.
"""

import difflib
import inspect
import itertools
import reprlib
import warnings
from collections.abc import Collection


class TextFieldsError(Exception):
    """The base of every error that textfields raises.

    Its text is "{place}: {option} {reason} {hint}". Most errors give only the reason. The other parts
    are given separately where code needs them, so that nothing has to parse the text.

    Args:
        *args: The reason: what is wrong.
        place: The file, row or column where it is wrong.
        line: The number of the line in that file, which is added to `place`.
        option: The option that the reason is about. The command line shows its flag instead.
        hint: How to fix it. Name an option as `skip=1` or `skip=`: the command line shows its flag.
    """

    reason: str | None = None  # None if no separate parts were given
    place = option = hint = ""
    line = 0

    def __init__(
        self,
        *args: object,
        place: str = "",
        line: int = 0,
        option: str = "",
        hint: str = "",
    ) -> None:
        if place or option or hint:
            self.place, self.line = f"{place}, line {line}" if line else place, line
            self.option, self.reason = option, str(*args)
            self.hint = hint
            args = (join_message(self.place, option, self.reason, hint),)
        super().__init__(*args)


class DataError(TextFieldsError, ValueError):
    """A row or a data file holds something that cannot be used."""


class UsageError(TextFieldsError, ValueError, TypeError):
    """An option or a call is wrong, whatever the data."""


class StepError(TextFieldsError, ValueError):
    """A step is unregistered, missing, or has changed since it was saved."""


class StepDiffersError(StepError):
    """A step gives other results in a worker, or at random. No row is at fault."""


class StateError(TextFieldsError, ValueError):
    """Saved state is damaged, foreign, too new, or does not fit what it is loaded into."""


class MissingKeyError(TextFieldsError, KeyError):
    """A token or a name is not there."""

    __str__ = Exception.__str__  # KeyError would put the whole message in quotes


class MissingPackageError(TextFieldsError, ImportError):
    """An optional library is not installed."""


def join_message(place: str, *parts: str) -> str:
    """The text of an error, from the parts that are not empty."""
    return " ".join(filter(None, [place and f"{place}:", *parts]))


def add_place(
    error: TextFieldsError, place: str, kind: type[TextFieldsError] | None = None
) -> TextFieldsError:
    """A copy of `error`, or a `kind` made from it, with `place` before its text and its hint kept."""
    placed = (kind or type(error))(f"{place}: {error}")
    placed.place = f"{place}: {error.place}" if error.place else place
    placed.reason = str(error) if error.reason is None else error.reason
    placed.line, placed.option = error.line, error.option
    placed.hint = error.hint
    return placed


_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_short.maxlevel = 2


def excerpt(value: object) -> str:
    """A short repr of a user's value, with control characters escaped."""
    return printable(_short.repr(value))


def describe(error: BaseException) -> str:
    """Any exception as one printable line, long enough to keep its advice."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return printable(text[:400]).rstrip(".")


def printable(text: object) -> str:
    """Text with escapes in place of anything that a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def listing(values: Collection[object], most: int = 12) -> str:
    """The first few values, and how many more there are."""
    shown = ", ".join(excerpt(value) for value in itertools.islice(values, most)) or "none"
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def suggestion(value: object, known: Collection[object]) -> str:
    """' Did you mean ...?' if something known is spelled nearly like `value`, else ''."""
    names = {str(name)[:100].lower(): name for name in itertools.islice(known, 5000)}
    close = difflib.get_close_matches(str(value)[:100].lower(), names, n=1, cutoff=0.7)
    return f" Did you mean {excerpt(names[close[0]])}?" if close else ""


def warn(reason: str, *, hint: str = "") -> None:
    """Warn, pointing at the first line outside textfields. The hint is as for an error."""
    warning = UserWarning(join_message("", reason, hint))
    warning.hint = hint  # type: ignore[attr-defined]
    level, frame = 1, inspect.currentframe()
    while (
        frame and frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "textfields"
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)

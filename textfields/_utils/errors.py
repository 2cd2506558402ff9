"""Our errors, and the wording that their messages share.

Each takes one argument, because a DataLoader rebuilds a worker's error as `type(e)(text)`.
The names of the classes must never change: a probe saves the name of the error that a step raised.
"""

import difflib
import itertools
import reprlib
import sys
import warnings
from collections.abc import Collection


class TextFieldsError(Exception):
    """The base of every error that textfields raises."""


class DataError(TextFieldsError, ValueError):
    """A row or a data file holds something that cannot be used."""


class UsageError(TextFieldsError, ValueError, TypeError):
    """An option or a call is wrong, whatever the data."""


class StepError(TextFieldsError, ValueError):
    """A step is unregistered, missing, or has changed since it was saved."""


class StateError(TextFieldsError, ValueError):
    """Saved state is damaged, foreign, too new, or does not fit what it is loaded into."""


class MissingKeyError(TextFieldsError, KeyError):
    """A token or a name is not there."""

    __str__ = Exception.__str__  # KeyError would put the whole message in quotes


class MissingPackageError(TextFieldsError, ImportError):
    """An optional library is not installed."""


_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_short.maxlevel = 2


def excerpt(value: object) -> str:
    """A short repr of a user's value, in which control characters are harmless."""
    return printable(_short.repr(value))


def describe(error: BaseException) -> str:
    """Someone else's exception in one harmless line, long enough to keep its advice."""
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


def warn(message: str) -> None:
    """Warn, pointing at the first line outside textfields."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "textfields":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)

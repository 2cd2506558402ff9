"""The built-in steps from text to text. Their behaviour is frozen."""

import re
import unicodedata

from .._utils.errors import UsageError, excerpt, printable
from .._utils.registry import register
from .tokenizers import compile_pattern

# The accents of Latin, Greek and Cyrillic. Other scripts' marks are vowels, and must stay.
ACCENTS = re.compile("[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f]")


@register("lower")
def lower(value: str | list[str]) -> str | list[str]:
    """Lowercase a text or, as a transform, each token."""
    return value.lower() if isinstance(value, str) else [token.lower() for token in value]


@register("nfc")
def nfc(text: str) -> str:
    """Unicode's composed form."""
    return unicodedata.normalize("NFC", text)


@register("nfd")
def nfd(text: str) -> str:
    """Unicode's decomposed form."""
    return unicodedata.normalize("NFD", text)


@register("nfkc")
def nfkc(text: str) -> str:
    """The composed form, with ligatures, wide letters and the like made plain."""
    return unicodedata.normalize("NFKC", text)


@register("nfkd")
def nfkd(text: str) -> str:
    """The decomposed form, with ligatures, wide letters and the like made plain."""
    return unicodedata.normalize("NFKD", text)


@register("strip_accents")
def strip_accents(text: str) -> str:
    """The composed form without accents: `café` gives `cafe`."""
    return text if text.isascii() else nfc(ACCENTS.sub("", nfd(text)))


@register("replace")
class Replace:
    """Put `replacement` for every match of the regular expression `pattern`, as `re.sub` does."""

    def __init__(self, *, pattern: str, replacement: str) -> None:
        self.pattern = compile_pattern(pattern)
        self.replacement = replacement
        try:
            self.pattern.sub("" + replacement, "")
        except (re.error, TypeError, IndexError) as error:
            raise UsageError(
                f"{excerpt(replacement)} is no replacement: {printable(error)}."
            ) from None

    def __call__(self, text: str) -> str:
        return self.pattern.sub(self.replacement, text)

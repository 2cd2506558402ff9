"""The optional C kernel. Whatever it does has a twin in Python, which is the reference."""

import os
import secrets
import struct
import unicodedata

ENABLED = os.environ.get("TEXTFIELDS_PURE", "") in ("", "0")
TOKENIZERS = {"whitespace": 0, "words": 1, "basic_english": 2, "chars": 3}

try:
    from . import _kernel as native
except ImportError:
    ENABLED = False

__all__ = ["ENABLED", "TOKENIZERS", "backend", "native"]


def backend() -> str:
    """Which code does the work for each token: "c", or "python". Results are the same.

    It is "python" if there was no compiler at installation, or with `TEXTFIELDS_PURE=1`.
    """
    return "c" if ENABLED else "python"


def _describe_page(page: int) -> bytes:
    """256 characters as csrc/unicode.h wants them, by this Python's version of Unicode."""
    return b"".join(map(_describe, map(chr, range(256 * page, 256 * (page + 1)))))


def _describe(character: str) -> bytes:
    in_word = character.isalnum() or character == "_" or unicodedata.category(character)[0] == "M"
    # Python does not expose the two properties that decide a final sigma, but shows them by one.
    cased = f"{character}Σ".lower().endswith("ς")
    ignorable = not cased and f"a{character}Σ".lower().endswith("ς")
    flags = character.isspace() | in_word << 1 | cased << 2 | ignorable << 3
    same, lower = (text.encode("utf-8", "surrogatepass") for text in (character, character.lower()))
    return (
        struct.pack("6sB6sBBx", same, len(same), lower, len(lower), flags)
        if len(lower) <= 6
        else b""
    )


if "native" in globals():
    native.set_up(_describe_page, secrets.randbits(64), secrets.randbits(64))

"""Encoding only the start of a long text, for tokenizers whose ids for it cannot depend on the rest.

A text is cut before a space that follows a letter or a digit. The ids of the part before it are the
first ids of the whole if the pre-tokenizer always splits there, the normalizer keeps that space and
does not look across it, and no added token spans it. The model then sees the same pieces, one at a
time. A tokenizer with any component that is not listed here encodes the whole text.
"""

import re
from collections.abc import Callable
from typing import Any

_CUT = re.compile(r" (?<=\w )")
_CHARACTERS_PER_TOKEN = 6  # more than most text has, so that one try is usually enough

# These split at every space and drop it, whatever comes before.
_SPLIT_AT_SPACES = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_KEEP_SPACES = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "StripAccents"}

# The patterns of Llama 3 and Qwen 2. As in ByteLevel's own, no match has a space after anything but
# whitespace. But they look ahead after whitespace, so a normalizer must keep the letter as well.
_PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}{1,3}", r"\p{N}")
]
_SPLITS = [
    {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    for pattern in _PATTERNS
]
_KEEP_LETTERS = {"Lowercase", "NFC", "NFD"}

# Added tokens that cannot span a cut. The other normalizers turn some characters into spaces.
_SPACES_ONLY_FIRST, _VISIBLE_ASCII = re.compile(" *[^ ]*"), re.compile("[!-~]*")


def can_cut(spec: dict[str, Any]) -> bool:
    """Whether a text's start has the same ids alone, for the tokenizer in this `tokenizer.json`."""
    normalizers = {step.get("type") for step in list_parts(spec.get("normalizer"))}
    keeps_letters = normalizers <= _KEEP_LETTERS
    safe_token = _SPACES_ONLY_FIRST if keeps_letters else _VISIBLE_ASCII
    if not all(safe_token.fullmatch(token["content"]) for token in spec.get("added_tokens", ())):
        return False
    # Digits looks at one character at a time. Steps after the first split see one piece at a time.
    steps = list_parts(spec.get("pre_tokenizer"))
    first = next((step for step in steps if step.get("type") != "Digits"), {})
    if first.get("type") in _SPLIT_AT_SPACES:
        return normalizers <= _KEEP_SPACES
    is_byte_level = first.get("type") == "ByteLevel" and first.get("use_regex", True)
    return (is_byte_level or first in _SPLITS) and keeps_letters


def encode_prefixes(
    encode: Callable[[list[str]], list[Any]], texts: list[str], num_tokens: int
) -> list[Any]:
    """Encode enough of each text to give `num_tokens`, or all of it if it has fewer."""
    size = _CHARACTERS_PER_TOKEN * num_tokens
    if max(map(len, texts), default=0) <= size:
        return encode(texts)
    encodings: list[Any] = [None] * len(texts)
    pending = list(range(len(texts)))
    while pending:
        prefixes = [_cut(texts[row], size) for row in pending]
        too_short = []
        for row, prefix, encoding in zip(pending, prefixes, encode(prefixes), strict=True):
            encodings[row] = encoding
            if len(encoding) < num_tokens and len(prefix) < len(texts[row]):
                too_short.append(row)
        pending, size = too_short, size * 4
    return encodings


def _cut(text: str, size: int) -> str:
    found = _CUT.search(text, size)
    return text[: found.start()] if found else text


def list_parts(part: Any) -> list[dict[str, Any]]:
    """A normalizer, a pre-tokenizer or a post-processor as a list, without any "Sequence"."""
    for key in ("normalizers", "pretokenizers", "processors"):
        if part and key in part:
            return [leaf for item in part[key] for leaf in list_parts(item)]
    return [part] if part else []

"""Built-in steps as the normalizers and pre-tokenizers of a `tokenizer.json`."""

import functools
import re
import unicodedata
from typing import Any

from .._steps import Step
from .._steps.normalizers import ACCENTS
from .._steps.tokenizers import compile_words
from .._utils.errors import UsageError
from .folder import refuse
from .patterns import can_match_nothing, list_characters, translate

Part = dict[str, Any]

# Noncharacters, which Unicode reserves for a program's own use.
UNKNOWN, SEPARATOR, EMPTY = "\ufdd0", "\ufdd1", "\ufdd2"
NO_CHARACTER = r"[^\s\S]"

# The blocks that Unicode has added capitals to since version 14, which the oldest Python has.
_GROWING_BLOCKS = re.compile(
    "[\u1c80-\u1c8f\ua720-\ua7ff\uab30-\uab6f\U00010d40-\U00010d8f\U00016ea0-\U00016edf\U0001df00-\U0001dfff]"
)


def replace(pattern: str, content: str) -> Part:
    """The normalizer that puts `content` for each match of a Python pattern."""
    return {"type": "Replace", "pattern": {"Regex": translate(pattern)}, "content": content}


def split(pattern: str, behavior: str = "Removed", *, invert: bool = False) -> Part:
    """The pre-tokenizer that cuts out the matches of a Python pattern, or with `invert` the rest."""
    regex = {"Regex": translate(pattern)}
    return {"type": "Split", "pattern": regex, "behavior": behavior, "invert": invert}


def convert_normalizer(step: Step) -> list[Part]:
    """The normalizers that do what a step of `normalize=` does."""
    match step.name if step.entry.built_in else None:
        case "nfc" | "nfd" | "nfkc" | "nfkd":
            return [{"type": step.name.upper()}]
        case "strip_accents":
            return [{"type": "NFD"}, replace(ACCENTS.pattern, ""), {"type": "NFC"}]
        case "lower":
            return lowercase()
        case "replace":
            # Only Python fills in groups, and only JavaScript fills in `$&` and its kin.
            pattern, template = check_pattern(step), step.args["replacement"]
            groups = "(" * (count := re.compile(pattern).groups) + "." + ")" * count
            content, other = (re.sub(groups, template, text) for text in "ab")
            if content != other or re.search(r"\$[$&`']|\\g<", content + template):
                raise refuse(f"the replacement of {step!r} refers to what was matched")
            return [replace(pattern, content)]
    raise refuse_step(step)


def check_pattern(step: Step) -> str:
    """The pattern of a step, once it is known that all engines run it alike."""
    pattern: str = step.args["pattern"]
    try:
        translate(pattern)
    except UsageError as error:
        raise refuse(f"other runtimes would run {step!r} differently, since {error}") from None
    if can_match_nothing(pattern):
        raise refuse(
            f"the pattern of {step!r} can match no characters",
            "Use one whose matches have characters, or only insert after a look-behind.",
        )
    return pattern


def describe_words(step: Step) -> tuple[list[Part], str]:
    """For a tokenizer that drops white space: its normalizers, and the characters that form words.

    Any other character stands alone.
    """
    match step.name if step.entry.built_in else None:
        case "whitespace":
            return [], r"\S"
        case "words":
            return [], compile_words(False).pattern.removesuffix(r"+|\S")
        case "basic_english":
            return [*lowercase(), replace('"', ""), replace("<br />|[;:]", " ")], r"[^\s'.,()!?]"
    raise refuse_step(step)


def lowercase(inside: str = r"[\s\S]") -> list[Part]:
    """The normalizers for `str.lower` on each run of the characters that match `inside`.

    Rust never gives a final sigma, and JavaScript looks beyond the token, so sigmas are settled first.
    """
    cased, ignorable = _find_sigma_context(inside)
    final = f"Σ(?!{ignorable}*{cased})(?<={cased}{ignorable}*Σ)"
    return [replace(final, "ς")] * bool(cased) + [replace("Σ", "σ"), {"type": "Lowercase"}]


@functools.cache
def list_newer_letters() -> str:
    """Characters that are unassigned for this Python, and that a newer runtime may lowercase."""
    found = _GROWING_BLOCKS.findall(list_characters())
    return "".join(c for c in found if unicodedata.category(c) == "Cn")


def refuse_step(step: Step) -> UsageError:
    """The error for a step that a `tokenizer.json` has no part for."""
    return refuse(f"no part of a tokenizer.json does what {step!r} does")


@functools.cache
def _find_sigma_context(inside: str) -> tuple[str, str]:
    """Two sets: the letters that make a sigma after them final, and what may stand in between."""
    codes = [*range(0x20000), *range(0xE0000, 0xE1000)]  # the other planes have neither
    found = re.findall(inside, "".join(c for c in map(chr, codes) if f"a{c}Σ".lower()[-1] == "ς"))
    cased = "".join(c for c in found if f"{c}Σ".lower()[-1] == "ς")
    ignorable = "".join(sorted(set(found) - set(cased)))
    return cased and f"[{cased}]", f"[{re.escape(ignorable)}]" if ignorable else NO_CHARACTER

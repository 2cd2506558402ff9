"""The built-in steps from text to tokens. Their behaviour is frozen."""

import functools
import itertools
import re
import unicodedata

from .._utils.checks import check_bool
from .._utils.errors import UsageError, excerpt, printable
from .._utils.registry import register

_ASCII_WORDS = re.compile(r"\w+|\S")
_PLANES_WITH_MARKS = (range(0x20000), range(0xE0000, 0xE1000))
_JOINERS = r"\u200c\u200d"
_FLAG = r"[\U0001f1e6-\U0001f1ff]{2}"
# Presentation selectors, the keycap, skin tones, and the tags of regions' flags.
_EMOJI_MODIFIER = r"[\ufe0e\ufe0f\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
_JOINED_EMOJI = r"\u200d[^\w\s\x00-\x7f]"


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A user's regular expression, or an error that says what is wrong with it."""
    try:
        return re.compile("" + pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise UsageError(
            f"{excerpt(pattern)} is no regular expression: {printable(error)}."
        ) from None


def is_mark(character: str) -> bool:
    """Whether a character is an accent, a vowel sign or the like, which `\\w` leaves out."""
    return unicodedata.category(character)[0] == "M"


@functools.cache
def compile_words(joiners: bool) -> re.Pattern[str]:
    """The pattern of the step "words"."""
    marks = [code for code in itertools.chain(*_PLANES_WITH_MARKS) if is_mark(chr(code))]
    runs = (list(run) for _, run in itertools.groupby(enumerate(marks), lambda p: p[1] - p[0]))
    ranges = "".join(f"{chr(run[0][1])}-{chr(run[-1][1])}" for run in runs)
    if not joiners:
        return re.compile(rf"[\w{ranges}]+|\S")
    word = rf"[{_JOINERS}]?[\w{ranges}][\w{ranges}{_JOINERS}]*"
    return re.compile(rf"{word}|(?:{_FLAG}|\S)(?:{_EMOJI_MODIFIER}|{_JOINED_EMOJI})*")


@register("whitespace")
def whitespace(text: str) -> list[str]:
    """What lies between runs of white space."""
    return text.split()


@register("words")
def words(text: str, *, joiners: bool = False) -> list[str]:
    """Runs of letters, digits, marks and `_`; any other character but a space stands alone.

    With `joiners`, an emoji is one token, and a zero-width joiner or non-joiner stays in its word.
    """
    if type(joiners) is not bool:
        check_bool("joiners", joiners)
    return (_ASCII_WORDS if text.isascii() else compile_words(joiners)).findall(text)


@register("basic_english")
def basic_english(text: str) -> list[str]:
    """Lowercase words and punctuation, as torchtext's tokenizer of that name gives them."""
    text = text.lower().replace('"', "").replace("<br />", " ")
    for kept in "'.,()!?":
        text = text.replace(kept, f" {kept} ")
    return text.replace(";", " ").replace(":", " ").split()


@register("chars")
def chars(text: str) -> list[str]:
    """Every code point, spaces included."""
    return list(text)


@register("regex")
class Regex:
    """Every match of `pattern` that is not empty, whole, whatever groups it has."""

    def __init__(self, *, pattern: str) -> None:
        self.pattern = compile_pattern(pattern)

    def __call__(self, text: str) -> list[str]:
        return [match[0] for match in self.pattern.finditer(text) if match[0]]

    def find_offsets(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each token."""
        return [match.span() for match in self.pattern.finditer(text) if match[0]]


@register("split")
class Split:
    """What lies between occurrences of `sep`, as `str.split` gives it. No text has no tokens."""

    def __init__(self, *, sep: str = " ") -> None:
        if not isinstance(sep, str) or not sep:
            raise UsageError(f"sep must be a string of one character or more; got {excerpt(sep)}.")
        self.sep = sep

    def __call__(self, text: str) -> list[str]:
        return text.split(self.sep) if text else []

    def find_offsets(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each token."""
        edges = itertools.accumulate((len(t) + len(self.sep) for t in self(text)), initial=0)
        return [(start, after - len(self.sep)) for start, after in itertools.pairwise(edges)]

"""Tokenizers by name, and chains of functions over tokens."""

import functools
from collections.abc import Callable
from typing import Any, Self

from .._steps import Step
from .._utils.errors import UsageError, excerpt, listing
from .._utils.optional import require
from ._absent import REVTOK
from ._portable import Portable, exported, harmless

Hook = Callable[..., Any]

_NAMES = ("basic_english", "spacy", "moses", "toktok")


def get_tokenizer(tokenizer: str | Hook | None, language: str = "en") -> Hook:
    """The function from text to tokens that a name stands for. None splits at white space.

    >>> get_tokenizer("basic_english")("It's fine.")
    ['it', "'", 's', 'fine', '.']
    """
    if tokenizer is None:
        return Step("whitespace")
    if callable(tokenizer):
        return tokenizer
    if tokenizer == "basic_english":
        if language != "en":
            raise UsageError(f"basic_english needs language='en'; got {excerpt(language)}.")
        return Step("basic_english")
    if tokenizer == "spacy":
        return Step("spacy", language=language.partition("_")[0])  # as in de_core_news_sm
    if tokenizer == "moses":
        return Step("moses", language="en", escape=True)  # torchtext passes no language on
    if tokenizer == "toktok":
        _toktok()
        return toktok
    if tokenizer in ("revtok", "subword"):
        raise UsageError(f"The tokenizer {tokenizer!r} is left out. {REVTOK}")
    raise UsageError(
        f"A tokenizer is a function, None, or one of {listing(_NAMES)}; got {excerpt(tokenizer)}."
    )


@functools.cache
def _toktok() -> Any:
    return require("nltk.tokenize.toktok", "The toktok tokenizer").ToktokTokenizer()


@harmless
def toktok(text: str) -> list[str]:
    """NLTK's tokenizer of that name."""
    return list(_toktok().tokenize(text))


@exported("data")
class Pipeline(Portable):
    """Functions that are applied in turn, to a value or to each item of a list.

    >>> Pipeline(str.strip).add_after(str.upper)([" a", "b "])
    ['A', 'B']
    """

    def __init__(self, convert_token: Hook | None = None) -> None:
        if convert_token is not None and not callable(convert_token):
            raise UsageError(f"A Pipeline takes a function or None; got {excerpt(convert_token)}.")
        self.convert_token = Pipeline.identity if convert_token is None else convert_token
        self.pipes: list[Pipeline] = [self]

    def __call__(self, x: Any, *args: Any) -> Any:
        for pipe in self.pipes:
            x = pipe.call(x, *args)
        return x

    def call(self, x: Any, *args: Any) -> Any:
        """Apply this pipeline's own function, and none that was added."""
        if isinstance(x, list):
            return [self.convert_token(item, *args) for item in x]
        return self.convert_token(x, *args)

    def add_before(self, pipeline: Hook) -> Self:
        """Put a function or a pipeline first."""
        self.pipes = _pipes(pipeline) + self.pipes
        return self

    def add_after(self, pipeline: Hook) -> Self:
        """Put a function or a pipeline last."""
        self.pipes = self.pipes + _pipes(pipeline)
        return self

    @staticmethod
    @harmless
    def identity(x: Any) -> Any:
        """`x` itself."""
        return x


def _pipes(given: Hook) -> list[Pipeline]:
    return (given if isinstance(given, Pipeline) else Pipeline(given)).pipes

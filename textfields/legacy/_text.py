"""Tokenizers by name, and `Pipeline`, a chain of functions over tokens."""

import functools
from collections.abc import Callable
from typing import Any, Self

from .._steps import Step
from .._utils.errors import UsageError, excerpt, listing
from .._utils.optional import require
from ._absent import REVTOK
from ._portable import Portable, allow_in_pickles, pickle_under

Hook = Callable[..., Any]

_NAMES = ("basic_english", "spacy", "moses", "toktok")


def get_tokenizer(tokenizer: str | Hook | None, language: str = "en") -> Hook:
    """Return a function from text to tokens.

    Args:
        tokenizer: `"basic_english"`, `"spacy"`, `"moses"` or `"toktok"`; None to split at
            whitespace; or a function, which is returned as it is.
        language: The language for `"spacy"`.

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
        _load_toktok()
        return toktok
    if tokenizer in ("revtok", "subword"):
        raise UsageError(f"The tokenizer {tokenizer!r} is left out. {REVTOK}")
    raise UsageError(
        f"A tokenizer is a function, None, or one of {listing(_NAMES)}; got {excerpt(tokenizer)}."
    )


@functools.cache
def _load_toktok() -> Any:
    return require("nltk.tokenize.toktok", "The toktok tokenizer").ToktokTokenizer()


@allow_in_pickles
def toktok(text: str) -> list[str]:
    """Tokenize with NLTK's `ToktokTokenizer`."""
    return list(_load_toktok().tokenize(text))


@pickle_under("data")
class Pipeline(Portable):
    """Functions that are applied in turn, to a value or to each item of a list.

    Args:
        convert_token: The first function. None means the identity.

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
        """Apply only this pipeline's own function, and none that was added.

        Args:
            x: A value, or a list of them.
            *args: Passed to the function after each value.
        """
        if isinstance(x, list):
            return [self.convert_token(item, *args) for item in x]
        return self.convert_token(x, *args)

    def add_before(self, pipeline: Hook) -> Self:
        """Prepend a stage, and return this pipeline.

        Args:
            pipeline: A function or a `Pipeline`.
        """
        self.pipes = _list_pipes(pipeline) + self.pipes
        return self

    def add_after(self, pipeline: Hook) -> Self:
        """Append a stage, and return this pipeline.

        Args:
            pipeline: A function or a `Pipeline`.
        """
        self.pipes = self.pipes + _list_pipes(pipeline)
        return self

    @staticmethod
    @allow_in_pickles
    def identity(x: Any) -> Any:
        """Return the argument unchanged.

        Args:
            x: Any value.
        """
        return x


def _list_pipes(given: Hook) -> list[Pipeline]:
    return (given if isinstance(given, Pipeline) else Pipeline(given)).pipes

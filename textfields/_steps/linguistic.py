"""Tokenizers with the rules of a language, from libraries that are extras.

Their rules are the libraries' and may change with them, which the probes notice on loading. A
language must be one that the library lists, so a saved file cannot choose what is imported.
"""

import functools
import pkgutil
from typing import Any

from .._utils.checks import check_bool
from .._utils.errors import MissingPackageError, UsageError, excerpt, listing, printable
from .._utils.optional import require
from .._utils.registry import register


def _check_language(step: str, language: object, known: set[str]) -> None:
    if not isinstance(language, str) or language not in known:
        raise UsageError(
            f'The step {step!r} takes a language code, as in Step("{step}", language="de"); got '
            f"{excerpt(language)}. It knows: {listing(sorted(known), 100)}."
        )


@functools.cache
def _spacy_tokenizer(spacy: Any, language: str) -> Any:
    try:
        return spacy.blank(language).tokenizer
    except ImportError as error:
        raise MissingPackageError(
            f"spaCy needs another package for {language!r}: {printable(error)}"
        ) from error


@register("spacy")
class Spacy:
    """spaCy's rule-based tokens, which take no trained pipeline. Extra white space is a token."""

    def __init__(self, *, language: str = "en") -> None:
        spacy = require("spacy", "The step 'spacy'", package='"textfields[spacy]"')
        modules = pkgutil.iter_modules(require("spacy.lang", "The step 'spacy'").__path__)
        _check_language("spacy", language, {module.name for module in modules if module.ispkg})
        self.tokenizer = _spacy_tokenizer(spacy, language)

    def __call__(self, text: str) -> list[str]:
        return [token.text for token in self.tokenizer(str(text))]

    def find_offsets(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each token."""
        return [(token.idx, token.idx + len(token)) for token in self.tokenizer(str(text))]


@register("moses")
class Moses:
    """The tokens of Moses. With `escape`, `&` becomes `&amp;` and so on, as in its own script."""

    def __init__(self, *, language: str = "en", escape: bool = False) -> None:
        moses = require("sacremoses", "The step 'moses'", package='"textfields[moses]"')
        with_prefixes = moses.corpus.NonbreakingPrefixes().available_langs.values()
        _check_language("moses", language, {*with_prefixes, "ja", "ko"})
        self.tokenizer = moses.MosesTokenizer(language)
        self.escape = check_bool("escape", escape)

    def __call__(self, text: str) -> list[str]:
        return list(self.tokenizer.tokenize(text, escape=self.escape))

"""The built-in steps from tokens to tokens. Their behaviour is frozen."""

from .._utils.checks import check_bool, check_int
from .._utils.errors import UsageError, excerpt
from .._utils.registry import register

MAX_NGRAM = 64


def _sizes(min_n: int, max_n: int) -> range:
    return range(check_int("min_n", min_n, 1), check_int("max_n", max_n, min_n, MAX_NGRAM) + 1)


@register("stop_words")
class StopWords:
    """Drop the tokens that are among `words`."""

    def __init__(self, *, words: list[str]) -> None:
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise UsageError(f"words must be a list of strings; got {excerpt(words)}.")
        self.words = frozenset(words)

    def __call__(self, tokens: list[str]) -> list[str]:
        return [token for token in tokens if token not in self.words]


@register("word_ngrams")
class WordNgrams:
    """Every run of `min_n` to `max_n` tokens, joined by spaces, the shorter ones first."""

    def __init__(self, *, min_n: int = 1, max_n: int = 2) -> None:
        self.sizes = _sizes(min_n, max_n)

    def __call__(self, tokens: list[str]) -> list[str]:
        return [" ".join(tokens[i : i + n]) for n in self.sizes for i in range(len(tokens) - n + 1)]


@register("char_ngrams")
class CharNgrams:
    """Each token, then every run of `min_n` to `max_n` characters of `<token>`, after a `#`.

    The `#` keeps the piece `her` of `where` apart from the word `her`. A token with a space in it
    is taken for a word n-gram and left whole, so this step can follow `word_ngrams`.
    """

    def __init__(self, *, min_n: int = 3, max_n: int = 5, keep_tokens: bool = True) -> None:
        self.sizes = _sizes(min_n, max_n)
        self.keep_tokens = check_bool("keep_tokens", keep_tokens)

    def __call__(self, tokens: list[str]) -> list[str]:
        grams = []
        for token in tokens:
            if self.keep_tokens or " " in token:
                grams.append(token)
            if " " not in token:
                word = f"<{token}>"
                grams += [
                    "#" + word[i : i + n] for n in self.sizes for i in range(len(word) - n + 1)
                ]
        return grams

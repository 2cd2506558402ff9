"""The vocabulary of torchtext 0.10 to 0.18, as 0.18 behaves."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self

import torch

from .._utils.errors import TextFieldsError, UsageError, excerpt
from .._vocab import vocab as core
from ._absent import LeftOutError
from ._portable import pickle_under
from ._text import get_tokenizer

__all__ = ["Vocab", "build_vocab_from_iterator", "get_tokenizer", "vocab"]


class _VocabError(TextFieldsError, RuntimeError):
    """An invalid token or id. Programs written for 0.18 catch RuntimeError."""


@pickle_under("v018")
class Vocab(torch.nn.Module):
    """A vocabulary as a module. Calling it maps a list of tokens to their ids.

    Args:
        vocab: The tokens in id order, or a vocabulary, such as `convert` gives. Its unknown token
            sets the default index.
        *older: Not allowed. It exists to explain what became of the `Vocab` of 0.9.
        **options: Not allowed either.

    >>> words = Vocab(["<unk>", "hi"])
    >>> words.set_default_index(0)
    >>> words(["hi", "there"])
    [1, 0]
    """

    is_jitable = False

    def __init__(self, vocab: Iterable[str], *older: Any, **options: Any) -> None:
        super().__init__()
        is_table = isinstance(vocab, Mapping) and set(vocab.values()) != set(range(len(vocab)))
        if older or options or is_table or isinstance(vocab, Counter):
            raise UsageError(
                '"0.18" serves programs for torchtext 0.14 and later, whose Vocab takes tokens, not '
                "counts or options. For the Vocab of 0.9 and earlier, change only its import: "
                "from textfields.legacy.vocab import Vocab"
            )
        if isinstance(vocab, Mapping):
            vocab = sorted(vocab, key=vocab.__getitem__)
        self._itos = core.string_list("tokens", vocab)
        self._stoi = dict(zip(self._itos, itertools.count()))
        self._default: int | None = vocab.get_default_index() if isinstance(vocab, Vocab) else None
        if isinstance(vocab, core.Vocab) and vocab.unk_token is not None:
            self._default = self._stoi[vocab.unk_token]
        if len(self._stoi) < len(self._itos):
            token = Counter(self._itos).most_common(1)[0][0]
            raise _VocabError(f"{excerpt(token)} is among the tokens twice. Each can have one id.")

    @property
    def vocab(self) -> Self:
        """This object, for programs that use torchtext's inner `vocab.vocab`."""
        return self

    def forward(self, tokens: list[str]) -> list[int]:
        """Look up the id of each token.

        Args:
            tokens: A list of strings.
        """
        return self.lookup_indices(tokens)

    def lookup_indices(self, tokens: list[str]) -> list[int]:
        """Look up the id of each token.

        Args:
            tokens: A list of strings.
        """
        return [self[token] for token in core.string_list("tokens", tokens)]

    def lookup_token(self, index: int) -> str:
        """Look up the token of an id.

        Args:
            index: The id.
        """
        return self._itos[_check_index(index, len(self))]

    def lookup_tokens(self, indices: list[int]) -> list[str]:
        """Look up the token of each id.

        Args:
            indices: The ids.
        """
        return [self.lookup_token(index) for index in indices]

    def set_default_index(self, index: int | None) -> None:
        """Choose the id of unknown tokens.

        Args:
            index: The id, or None to make unknown tokens raise an error.
        """
        self._default = None if index is None else operator.index(index)

    def get_default_index(self) -> int | None:
        """The id of unknown tokens, if they have one."""
        return self._default

    def insert_token(self, token: str, index: int) -> None:
        """Insert a token. Later ids shift up by one, but the default index does not.

        Args:
            token: A token that is not in the vocabulary.
            index: Its id.
        """
        index = _check_index(index, len(self) + 1)
        if _check_token(token) in self:
            raise _VocabError(f"{excerpt(token)} has the id {self[token]} already.")
        self._itos.insert(index, token)
        self._stoi.update(zip(self._itos[index:], itertools.count(index)))

    def append_token(self, token: str) -> None:
        """Add a token at the end.

        Args:
            token: A token that is not in the vocabulary.
        """
        self.insert_token(token, len(self))

    def get_itos(self) -> list[str]:
        """A copy of the tokens, by id."""
        return list(self._itos)

    def get_stoi(self) -> dict[str, int]:
        """A copy of the ids, by token."""
        return dict(self._stoi)

    def __getitem__(self, token: str) -> int:
        if (index := self._stoi.get(_check_token(token), self._default)) is None:
            raise _VocabError(
                f"{excerpt(token)} is not in the vocabulary. To give unknown tokens an id, call "
                'vocab.set_default_index(vocab["<unk>"]).'
            )
        return index

    def __contains__(self, token: str) -> bool:
        return token in self._stoi

    def __iter__(self) -> Iterator[str]:
        return iter(self._itos)

    def __len__(self) -> int:
        return len(self._itos)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = {"itos": self._itos, "default_index": self._default}
        usual = vars(Vocab([]))
        added = {name: value for name, value in vars(self).items() if name not in usual}
        added |= {
            n: vars(self)[n] for n in ("_parameters", "_buffers", "_modules") if vars(self)[n]
        }
        return state | {"attributes": added} if added else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        Vocab.__init__(self, state["itos"])
        self.set_default_index(state["default_index"])
        vars(self).update(state.get("attributes", {}))

    def __prepare_scriptable__(self) -> NoReturn:
        raise LeftOutError("TorchScript is left out. Script the model without its Vocab.")


def vocab(
    ordered_dict: Mapping[str, int],
    min_freq: int = 1,
    specials: list[str] | None = None,
    special_first: bool = True,
) -> Vocab:
    """Build a vocabulary from counts, keeping their order.

    Args:
        ordered_dict: The count of each token.
        min_freq: Leave out tokens that occur fewer times than this.
        specials: Special tokens, which are always included.
        special_first: Give the special tokens the first ids, rather than the last.
    """
    specials = core.string_list("specials", specials or [])
    reserved = set(specials)
    words = [t for t, count in ordered_dict.items() if count >= min_freq and t not in reserved]
    return Vocab(specials + words if special_first else words + specials)


def build_vocab_from_iterator(
    iterator: Iterable[Iterable[str]],
    min_freq: int = 1,
    specials: list[str] | None = None,
    special_first: bool = True,
    max_tokens: int | None = None,
) -> Vocab:
    """Count tokens, and build a vocabulary in order of descending frequency.

    Args:
        iterator: Lists of tokens.
        min_freq: Leave out tokens that occur fewer times than this.
        specials: Special tokens, which are always included.
        special_first: Give the special tokens the first ids, rather than the last.
        max_tokens: The maximum size, special tokens included.

    >>> build_vocab_from_iterator([["b", "a", "b"]], specials=["<unk>"], max_tokens=2).get_itos()
    ['<unk>', 'b']
    """
    room = None if max_tokens is None else max_tokens - len(specials or [])
    if room is not None and room < 1:
        raise UsageError(
            f"max_tokens={max_tokens} counts the specials, and leaves no room. Raise it."
        )
    counts: Counter[str] = Counter()
    for tokens in iterator:
        counts.update(tokens)
    ranked = core.Vocab.build(counts, max_size=room)
    return vocab(ranked.counts, min_freq, specials, special_first)


def _check_token(token: object) -> str:
    if not isinstance(token, str):
        raise UsageError(f"A token is a string; got {excerpt(token)}. For ids, use lookup_token.")
    return token


def _check_index(index: int, size: int) -> int:
    if not 0 <= (index := operator.index(index)) < size:
        raise _VocabError(f"The id {index} is not from 0 to {size - 1}.")
    return index

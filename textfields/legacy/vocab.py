"""`torchtext.vocab`, as of 0.6: a mutable vocabulary, and tables of word vectors."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._utils.atomic import StrPath
from .._utils.errors import MissingKeyError, excerpt, warn
from ._absent import make_module_getattr
from ._portable import Portable, pickle_under
from ._vectors import FastText, GloVe, Vectors, pretrained_aliases, resolve_vectors

__all__ = [
    "FastText",
    "GloVe",
    "Vectors",
    "Vocab",
    "build_vocab_from_iterator",
    "pretrained_aliases",
]


@pickle_under("vocab")  # pickles hold this name
class _Stoi(dict[Any, int]):
    """Maps tokens to ids. An unknown token gets `default`, and is not added.

    Once a program sets `default_factory`, this acts as the defaultdict that torchtext had.
    """

    factory_was_set = False

    def __init__(self, ids: Any = (), default: int | None = None) -> None:
        super().__init__(ids)
        self.default = default

    @property
    def default_factory(self) -> Callable[[], Any] | None:
        if self.factory_was_set:
            return self._factory
        return None if self.default is None else functools.partial(int, self.default)

    @default_factory.setter
    def default_factory(self, factory: Callable[[], Any] | None) -> None:
        self._factory, self.factory_was_set, self.default = factory, True, None

    def __missing__(self, token: Any) -> int:
        if self.factory_was_set and self._factory is not None:
            return self.setdefault(token, self._factory())
        if self.default is None:
            raise MissingKeyError(
                f"{excerpt(token)} is not in the vocabulary, which has no unknown token. "
                "Build it from data that includes this value."
            )
        return self.default

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stoi, (dict(self), self.default_factory and self.default_factory())

    def copy(self) -> "_Stoi":
        twin = _Stoi(self)
        vars(twin).update(vars(self))
        return twin


@pickle_under("vocab")
class Vocab(Portable):
    """A mutable vocabulary: special tokens, then the others by descending frequency.

    Ties are in sorted order.

    Args:
        counter: The count of each token.
        max_size: Keep at most this many tokens, not counting special tokens.
        min_freq: Leave out tokens that occur fewer times than this.
        specials: Special tokens, which are always included.
        vectors: Word vectors, as for `load_vectors`.
        unk_init: A function from a row of zeros to the vector of a missing token.
        vectors_cache: A folder to search for vector files.
        specials_first: Give the special tokens the first ids, rather than the last.

    >>> Vocab({"b": 2, "a": 1}).itos
    ['<unk>', '<pad>', 'b', 'a']
    """

    UNK = "<unk>"

    def __init__(
        self,
        counter: Mapping[Any, int],
        max_size: int | None = None,
        min_freq: int = 1,
        specials: Sequence[Any] = ["<unk>", "<pad>"],
        vectors: Any = None,
        unk_init: Callable[..., Any] | None = None,
        vectors_cache: Any = None,
        specials_first: bool = True,
    ) -> None:
        self.freqs = counter
        reserved, threshold = set(specials), max(min_freq, 1)
        words = sorted(
            t for t, count in counter.items() if count >= threshold and t not in reserved
        )
        words = sorted(words, key=counter.__getitem__, reverse=True)[:max_size]
        self.itos = [*specials, *words] if specials_first else [*words, *specials]
        self.unk_index = self.itos.index(self.UNK) if self.UNK in reserved else None
        self.stoi = _Stoi(zip(self.itos, itertools.count()), self.unk_index)
        self.vectors: torch.Tensor | None = None
        if vectors is not None:
            self.load_vectors(vectors, unk_init=unk_init, cache=vectors_cache)

    def __getitem__(self, token: Any) -> int:
        has_default = self.unk_index is not None and not has_own_factory(self.stoi)
        if token not in self.stoi and not has_default and self.UNK in self.stoi:
            token = self.UNK
        return self.stoi[token]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(state.get("stoi")) is dict and "unk_index" in state:  # as torchtext itself saves it
            self.stoi = _Stoi(self.stoi, self.unk_index)

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Iterator[Any]:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self.itos)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocab):
            return NotImplemented
        if (self.itos, self.stoi, self.freqs) != (other.itos, other.stoi, other.freqs):
            return False
        if self.vectors is None or other.vectors is None:
            return self.vectors is other.vectors
        return torch.equal(self.vectors, other.vectors)

    def lookup_indices(self, tokens: Iterable[Any]) -> list[int]:
        """Look up the id of each token.

        Args:
            tokens: The tokens.
        """
        return [self[token] for token in tokens]

    def extend(self, v: "Vocab", sort: bool = False) -> None:
        """Append the tokens of another vocabulary that this one lacks.

        Args:
            v: The other vocabulary.
            sort: Append them in sorted order, rather than in its order.
        """
        for token in sorted(v.itos) if sort else v.itos:
            if token not in self.stoi:
                self.stoi[token] = len(self.itos)
                self.itos.append(token)

    def load_vectors(
        self,
        vectors: Any,
        *,
        unk_init: Callable[..., Any] | None = None,
        cache: StrPath | None = None,
        **kwargs: Any,
    ) -> None:
        """Set `vectors` to a matrix with one row per token.

        Args:
            vectors: A `Vectors`, a name such as `"glove.6B.100d"`, or a list of those to
                concatenate. The other options apply only to names.
            unk_init: A function from a row of zeros to the vector of a missing token.
            cache: A folder to search for the file. It is never written to. None means
                `.vector_cache`.
            **kwargs: Other options of `Vectors`, such as `max_vectors`.
        """
        given = vectors if isinstance(vectors, list) else [vectors]
        if unk_init and any(isinstance(v, Vectors) and v.unk_init != unk_init for v in given):
            warn(
                "As in torchtext, unk_init= has no effect on a Vectors that already exists. "
                "Pass it there instead: Vectors(name, unk_init=...)."
            )
        tables = [resolve_vectors(one, unk_init=unk_init, cache=cache, **kwargs) for one in given]
        matrix = torch.zeros(len(self), sum(table.dim for table in tables))
        for index, token in enumerate(self.itos):
            matrix[index] = torch.cat([table[token.strip()].view(-1) for table in tables])
        self.vectors = matrix

    def set_vectors(
        self,
        stoi: Mapping[str, int],
        vectors: Any,
        dim: int,
        unk_init: Callable[..., Any] = torch.Tensor.zero_,
    ) -> None:
        """Set `vectors` from a matrix that has another order.

        Args:
            stoi: Each token's row in `vectors`.
            vectors: The rows.
            dim: The length of a row.
            unk_init: A function from a row of zeros to the vector of a missing token.
        """
        matrix = torch.zeros(len(self), dim)
        for index, token in enumerate(self.itos):
            row = stoi.get(token)
            matrix[index] = (
                unk_init(matrix[index]) if row is None else torch.as_tensor(vectors[row])
            )
        self.vectors = matrix


def build_vocab_from_iterator(iterator: Iterable[Iterable[Any]]) -> Vocab:
    """Count tokens, and build a `Vocab` with the default options. 0.18's is in `v018`.

    Args:
        iterator: Lists of tokens.
    """
    return Vocab(Counter(itertools.chain.from_iterable(iterator)))


def has_own_factory(stoi: Any) -> bool:
    """Whether a program has said what becomes of unknown tokens, by setting `default_factory`."""
    return isinstance(stoi, _Stoi) and stoi.factory_was_set


def set_unk_token(vocab: Vocab, unk_token: Any) -> None:
    """Give unknown tokens the id of `unk_token`, unless they already get one."""
    if vocab.unk_index is None and unk_token is not None and unk_token in vocab.stoi:
        vocab.unk_index = vocab.stoi[unk_token]
        vocab.stoi = _Stoi(vocab.stoi, vocab.unk_index)


__getattr__ = make_module_getattr(
    __name__,
    {
        "CharNGram": "For vectors of unseen words, give textfields.Vectors.read a fastText .bin.",
        "vocab": "It is in textfields.legacy.v018, and under install('0.18').",
    },
)

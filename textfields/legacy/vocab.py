"""`torchtext.vocab`, as of 0.6: a mutable vocabulary, and tables of word vectors."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _vectors as core
from .._io.source import NoSuchFileError
from .._utils.atomic import StrPath
from .._utils.errors import MissingKeyError, UsageError, excerpt, warn
from ._absent import explain
from ._portable import Portable, exported

__all__ = ["FastText", "GloVe", "Vectors", "Vocab"]


@exported("vocab")
class Vectors(Portable):
    """The vectors in the file `name`, which may lie in the folder `cache`.

    A token that has none gets what `unk_init` makes of a row of zeros.
    """

    itos: list[str]
    stoi: dict[str, int]
    vectors: torch.Tensor
    dim: int

    def __init__(
        self,
        name: StrPath,
        cache: StrPath | None = None,
        url: str | None = None,
        unk_init: Callable[..., Any] | None = None,
        max_vectors: int | None = None,
    ) -> None:
        self.unk_init = torch.Tensor.zero_ if unk_init is None else unk_init
        self.cache(name, ".vector_cache" if cache is None else cache, url, max_vectors)

    def cache(
        self, name: StrPath, cache: StrPath, url: str | None = None, max_vectors: int | None = None
    ) -> None:
        """Read the table. The folder `cache` is only searched, never written to."""
        path = next((p for p in (Path(name), Path(cache, name)) if p.is_file()), None)
        table = self._fetch(name, cache, url) if path is None else core.Vectors.read(path)
        self.itos = list(table.tokens[: max_vectors or None])
        self.stoi = dict(zip(self.itos, itertools.count()))
        self.vectors = torch.tensor(table.matrix[: len(self.itos)])
        self.dim = table.dim

    def get_vecs_by_tokens(
        self, tokens: str | list[str], lower_case_backup: bool = False
    ) -> torch.Tensor:
        """The vector of one token, or a row for each of a list."""
        if not isinstance(tokens, list):
            return self.get_vecs_by_tokens([tokens], lower_case_backup)[0]
        if lower_case_backup:
            tokens = [token if token in self.stoi else token.lower() for token in tokens]
        return torch.stack([self[token] for token in tokens]) if tokens else self.vectors[:0]

    def __getitem__(self, token: str) -> torch.Tensor:
        if token in self.stoi:
            return self.vectors[self.stoi[token]]
        return self.unk_init(torch.zeros(self.dim))

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Any:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self.vectors)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        """The table, when no file of that name is at hand."""
        fix = f"Download {excerpt(url)} and pass its path." if url else "Pass the file's path."
        raise NoSuchFileError(
            f"There is no file {excerpt(os.fspath(name))}, here or in "
            f"{excerpt(os.fspath(cache))}. {fix}"
        )


@exported("vocab")
class GloVe(Vectors):
    """Stanford's vectors, from the file that torchtext left in `cache`, or else downloaded."""

    def __init__(self, name: str = "840B", dim: int | str = 300, **kwargs: Any) -> None:
        super().__init__(f"glove.{name}.{dim}d.txt", **kwargs)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        return core.Vectors.pretrained(Path(name).stem)


@exported("vocab")
class FastText(Vectors):
    """fastText's Wikipedia vectors, from the file left in `cache`, or else downloaded."""

    def __init__(self, language: str = "en", **kwargs: Any) -> None:
        super().__init__(f"wiki.{language}.vec", **kwargs)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        return core.Vectors.pretrained(f"fasttext.{Path(name).stem.removeprefix('wiki.')}.300d")


def as_vectors(given: object, options: Mapping[str, Any]) -> Vectors:
    """A table, or the one that a name such as "glove.6B.100d" stands for."""
    if isinstance(given, Vectors):
        return given
    match given.split(".") if isinstance(given, str) else None:
        case ["glove", *corpus, width] if corpus and width.endswith("d"):
            return GloVe(".".join(corpus), width[:-1], **options)
        case ["fasttext", language, "300d"]:
            return FastText(language, **options)
    raise UsageError(
        "vectors must be a textfields.legacy.vocab.Vectors, or a name such as 'glove.6B.100d' or "
        f"'fasttext.en.300d'; got {excerpt(given)}. For a file, pass Vectors(path)."
    )


@exported("vocab")
class _Stoi(dict[Any, int]):
    """Ids by token. An unknown token gets `default`, and is not remembered."""

    def __init__(self, ids: Any = (), default: int | None = None) -> None:
        super().__init__(ids)
        self.default = default

    def __missing__(self, token: Any) -> int:
        if self.default is None:
            raise MissingKeyError(
                f"{excerpt(token)} is not in the vocabulary, which has no unknown token. "
                "Build it from data that includes this value."
            )
        return self.default

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stoi, (dict(self), self.default)

    def copy(self) -> "_Stoi":
        return _Stoi(self, self.default)


@exported("vocab")
class Vocab(Portable):
    """Specials, then tokens by falling count with ties in sorted order.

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
        reserved, least = set(specials), max(min_freq, 1)
        words = sorted(t for t, count in counter.items() if count >= least and t not in reserved)
        words = sorted(words, key=counter.__getitem__, reverse=True)[:max_size]
        self.itos = [*specials, *words] if specials_first else [*words, *specials]
        self.unk_index = self.itos.index(self.UNK) if self.UNK in reserved else None
        self.stoi = _Stoi(zip(self.itos, itertools.count()), self.unk_index)
        self.vectors: torch.Tensor | None = None
        if vectors is not None:
            self.load_vectors(vectors, unk_init=unk_init, cache=vectors_cache)

    def __getitem__(self, token: Any) -> int:
        if token not in self.stoi and self.unk_index is None and self.UNK in self.stoi:
            token = self.UNK
        return self.stoi[token]

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Any:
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

    def extend(self, v: "Vocab", sort: bool = False) -> None:
        """Append the tokens of `v` that are new, in its order or sorted."""
        for token in sorted(v.itos) if sort else v.itos:
            if token not in self.stoi:
                self.stoi[token] = len(self.itos)
                self.itos.append(token)

    def load_vectors(self, vectors: Any, **kwargs: Any) -> None:
        """Set `vectors` from a `Vectors`, a name such as "glove.6B.100d", or a list of them.

        Several lie side by side. `kwargs` are for the `Vectors` that a name makes.
        """
        given = vectors if isinstance(vectors, list) else [vectors]
        unk_init = kwargs.get("unk_init")
        if unk_init and any(isinstance(v, Vectors) and v.unk_init != unk_init for v in given):
            warn(
                "As in torchtext, unk_init= has no effect on a Vectors that is already made. "
                "Pass it there instead: Vectors(name, unk_init=...)."
            )
        tables = [as_vectors(one, kwargs) for one in given]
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
        """Set `vectors` from rows that `stoi` indexes, with `unk_init` for tokens that it lacks."""
        matrix = torch.zeros(len(self), dim)
        for index, token in enumerate(self.itos):
            row = stoi.get(token)
            matrix[index] = (
                unk_init(matrix[index]) if row is None else torch.as_tensor(vectors[row])
            )
        self.vectors = matrix

    def _fall_back_on(self, unk_token: Any) -> None:
        """Have unknown tokens get the id of `unk_token`, unless they get one already."""
        if self.unk_index is None and unk_token is not None and unk_token in self.stoi:
            self.unk_index = self.stoi[unk_token]
            self.stoi = _Stoi(self.stoi, self.unk_index)


__getattr__ = explain(
    __name__,
    {
        "CharNGram": "For vectors of unseen words, give textfields.Vectors.read a fastText .bin.",
        "build_vocab_from_iterator": (
            "For 0.6's ids use Vocab(Counter(tokens)); 0.18's is in textfields.legacy.v018."
        ),
        "vocab": "It is in textfields.legacy.v018.",
    },
)

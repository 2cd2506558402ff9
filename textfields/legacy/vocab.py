"""`torchtext.vocab`, as of 0.6: a mutable vocabulary, and tables of word vectors."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _vectors as core
from .._io.source import NoSuchFileError
from .._utils.atomic import StrPath
from .._utils.errors import MissingKeyError, UsageError, excerpt, warn
from ._absent import make_module_getattr
from ._portable import Portable, pickle_under

__all__ = ["FastText", "GloVe", "Vectors", "Vocab"]


@pickle_under("vocab")
class Vectors(Portable):
    """Word vectors from a file, as `itos`, `stoi`, `vectors` and `dim`.

    Args:
        name: The file's path, or its name in `cache`.
        cache: A folder to search for the file. It is never written to. None means `.vector_cache`.
        url: Never fetched; it only appears in the error for a missing file.
        unk_init: A function from a row of zeros to the vector of a missing token.
        max_vectors: Keep only this many rows, from the start of the file.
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
        """Read the vectors from a file into this object.

        Args:
            name: The file's path, or its name in `cache`.
            cache: A folder to search for the file. It is never written to.
            url: Never fetched; it only appears in the error for a missing file.
            max_vectors: Keep only this many rows, from the start of the file.
        """
        path = next((p for p in (Path(name), Path(cache, name)) if p.is_file()), None)
        table = self._fetch(name, cache, url) if path is None else core.Vectors.read(path)
        self.itos = list(table.tokens[: max_vectors or None])
        self.stoi = dict(zip(self.itos, itertools.count()))
        self.vectors = torch.tensor(table.matrix[: len(self.itos)])
        self.dim = table.dim

    def get_vecs_by_tokens(
        self, tokens: str | list[str], lower_case_backup: bool = False
    ) -> torch.Tensor:
        """Return the vector of one token, or a matrix for a list of them.

        Args:
            tokens: A token, or a list of tokens.
            lower_case_backup: Look a missing token up in lowercase.
        """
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

    def __iter__(self) -> Iterator[Any]:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self.vectors)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        """Get the vectors when there is no local file. Subclasses download them."""
        fix = f"Download {excerpt(url)} and pass its path." if url else "Pass the file's path."
        raise NoSuchFileError(
            f"There is no file {excerpt(os.fspath(name))}, here or in "
            f"{excerpt(os.fspath(cache))}. {fix}"
        )


@pickle_under("vocab")
class GloVe(Vectors):
    """Stanford's GloVe vectors, from the text file in `cache`, or else downloaded.

    Args:
        name: The corpus: `"6B"`, `"42B"`, `"840B"` or `"twitter.27B"`.
        dim: The vectors' dimension.
        cache: A folder to search for the file. It is never written to. None means `.vector_cache`.
        url: Ignored.
        unk_init: A function from a row of zeros to the vector of a missing token.
        max_vectors: Keep only this many rows, from the start of the file.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        name: str = "840B",
        dim: int | str = 300,
        *,
        cache: StrPath | None = None,
        url: str | None = None,
        unk_init: Callable[..., Any] | None = None,
        max_vectors: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(f"glove.{name}.{dim}d.txt", cache, url, unk_init, max_vectors, **kwargs)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        return core.Vectors.pretrained(Path(name).stem)


@pickle_under("vocab")
class FastText(Vectors):
    """fastText's Wikipedia vectors, from the text file in `cache`, or else downloaded.

    Args:
        language: A Wikipedia's language code.
        cache: A folder to search for the file. It is never written to. None means `.vector_cache`.
        url: Ignored.
        unk_init: A function from a row of zeros to the vector of a missing token.
        max_vectors: Keep only this many rows, from the start of the file.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        language: str = "en",
        *,
        cache: StrPath | None = None,
        url: str | None = None,
        unk_init: Callable[..., Any] | None = None,
        max_vectors: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(f"wiki.{language}.vec", cache, url, unk_init, max_vectors, **kwargs)

    def _fetch(self, name: StrPath, cache: StrPath, url: str | None) -> core.Vectors:
        return core.Vectors.pretrained(f"fasttext.{Path(name).stem.removeprefix('wiki.')}.300d")


def _resolve_vectors(given: object, **options: Any) -> Vectors:
    """Return `given` if it is a `Vectors`, or load a name such as "glove.6B.100d"."""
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


@pickle_under("vocab")  # pickles hold this name
class _Stoi(dict[Any, int]):
    """Maps tokens to ids. An unknown token gets `default`, and is not added."""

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
        if token not in self.stoi and self.unk_index is None and self.UNK in self.stoi:
            token = self.UNK
        return self.stoi[token]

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
        tables = [_resolve_vectors(one, unk_init=unk_init, cache=cache, **kwargs) for one in given]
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


def set_unk_token(vocab: Vocab, unk_token: Any) -> None:
    """Give unknown tokens the id of `unk_token`, unless they already get one."""
    if vocab.unk_index is None and unk_token is not None and unk_token in vocab.stoi:
        vocab.unk_index = vocab.stoi[unk_token]
        vocab.stoi = _Stoi(vocab.stoi, vocab.unk_index)


__getattr__ = make_module_getattr(
    __name__,
    {
        "CharNGram": "For vectors of unseen words, give textfields.Vectors.read a fastText .bin.",
        "build_vocab_from_iterator": (
            "For 0.6's ids use Vocab(Counter(tokens)); 0.18's is in textfields.legacy.v018."
        ),
        "vocab": "It is in textfields.legacy.v018.",
    },
)

"""torchtext's tables of word vectors."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _vectors as core
from .._io.source import NoSuchFileError
from .._serialization.checkpoints import require_safe_torch
from .._utils.atomic import StrPath
from .._utils.errors import DataError, UsageError, excerpt, printable
from ._portable import Portable, pickle_under


@pickle_under("vocab")
class Vectors(Portable):
    """Word vectors from a file, as `itos`, `stoi`, `vectors` and `dim`.

    Args:
        name: The file's path, or its name in `cache`.
        cache: A folder to search for the file. It is never written to. None means `.vector_cache`.
        url: Never fetched. If its archive is in `cache`, the file is read from there.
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
            url: Never fetched. If its archive is in `cache`, the file is read from there.
            max_vectors: Keep only this many rows, from the start of the file.
        """
        if (found := _read_local(Path(name), Path(cache), url, max_vectors)) is None:
            table = self._fetch(name, cache, url)
            found = table.tokens, table.matrix
        self.itos = list(found[0][: max_vectors or None])
        self.stoi = dict(zip(self.itos, itertools.count()))
        self.vectors = torch.tensor(found[1][: len(self.itos)])
        self.dim = self.vectors.shape[1]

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
    """Stanford's GloVe vectors, from torchtext's files in `cache`, or else downloaded.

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
    """fastText's Wikipedia vectors, from torchtext's files in `cache`, or else downloaded.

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


pretrained_aliases: dict[str, Callable[..., Vectors]] = {
    f"glove.{name}.{dim}d": functools.partial(GloVe, name=name, dim=dim)
    for name, dims in {
        "42B": [300],
        "840B": [300],
        "twitter.27B": [25, 50, 100, 200],
        "6B": [50, 100, 200, 300],
    }.items()
    for dim in dims
} | {
    f"fasttext.{name}.300d": functools.partial(FastText, language=name) for name in ("en", "simple")
}


def _read_local(
    name: Path, cache: Path, url: str | None, max_vectors: int | None
) -> tuple[Sequence[str], Any] | None:
    """Read words and their rows from the text file, or what torchtext left of it in `cache`."""
    may_be_short = bool(max_vectors)  # torchtext stops reading there
    for path in (name, cache / name):
        if path.is_file():
            table = core.Vectors.read(path, partial=may_be_short, encoding="utf-8")
            return table.tokens, table.matrix
    for suffix in (".pt", f"_{max_vectors}.pt"):
        if (path := cache / f"{name}{suffix}").is_file():
            require_safe_torch()
            try:
                words, _, matrix, _ = torch.load(path, map_location="cpu", weights_only=True)
                return words, matrix.numpy()
            except Exception as error:
                raise DataError(
                    f"{printable(path)} is damaged, or is not torchtext's cache of vectors. Delete it."
                ) from error
    archives = [re.sub(end, ".zip", name.name) for end in (r"\.txt$", r"\.\d+d\.txt$")]
    for archive in (os.path.basename(url or ""), *archives):
        if archive.endswith((".zip", ".tar.gz")) and (cache / archive).is_file():
            table = core.Vectors.read(
                cache / archive, member=name.as_posix(), partial=may_be_short, encoding="utf-8"
            )
            return table.tokens, table.matrix
    return None


def resolve_vectors(given: object, **options: Any) -> Vectors:
    """Return `given` if it is a `Vectors`, or load a name such as "glove.6B.100d"."""
    if isinstance(given, Vectors):
        return given
    if isinstance(given, str) and given in pretrained_aliases:
        return pretrained_aliases[given](**options)
    match given.split(".") if isinstance(given, str) else None:
        case ["glove", *corpus, width] if corpus and width.endswith("d"):
            return GloVe(".".join(corpus), width[:-1], **options)
        case ["fasttext", language, "300d"]:
            return FastText(language, **options)
    raise UsageError(
        "vectors must be a textfields.legacy.vocab.Vectors, or a name such as 'glove.6B.100d' or "
        f"'fasttext.en.300d'; got {excerpt(given)}. For a file, pass Vectors(path)."
    )

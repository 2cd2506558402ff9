"""torchtext's tables of word vectors, over the core's readers."""

import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from .. import _vectors as core
from .._io.source import NoSuchFileError
from .._utils.atomic import StrPath
from .._utils.errors import UsageError, excerpt
from ._portable import Portable, exported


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

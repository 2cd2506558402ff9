"""What a field takes as `vectors=`: a table, a path, a published name, or a list of those."""

import os
from collections.abc import Sequence
from typing import Any

from .._utils.atomic import StrPath
from .._utils.errors import UsageError, excerpt
from .._vocab.vocab import Vocab
from .pretrained import locate, looks_like_name
from .table import Vectors, side_by_side

VectorsLike = Vectors | StrPath | Sequence[Vectors | StrPath]


def check_source(source: object) -> list[Vectors | StrPath]:
    """The parts of `source`. A missing file or an unknown name is refused, and nothing is read."""
    parts: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, Vectors | str | os.PathLike) for part in parts):
        raise UsageError(
            "vectors must be a Vectors, a path, a name such as 'glove.6B.100d', or a list of those; "
            f"got {excerpt(source)}."
        )
    for part in parts:
        if _is_name(part):
            locate(part)
        elif not isinstance(part, Vectors):
            os.stat(os.path.expanduser(part))
    return parts


def aligned(source: VectorsLike, vocab: Vocab, unk_init: str) -> Vectors:
    """What `build_vocab(vectors=source)` makes of `source`. The matrix is new and writable."""
    return side_by_side([_table(part, vocab) for part in check_source(source)], vocab, unk_init)


def _table(part: Vectors | StrPath, vocab: Vocab) -> Vectors:
    if isinstance(part, Vectors):
        return part
    if _is_name(part):
        return Vectors.pretrained(str(part), vocab=vocab)
    return Vectors.read(part, vocab=vocab)


def _is_name(part: object) -> bool:
    return isinstance(part, str) and looks_like_name(part) and not os.path.isfile(part)

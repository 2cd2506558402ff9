"""What a field takes as `vectors=`: a table, a path, a published name, or a list of those."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from .._utils.atomic import StrPath
from .._utils.errors import UsageError, excerpt
from .._vocab.vocab import Vocab
from .contents import align_tables
from .pretrained import locate, looks_like_name
from .table import Vectors, from_contents

VectorsLike = Vectors | StrPath | Sequence[Vectors | StrPath]


def check_source(source: object) -> list[Vectors | StrPath]:
    """List the parts of `source`, without reading any. A missing file or unknown name raises."""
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
    """Read `source` and align it to `vocab`, as `build_vocab` does. The matrix is new and writable."""
    tables = [_read_table(part, vocab)._contents for part in check_source(source)]
    return from_contents(Vectors, align_tables(tables, vocab, unk_init))


def extend_vectors(
    old: Vectors | None, source: VectorsLike | None, vocab: Vocab, unk_init: str
) -> Vectors | None:
    """Vectors for a vocabulary that has grown: the rows of `old`, then new ones from `source`."""
    if old is None:
        return None if source is None else aligned(source, vocab, unk_init)
    table = aligned(old if source is None else source, vocab, unk_init)
    if table.dim != old.dim:
        raise UsageError(f"The field's vectors have {old.dim} dimensions, not {table.dim}.")
    table.matrix[: len(old)] = old.matrix
    if source is not None or old.coverage is None:
        return table
    specials = vocab._contents.num_specials
    coverage = old.coverage * ((len(old) - specials) / max(len(vocab) - specials, 1))
    return from_contents(Vectors, dataclasses.replace(table._contents, coverage=coverage))


def _read_table(part: Vectors | StrPath, vocab: Vocab) -> Vectors:
    if isinstance(part, Vectors):
        return part
    if _is_name(part):
        return Vectors.pretrained(str(part), vocab=vocab)
    return Vectors.read(part, vocab=vocab)


def _is_name(part: object) -> bool:
    return isinstance(part, str) and looks_like_name(part) and not os.path.isfile(part)

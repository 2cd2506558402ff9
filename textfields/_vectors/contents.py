"""The data inside a `Vectors`, and aligning it to the ids of a vocabulary."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._arrays.ragged import Array
from .._arrays.strings import Strings, to_bytes
from .._utils.checks import check_choice, check_int
from .._utils.errors import UsageError
from .._vocab.vocab import Vocab
from .ngrams import NGrams

_ROWS_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class VectorsContents:
    """Everything that a `Vectors` holds. Other modules read it through `Vectors._contents`."""

    strings: Strings
    matrix: NDArray[np.float32]
    ngrams: NGrams | None = None
    lower_fallback: bool = False
    coverage: float | None = None

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        """The row of each token."""
        return dict(zip(self.strings.items, itertools.count()))

    def fill(
        self, out: Array, tokens: Sequence[str], is_word: Array, lower: bool | None = None
    ) -> Array:
        """Write the tokens' vectors into `out`, which is zero, and return which tokens have one."""
        rows = np.array([self.rows.get(token, -1) for token in tokens], np.int64)
        if self.lower_fallback if lower is None else lower:
            missing = np.flatnonzero(rows < 0).tolist()
            rows[missing] = [self.rows.get(tokens[place].lower(), -1) for place in missing]
        found = rows >= 0
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = start + np.flatnonzero(found[start : start + _ROWS_AT_ONCE])
            out[places] = self.matrix[rows[places]]
        if self.ngrams is not None:
            unseen = np.flatnonzero(~found & is_word).tolist()
            composed = np.zeros((len(unseen), out.shape[1]), np.float32)
            words = [to_bytes(tokens[place]) for place in unseen]
            found[unseen] = self.ngrams.fill(composed, words, has_own=False)
            out[unseen] = composed
        return found


def check_unk_init(unk_init: object) -> None:
    """Check the name of a way to fill the rows of missing words."""
    if callable(unk_init):
        raise UsageError('unk_init takes a name, not a function: "zeros", "normal" or "mean".')
    check_choice("unk_init", unk_init, ("zeros", "normal", "mean"))


def align_tables(
    tables: Sequence[VectorsContents],
    vocab: Vocab,
    unk_init: str,
    seed: int = 0,
    lower: bool | None = None,
) -> VectorsContents:
    """Build a table for the ids of `vocab`, in which each of `tables` fills its own columns."""
    check_unk_init(unk_init)
    generator = np.random.default_rng(check_int("seed", seed))
    matrix = np.zeros((len(vocab), sum(table.matrix.shape[1] for table in tables)), np.float32)
    is_word, anywhere, end = word_mask(vocab), np.zeros(len(vocab), bool), 0
    for table in tables:
        part = matrix[:, end : (end := end + table.matrix.shape[1])]
        found = table.fill(part, vocab.itos, is_word, lower)
        if unk_init == "normal":
            part[~found] = generator.standard_normal((int((~found).sum()), part.shape[1]))
        elif unk_init == "mean" and found.any():
            part[~found] = part.sum(axis=0, dtype=np.float64) / found.sum()
        anywhere |= found
    if vocab._contents.pad_token in vocab:
        matrix[vocab.stoi[str(vocab._contents.pad_token)]] = 0
    coverage = float(anywhere[is_word].mean()) if is_word.any() else 0.0
    return VectorsContents(vocab._contents.strings, matrix, coverage=coverage)


def word_mask(vocab: Vocab) -> Array:
    """True for each id that is not a special token."""
    is_word = np.arange(len(vocab)) >= vocab._contents.num_specials
    for token in (vocab.unk_token, vocab._contents.pad_token):
        if token in vocab:
            is_word[vocab.stoi[str(token)]] = False
    return is_word

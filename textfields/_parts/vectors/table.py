"""A table of word vectors."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._base import checks
from ..._base.atomic import StrPath
from ..._base.errors import MissingKeyError, StateError, UsageError, excerpt
from ..._base.outputs import as_array
from ..._base.registry import register
from ..._base.saved import Extent, Saved
from ..._base.state import State
from ..._base.strings import Strings
from ..vocab import Vocab

UNK_INITS = ("zeros", "normal", "mean")


@register("Vectors")
class Vectors(Saved):
    """Tokens, and a row of `matrix` for each.

    >>> Vectors(["cat", "dog"], [[1, 2], [3, 4]])["dog"].tolist()
    [3.0, 4.0]
    """

    _coverage: float | None = None

    def __init__(self, tokens: Iterable[str], matrix: Any) -> None:
        self._strings = Vocab(tokens)._strings
        try:
            self._matrix = np.ascontiguousarray(as_array(matrix), np.float32)
        except (TypeError, ValueError) as error:
            raise UsageError(f"matrix must hold rows of numbers; got {excerpt(matrix)}.") from error
        if self._matrix.ndim != 2 or len(self._matrix) != len(self._strings):
            raise UsageError(
                f"matrix needs one row for each of {len(self._strings):,} tokens; its shape is "
                f"{self._matrix.shape}."
            )

    @property
    def tokens(self) -> tuple[str, ...]:
        """The tokens, in the order of the rows."""
        return self._strings.items

    @property
    def matrix(self) -> NDArray[np.float32]:
        """The vectors, `[len(self), dim]`."""
        return self._matrix

    @property
    def dim(self) -> int:
        """The length of one vector."""
        return int(self._matrix.shape[1])

    @property
    def coverage(self) -> float | None:
        """For a table that `align` made, the share of tokens, specials aside, that were found."""
        return self._coverage

    def align(self, vocab: Vocab, unk_init: str = "zeros", seed: int = 0) -> "Vectors":
        """A table with one row for each id of `vocab`, and zeros for its pad token.

        Missing words get zeros, standard normal numbers from `seed`, or the found words' mean.
        """
        check_unk_init(unk_init)
        rows = np.array([self._rows.get(token, -1) for token in vocab], np.int64)
        found = rows >= 0
        matrix = np.zeros((len(vocab), self.dim), np.float32)
        matrix[found] = self._matrix[rows[found]]
        if unk_init == "normal":
            shape = (int((~found).sum()), self.dim)
            matrix[~found] = np.random.default_rng(checks.whole("seed", seed)).standard_normal(
                shape
            )
        elif unk_init == "mean" and found.any():
            matrix[~found] = matrix[found].mean(axis=0, dtype=np.float64)
        is_word = np.arange(len(vocab)) >= vocab._specials
        for token in (vocab.unk_token, vocab._pad_token):
            if token in vocab:
                is_word[vocab.stoi[str(token)]] = False
        if vocab._pad_token in vocab:
            matrix[vocab.stoi[str(vocab._pad_token)]] = 0
        return Vectors._of(
            vocab._strings, matrix, float(found[is_word].mean()) if is_word.any() else 0.0
        )

    def __getitem__(self, token: str) -> NDArray[np.float32]:
        if token not in self._rows:
            raise MissingKeyError(f"There is no vector for {excerpt(token)}. Test with `in` first.")
        return np.array(self._matrix[self._rows[token]])

    def __contains__(self, token: object) -> bool:
        return token in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self._strings)

    def __repr__(self) -> str:
        return f"<Vectors of {len(self):,} tokens in {self.dim} dimensions>"

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.tokens, itertools.count()))

    @classmethod
    def _of(
        cls, strings: Strings, matrix: NDArray[np.float32], coverage: float | None = None
    ) -> Self:
        self = object.__new__(cls)
        self._strings, self._matrix, self._coverage = strings, matrix, coverage
        return self

    def _describe(self, extent: Extent) -> State:
        data = {} if self._coverage is None else {"coverage": self._coverage}
        arrays = self._strings.arrays() | {"matrix": self._matrix}
        return State("Vectors", data=data, arrays=arrays, incidental=("coverage", "matrix"))

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(("coverage",), [*state.options, *state.data])
        state.expect(("tokens", "offsets", "matrix"), [*state.arrays, *state.parts])
        strings = Strings.from_arrays(state.arrays["tokens"], state.arrays["offsets"])
        matrix, coverage = state.arrays["matrix"], state.data.get("coverage")
        if matrix.dtype != np.float32 or matrix.ndim != 2 or len(matrix) != len(strings):
            raise StateError("The vectors do not fit their tokens.")
        return cls._of(strings, matrix, None if coverage is None else float(coverage))


VectorsLike = Vectors | StrPath | Sequence[Vectors | StrPath]


def check_unk_init(unk_init: object) -> None:
    """Refuse a way of filling missing rows that is not ours."""
    if callable(unk_init):
        raise UsageError('unk_init takes a name, not a function: "zeros", "normal" or "mean".')
    checks.choice("unk_init", unk_init, UNK_INITS)


def aligned(source: VectorsLike, vocab: Vocab, unk_init: str) -> Vectors:
    """What `build_vocab(vectors=source)` makes of `source`."""
    if not isinstance(source, Vectors):
        raise UsageError(f"vectors must be a Vectors; got {excerpt(source)}.")
    return source.align(vocab, unk_init)

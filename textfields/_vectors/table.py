"""A table of word vectors."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._arrays.outputs import as_array
from .._arrays.ragged import Array
from .._arrays.strings import Strings, to_bytes
from .._serialization.serializable import SaveOptions, Serializable
from .._serialization.state import State
from .._utils.atomic import StrPath
from .._utils.checks import (
    check_bool,
    check_choice,
    check_encoding,
    check_int,
    check_optional_int,
    check_optional_str,
)
from .._utils.errors import MissingKeyError, StateError, UsageError, excerpt, printable, warn
from .._utils.registry import register
from .._vocab.vocab import Vocab, replace_contents, string_list
from .formats import read_file
from .ngrams import MAX_LENGTH, NGrams
from .pretrained import fetch, locate
from .read_options import MAX_DIM, ReadOptions

UNK_INITS = ("zeros", "normal", "mean")

_ROWS_AT_ONCE = 4096


@register("Vectors")
class Vectors(Serializable):
    """Tokens, and a row of `matrix` for each.

    >>> Vectors(["cat", "dog"], [[1, 2], [3, 4]])["dog"].tolist()
    [3.0, 4.0]
    """

    _coverage: float | None = None
    _lower_fallback = False
    _ngrams: NGrams | None = None

    def __init__(self, tokens: Iterable[str], matrix: Any) -> None:
        self._strings = Vocab(tokens)._contents.strings
        try:
            self._matrix = np.ascontiguousarray(as_array(matrix), np.float32)
        except (TypeError, ValueError) as error:
            raise UsageError(f"matrix must hold rows of numbers; got {excerpt(matrix)}.") from error
        if self._matrix.ndim != 2 or len(self._matrix) != len(self._strings):
            raise UsageError(
                f"matrix needs one row for each of {len(self._strings):,} tokens; its shape is "
                f"{self._matrix.shape}."
            )

    @classmethod
    def read(
        cls,
        path: StrPath,
        *,
        vocab: Vocab | Iterable[str] | None = None,
        lower_fallback: bool = False,
        member: str | None = None,
        partial: bool = False,
        encoding: str = "utf-8",
        dim: int | None = None,
        header: bool | None = None,
    ) -> Self:
        """Read a GloVe, word2vec or fastText file, packed or not. Its content tells the format.

        With `vocab`, only its words' rows are kept. With `lower_fallback`, a word that the table
        lacks gets the vector of its lowercase form. `member` chooses a file of an archive, and
        `partial` reads what is there of a cut one. An error asks for `dim` or `header` if need be.

            vectors = Vectors.read("glove.6B.zip", member="glove.6B.100d.txt", vocab=field.vocab)
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Vectors.read takes a path; got {excerpt(path)}.")
        path = os.path.expanduser(os.fsdecode(path))
        job = ReadOptions(
            printable(path),
            lower_fallback=check_bool("lower_fallback", lower_fallback),
            member=check_optional_str("member", member),
            partial=check_bool("partial", partial),
            encoding=check_encoding(encoding),
            dim=check_optional_int("dim", dim, 1, MAX_DIM),
            header=None if header is None else check_bool("header", header),
        )
        if vocab is not None:
            tokens = job.spelled = list(dict.fromkeys(string_list("vocab", vocab)))
            job.wanted = [*tokens, *map(str.lower, tokens)] if lower_fallback else tokens
            if isinstance(vocab, Vocab):
                job.spelled = list(itertools.compress(tokens, word_mask(vocab)))
        strings, matrix, ngrams = read_file(path, job)
        if job.remarks:
            warn(f"{job.label}: {' '.join(job.remarks)}")
        self = cls._of(strings, matrix)
        self._ngrams, self._lower_fallback = ngrams, job.lower_fallback
        return self

    @classmethod
    def pretrained(
        cls, name: str, *, vocab: Vocab | Iterable[str] | None = None, lower_fallback: bool = False
    ) -> Self:
        """Published GloVe or fastText vectors, downloaded once. The options are those of `read`.

        vectors = Vectors.pretrained("glove.6B.100d")
        """
        table, lower = locate(name), check_bool("lower_fallback", lower_fallback)
        if vocab is not None and not isinstance(vocab, Vocab):
            vocab = string_list("vocab", vocab)
        return cls.read(
            fetch(table), vocab=vocab, lower_fallback=lower, member=table.member, dim=table.dim
        )

    @classmethod
    def concat(cls, tables: Sequence["Vectors"]) -> "Vectors":
        """The tables side by side, for the tokens of them all, with zeros where one has no vector.

        >>> Vectors.concat([Vectors(["a"], [[1]]), Vectors(["a", "b"], [[2], [3]])]).matrix.tolist()
        [[1.0, 2.0], [0.0, 3.0]]
        """
        listed = tables if isinstance(tables, list | tuple) else ()
        if not listed or not all(isinstance(table, Vectors) for table in listed):
            raise UsageError(f"concat takes a list of Vectors; got {excerpt(tables)}.")
        vocab = replace_contents(
            Vocab(list(dict.fromkeys(itertools.chain(*listed)))), pad_token=None
        )
        joined = Vectors._of(vocab._contents.strings, side_by_side(listed, vocab, "zeros").matrix)
        joined._lower_fallback = all(table._lower_fallback for table in listed)
        return joined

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

    def align(
        self,
        vocab: Vocab,
        unk_init: str = "zeros",
        seed: int = 0,
        *,
        lower_fallback: bool | None = None,
    ) -> "Vectors":
        """A table with one row for each id of `vocab`, and zeros for its pad token.

        Missing words get zeros, standard normal numbers from `seed`, or the found words' mean.
        `lower_fallback` first tries their lowercase forms; by default, as the table was read.
        """
        if not isinstance(vocab, Vocab):
            raise UsageError(f"align takes a Vocab, such as field.vocab; got {excerpt(vocab)}.")
        lower = None if lower_fallback is None else check_bool("lower_fallback", lower_fallback)
        return side_by_side([self], vocab, unk_init, seed, lower)

    def __getitem__(self, token: str) -> NDArray[np.float32]:
        if isinstance(token, str):
            if (row := self._rows.get(token)) is not None:
                return np.array(self._matrix[row])
            out = np.zeros((1, self.dim), np.float32)
            if self._fill(out, [token], np.ones(1, bool), self._lower_fallback)[0]:
                return out.reshape(-1)
        raise MissingKeyError(f"There is no vector for {excerpt(token)}. Test with `in` first.")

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

    def _fill(self, out: Array, tokens: Sequence[str], are_words: Array, lower: bool) -> Array:
        """Write the tokens' vectors into `out`, which is zero, and give which of them have one."""
        rows = np.array([self._rows.get(token, -1) for token in tokens], np.int64)
        if lower:
            missing = np.flatnonzero(rows < 0).tolist()
            rows[missing] = [self._rows.get(tokens[place].lower(), -1) for place in missing]
        found = rows >= 0
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = start + np.flatnonzero(found[start : start + _ROWS_AT_ONCE])
            out[places] = self._matrix[rows[places]]
        if self._ngrams is not None:
            unseen = np.flatnonzero(~found & are_words).tolist()
            made = np.zeros((len(unseen), self.dim), np.float32)
            words = [to_bytes(tokens[place]) for place in unseen]
            found[unseen] = self._ngrams.fill(made, words, has_own=False)
            out[unseen] = made
        return found

    @classmethod
    def _of(
        cls, strings: Strings, matrix: NDArray[np.float32], coverage: float | None = None
    ) -> Self:
        self = object.__new__(cls)
        self._strings, self._matrix, self._coverage = strings, matrix, coverage
        return self

    def _to_state(self, include: SaveOptions) -> State:
        state = State("Vectors", arrays=self._strings.arrays() | {"matrix": self._matrix})
        state.incidental = ("coverage", "lower_fallback", "matrix", "ngram_lengths", "ngrams")
        if self._coverage is not None:
            state.data["coverage"] = self._coverage
        if self._lower_fallback:
            state.data["lower_fallback"] = True
        if self._ngrams is not None:
            state.data["ngram_lengths"] = [self._ngrams.shortest, self._ngrams.longest]
            state.arrays["ngrams"] = self._ngrams.matrix
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect((), [*state.options, *state.parts])
        state.expect(("coverage", "lower_fallback", "ngram_lengths"), state.data)
        state.expect(("tokens", "offsets", "matrix", "ngrams"), state.arrays)
        strings = Strings.from_arrays(state.arrays["tokens"], state.arrays["offsets"])
        matrix, coverage = state.arrays["matrix"], state.data.get("coverage")
        if matrix.dtype != np.float32 or matrix.ndim != 2 or len(matrix) != len(strings):
            raise StateError("The vectors do not fit their tokens.")
        if not len(matrix) and matrix.shape[1] > MAX_DIM:  # no bytes vouch for that width
            raise StateError(
                f"There are no vectors, yet they claim {matrix.shape[1]:,} dimensions."
            )
        self = cls._of(strings, matrix, None if coverage is None else float(coverage))
        self._lower_fallback = check_bool("lower_fallback", state.data.get("lower_fallback", False))
        if "ngrams" in state.arrays or "ngram_lengths" in state.data:
            rows, lengths = state.arrays["ngrams"], state.data["ngram_lengths"]
            if rows.dtype != np.float32 or rows.shape[1:] != (self.dim,) or not rows.size:
                raise StateError("The n-grams do not fit the vectors.")
            self._ngrams = NGrams(rows, *(check_int("n", n, 0, MAX_LENGTH) for n in lengths))
        return self


def check_unk_init(unk_init: object) -> None:
    """Refuse a way of filling missing rows that is not ours."""
    if callable(unk_init):
        raise UsageError('unk_init takes a name, not a function: "zeros", "normal" or "mean".')
    check_choice("unk_init", unk_init, UNK_INITS)


def side_by_side(
    tables: Sequence[Vectors], vocab: Vocab, unk_init: str, seed: int = 0, lower: bool | None = None
) -> Vectors:
    """A new table for the ids of `vocab`, in which each of `tables` fills its own columns."""
    check_unk_init(unk_init)
    generator = np.random.default_rng(check_int("seed", seed))
    matrix = np.zeros((len(vocab), sum(table.dim for table in tables)), np.float32)
    are_words, anywhere, end = word_mask(vocab), np.zeros(len(vocab), bool), 0
    for table in tables:
        part = matrix[:, end : (end := end + table.dim)]
        falls_back = table._lower_fallback if lower is None else lower
        found = table._fill(part, vocab.itos, are_words, falls_back)
        if unk_init == "normal":
            part[~found] = generator.standard_normal((int((~found).sum()), table.dim))
        elif unk_init == "mean" and found.any():
            part[~found] = part.sum(axis=0, dtype=np.float64) / found.sum()
        anywhere |= found
    if vocab._contents.pad_token in vocab:
        matrix[vocab.stoi[str(vocab._contents.pad_token)]] = 0
    coverage = float(anywhere[are_words].mean()) if are_words.any() else 0.0
    return Vectors._of(vocab._contents.strings, matrix, coverage)


def word_mask(vocab: Vocab) -> Array:
    """Which ids are not those of specials."""
    are_words = np.arange(len(vocab)) >= vocab._contents.num_specials
    for token in (vocab.unk_token, vocab._contents.pad_token):
        if token in vocab:
            are_words[vocab.stoi[str(token)]] = False
    return are_words

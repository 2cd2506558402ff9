"""A table of word vectors."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._arrays.outputs import as_array
from .._arrays.strings import Strings
from .._serialization.serializable import SaveOptions, Serializable
from .._serialization.state import State
from .._utils.atomic import StrPath
from .._utils.checks import (
    check_bool,
    check_encoding,
    check_int,
    check_optional_int,
    check_optional_str,
)
from .._utils.errors import MissingKeyError, StateError, UsageError, excerpt, printable, warn
from .._utils.registry import register
from .._vocab.vocab import Vocab, replace_contents, string_list
from .builder import MAX_DIM, ReadOptions
from .contents import VectorsContents, align_tables, word_mask
from .ngrams import MAX_LENGTH, NGrams
from .pretrained import fetch, locate
from .read import read_file

V = TypeVar("V", bound="Vectors")


@register("Vectors")
class Vectors(Serializable):
    """A table of word vectors: tokens, and a row of `matrix` for each.

    `in`, `len` and `tokens` cover the table's own rows. `table[word]` also tries the lowercase form
    if the table was read with `lower_fallback`, and then a fastText model's n-grams.

    Args:
        tokens: Distinct strings, in the order of the rows.
        matrix: A tensor, an array or nested lists, `[len(tokens), dim]`. It is held as float32.

    >>> Vectors(["cat", "dog"], [[1, 2], [3, 4]])["dog"].tolist()
    [3.0, 4.0]
    """

    def __init__(self, tokens: Iterable[str], matrix: Any) -> None:
        strings = Vocab(tokens)._contents.strings
        try:
            rows = np.ascontiguousarray(as_array(matrix), np.float32)
        except (TypeError, ValueError) as error:
            raise UsageError(f"matrix must hold rows of numbers; got {excerpt(matrix)}.") from error
        if rows.ndim != 2 or len(rows) != len(strings):
            raise UsageError(
                f"matrix needs one row for each of {len(strings):,} tokens; its shape is "
                f"{rows.shape}."
            )
        self._contents = VectorsContents(strings, rows)

    @classmethod
    def read(
        cls,
        path: StrPath,
        *,
        vocab: Vocab | Iterable[str] | None = None,
        lower_fallback: bool = False,
        member: str | None = None,
        partial: bool = False,
        encoding: str | None = None,
        dim: int | None = None,
        header: bool | None = None,
    ) -> Self:
        """Read a GloVe, word2vec or fastText file. The format is detected from the content.

        A fastText `.bin` keeps its n-gram buckets, for unseen words, unless you pass `vocab` or
        another `encoding`. With `vocab`, the numbers of other words are not checked.

            vectors = Vectors.read("glove.6B.zip", member="glove.6B.100d.txt", vocab=field.vocab)

        Args:
            path: A text or binary file, perhaps compressed (gz, bz2, xz, zstd) or in a zip or tar.
            vocab: Keep only the rows of these tokens, which saves time and memory.
            lower_fallback: Give a token that the table lacks the vector of its lowercase form.
            member: The file to read, in an archive that holds several.
            partial: Keep the whole rows of a truncated file and warn, instead of raising.
            encoding: The encoding of the words. A byte-order mark overrides it. Invalid words are
                skipped with a warning. None means UTF-8, and refuses a file that plainly is not.
            dim: The length of a vector. An error asks for it if the file is ambiguous.
            header: Whether line 1 gives the numbers of rows and dimensions. None detects it.
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Vectors.read takes a path; got {excerpt(path)}.")
        path = os.path.expanduser(os.fsdecode(path))
        options = ReadOptions(
            printable(path),
            lower_fallback=check_bool("lower_fallback", lower_fallback),
            member=check_optional_str("member", member),
            partial=check_bool("partial", partial),
            encoding=check_encoding("utf-8" if encoding is None else encoding),
            is_encoding_given=encoding is not None,
            dim=check_optional_int("dim", dim, 1, MAX_DIM),
            header=None if header is None else check_bool("header", header),
        )
        if vocab is not None:
            tokens = options.ngram_words = list(dict.fromkeys(string_list("vocab", vocab)))
            options.wanted = [*tokens, *map(str.lower, tokens)] if lower_fallback else tokens
            if isinstance(vocab, Vocab):
                options.ngram_words = list(itertools.compress(tokens, word_mask(vocab)))
        contents = read_file(path, options)
        if options.warnings:
            warn(f"{options.label}: {' '.join(options.warnings)}")
        return from_contents(
            cls, dataclasses.replace(contents, lower_fallback=options.lower_fallback)
        )

    @classmethod
    def pretrained(
        cls, name: str, *, vocab: Vocab | Iterable[str] | None = None, lower_fallback: bool = False
    ) -> Self:
        """Read published GloVe or fastText vectors, which are downloaded once and cached.

        Args:
            name: Such as "glove.6B.100d", "glove.840B.300d" or "fasttext.en.300d".
            vocab: Keep only the rows of these tokens, which saves time and memory.
            lower_fallback: Give a token that the table lacks the vector of its lowercase form.
        """
        table, lower = locate(name), check_bool("lower_fallback", lower_fallback)
        if vocab is not None and not isinstance(vocab, Vocab):
            vocab = string_list("vocab", vocab)
        return cls.read(
            fetch(table), vocab=vocab, lower_fallback=lower, member=table.member, dim=table.dim
        )

    @classmethod
    def concat(cls, tables: Sequence["Vectors"]) -> "Vectors":
        """Join tables side by side, over all their tokens, with zeros where a table has no vector.

        Args:
            tables: One or more tables. The result's `dim` is the sum of theirs.

        >>> Vectors.concat([Vectors(["a"], [[1]]), Vectors(["a", "b"], [[2], [3]])]).matrix.tolist()
        [[1.0, 2.0], [0.0, 3.0]]
        """
        listed = tables if isinstance(tables, list | tuple) else ()
        if not listed or not all(isinstance(table, Vectors) for table in listed):
            raise UsageError(f"concat takes a list of Vectors; got {excerpt(tables)}.")
        vocab = replace_contents(
            Vocab(list(dict.fromkeys(itertools.chain(*listed)))), pad_token=None
        )
        parts = [table._contents for table in listed]
        joined, lower = align_tables(parts, vocab, "zeros"), all(p.lower_fallback for p in parts)
        return from_contents(Vectors, VectorsContents(joined.strings, joined.matrix, None, lower))

    @property
    def tokens(self) -> tuple[str, ...]:
        """The tokens, in the order of the rows."""
        return self._contents.strings.items

    @property
    def matrix(self) -> NDArray[np.float32]:
        """The vectors, `[len(self), dim]`."""
        return self._contents.matrix

    @property
    def dim(self) -> int:
        """The length of one vector."""
        return int(self._contents.matrix.shape[1])

    @property
    def coverage(self) -> float | None:
        """For a table that `align` made, the share of non-special tokens that were found."""
        return self._contents.coverage

    def align(
        self,
        vocab: Vocab,
        unk_init: str = "zeros",
        seed: int = 0,
        *,
        lower_fallback: bool | None = None,
    ) -> "Vectors":
        """Build a table with one row for each id of `vocab`, and zeros for its pad token.

        Args:
            vocab: The vocabulary whose ids number the rows, such as `field.vocab`.
            unk_init: What a token without a vector gets: "zeros", "normal" (standard normal
                numbers) or "mean" (the mean of the vectors that were found).
            seed: The seed for "normal".
            lower_fallback: Try a missing token's lowercase form first. None keeps the setting
                that the table was read with.
        """
        if not isinstance(vocab, Vocab):
            raise UsageError(f"align takes a Vocab, such as field.vocab; got {excerpt(vocab)}.")
        lower = None if lower_fallback is None else check_bool("lower_fallback", lower_fallback)
        return from_contents(Vectors, align_tables([self._contents], vocab, unk_init, seed, lower))

    def __getitem__(self, token: str) -> NDArray[np.float32]:
        if isinstance(token, str):
            if (row := self._contents.rows.get(token)) is not None:
                return np.array(self._contents.matrix[row])
            out = np.zeros((1, self.dim), np.float32)
            if self._contents.fill(out, [token], np.ones(1, bool))[0]:
                return out.reshape(-1)
        raise MissingKeyError(f"There is no vector for {excerpt(token)}. Test with `in` first.")

    def __contains__(self, token: object) -> bool:
        return token in self._contents.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self._contents.strings)

    def __repr__(self) -> str:
        return f"<Vectors of {len(self):,} tokens in {self.dim} dimensions>"

    def _to_state(self, include: SaveOptions) -> State:
        state = State(
            "Vectors", arrays=self._contents.strings.arrays() | {"matrix": self._contents.matrix}
        )
        state.incidental = ("coverage", "lower_fallback", "matrix", "ngram_lengths", "ngrams")
        if self._contents.coverage is not None:
            state.data["coverage"] = self._contents.coverage
        if self._contents.lower_fallback:
            state.data["lower_fallback"] = True
        if self._contents.ngrams is not None:
            state.data["ngram_lengths"] = [
                self._contents.ngrams.shortest,
                self._contents.ngrams.longest,
            ]
            state.arrays["ngrams"] = self._contents.ngrams.matrix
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
        if not len(matrix) and matrix.shape[1] > MAX_DIM:  # an empty matrix can claim any width
            raise StateError(
                f"There are no vectors, yet they claim {matrix.shape[1]:,} dimensions."
            )
        lower, ngrams = check_bool("lower_fallback", state.data.get("lower_fallback", False)), None
        if "ngrams" in state.arrays or "ngram_lengths" in state.data:
            rows, lengths = state.arrays["ngrams"], state.data["ngram_lengths"]
            if rows.dtype != np.float32 or rows.shape[1:] != matrix.shape[1:] or not rows.size:
                raise StateError("The n-grams do not fit the vectors.")
            ngrams = NGrams(rows, *(check_int("n", n, 0, MAX_LENGTH) for n in lengths))
        coverage = None if coverage is None else float(coverage)
        return from_contents(cls, VectorsContents(strings, matrix, ngrams, lower, coverage))


def from_contents(cls: type[V], contents: VectorsContents) -> V:
    """Wrap `contents` in a `Vectors` or a subclass, without checking or copying it."""
    vectors = object.__new__(cls)
    vectors._contents = contents
    return vectors

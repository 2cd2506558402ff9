"""Raw values to subword ids, with the word and the characters that each subword came from."""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .._arrays.encoding import Encoding, find_run_starts
from .._arrays.ragged import (
    Array,
    Ragged,
    gather,
    index_runs,
    lengths_of,
    offsets_from,
    unchecked_ragged,
)
from .._steps import Pipeline
from .._steps.offsets import find_word_offsets, normalize_in_place
from .engine import Engine, refuse_offsets
from .special_tokens import SpecialTokens


class SubwordTokenizer:
    """A tokenizer with one field's steps and special tokens.

    Its methods take texts, of which a pair has two in a row. If the pipeline has a tokenizer step,
    a text may also be a list of words.
    """

    def __init__(self, engine: Engine, specials: SpecialTokens, pipeline: Pipeline) -> None:
        self._engine, self._specials, self._pipeline = engine, specials, pipeline

    def encode_ids(self, texts: Sequence[Any], needed: int | None = None) -> Ragged:
        """The ids of each text, without special tokens. Those past `needed` may be left out."""
        if self._pipeline.tokenize is not None:
            encoding = self._encode_words(texts, ())
            return unchecked_ragged(encoding.ids, offsets_from(encoding.lengths))
        return self.encode_normalized(list(self._pipeline.normalize_texts(texts)), needed)

    def encode_normalized(self, texts: list[str], needed: int | None = None) -> Ragged:
        """The same for texts that have been through the steps."""
        self._specials.warn_if_spelled(texts)
        ragged = self._engine.encode(texts, needed)
        self._specials.replace_spelled(ragged.values)
        return ragged

    def encode(self, texts: Sequence[Any], columns: Collection[str]) -> Encoding:
        """The ids with their words, and with the offsets that `columns` names."""
        if self._pipeline.tokenize is not None:
            return self._encode_words(texts, columns)
        if not self._engine.has_offsets:
            raise refuse_offsets()
        texts = normalize_in_place(self._pipeline, texts)
        self._specials.warn_if_spelled(texts)
        ids, columns_found = self._encode_distinct(texts, with_offsets=True)
        offsets, numbers = columns_found[:, :2], columns_found[:, 2]
        word_counts = np.zeros(len(texts), np.int64)
        word_counts[ids.lengths > 0] = numbers[ids.offsets[1:][ids.lengths > 0] - 1] + 1
        word_ids = numbers + offsets_from(word_counts)[:-1].repeat(ids.lengths)
        is_first = find_run_starts(word_ids)
        word_offsets = _span_words(offsets, is_first)
        return Encoding(
            ids.lengths, ids.values, texts, word_counts, word_ids, is_first, word_offsets, offsets
        )

    def _encode_words(self, texts: Sequence[Any], columns: Collection[str]) -> Encoding:
        """Split texts into words, and encode those as running text."""
        words = SplitWords(self._pipeline, texts)
        self._specials.warn_if_spelled(words.pieces)
        separator = self._separator
        spaced = [separator + part for part in words.parts]
        starts_text = offsets_from(words.parts_per_text)[:-1][words.parts_per_text > 0]
        for index in starts_text.tolist():
            spaced[index] = words.parts[index]
        with_offsets = "offsets" in columns and self._engine.has_offsets
        ids, found = self._encode_distinct(spaced, with_offsets)
        encoding = words.describe(ids, columns)
        if with_offsets:
            shifts = np.full(len(spaced), len(separator))
            shifts[starts_text] = 0
            inside = (found[:, :2] - shifts.repeat(ids.lengths)[:, None]).clip(0)
            word = encoding.word_offsets
            encoding.offsets = np.minimum(word[:, :1] + inside, word[:, 1:])
        return encoding

    def _encode_distinct(self, texts: Sequence[str], with_offsets: bool) -> tuple[Ragged, Array]:
        """Encode each distinct text once. Also give what `Engine.encode_with_offsets` adds."""
        distinct = dict(zip(dict.fromkeys(texts), itertools.count()))
        picks = np.fromiter(map(distinct.__getitem__, texts), np.int64, len(texts))
        if with_offsets:
            ids, columns = self._engine.encode_with_offsets(list(distinct))
            columns = columns[index_runs(ids.offsets[picks], ids.lengths[picks])]
        else:
            ids, columns = self._engine.encode(list(distinct)), np.empty((0, 3), np.int64)
        self._specials.replace_spelled(ids.values)
        return gather(ids, picks), columns

    @functools.cached_property
    def _separator(self) -> str:
        """What goes before a word: a space, unless the tokenizer puts one before any text itself."""
        ids = self._engine.encode(["a a", "a", " a"])
        running, bare, spaced = (ids[row].tolist() for row in range(3))
        return "" if running == bare + bare and running != bare + spaced else " "


class SplitWords:
    """Texts and lists of words, after the pipeline's tokenizer step.

    The step splits a text into words. It splits each given word too, into parts, so that the word
    gets the ids that it would get in a text.
    """

    def __init__(self, pipeline: Pipeline, texts: Sequence[Any]) -> None:
        self._pipeline, self._texts = pipeline, texts
        self._is_text = np.array([isinstance(text, str) for text in texts], bool)
        by_text = [[text] if isinstance(text, str) else text for text in texts]
        self.pieces = list(itertools.chain.from_iterable(by_text))  # whole texts, and given words
        self._by_piece = pipeline.words(self.pieces)
        self.parts = list(itertools.chain.from_iterable(self._by_piece))
        self._pieces_per_text, self._parts_per_piece = map(lengths_of, (by_text, self._by_piece))
        self._part_edges = offsets_from(self._parts_per_piece)[offsets_from(self._pieces_per_text)]
        self.parts_per_text = np.diff(self._part_edges)

    def join(self) -> list[str]:
        """Each text's words with spaces between them."""
        return [" ".join(self.parts[a:b]) for a, b in itertools.pairwise(self._part_edges.tolist())]

    def describe(self, ids: Ragged, columns: Collection[str]) -> Encoding:
        """The encoding in which each part has the tokens of its row of `ids`."""
        encoding = Encoding(np.diff(ids.offsets[self._part_edges]), ids.values, self._texts)
        if not columns:
            return encoding
        # In a text each part is a word, and in a list each piece is.
        is_text, sizes = self._is_text.repeat(self._pieces_per_text), self._parts_per_piece
        first_word = offsets_from(np.where(is_text, sizes, 1))[:-1]
        within = index_runs(np.zeros_like(sizes), sizes) * is_text.repeat(sizes)
        encoding.word_counts = np.where(self._is_text, self.parts_per_text, self._pieces_per_text)
        encoding.word_ids = (first_word.repeat(sizes) + within).repeat(ids.lengths)
        encoding.is_first = find_run_starts(np.arange(len(ids)).repeat(ids.lengths))
        if "word_offsets" in columns or "offsets" in columns:
            offsets = find_word_offsets(self._pipeline, self.pieces, self._by_piece)
            encoding.word_offsets = offsets.repeat(ids.lengths, axis=0)
        return encoding


def describe_second_texts(encoding: Encoding) -> Encoding:
    """Change an encoding of pairs, so that its words and offsets are those of second texts alone."""
    in_first = (np.arange(len(encoding.lengths)) % 2 == 0).repeat(encoding.lengths)
    skipped = encoding.word_counts[::2].cumsum().repeat(2).repeat(encoding.lengths)
    encoding.word_ids = np.where(in_first, -1, encoding.word_ids - skipped)
    encoding.values, encoding.word_counts = encoding.values[1::2], encoding.word_counts[1::2]
    for offsets in (encoding.word_offsets, encoding.offsets):
        if offsets is not None and len(offsets):
            offsets[in_first] = 0
    return encoding


def _span_words(offsets: Array, is_first: Array) -> Array:
    """For each token, the offsets of its whole word."""
    firsts = np.flatnonzero(is_first)
    if not len(firsts):
        return offsets.copy()
    spans = [np.minimum.reduceat(offsets[:, 0], firsts), np.maximum.reduceat(offsets[:, 1], firsts)]
    by_token: Array = np.stack(spans, axis=1)[is_first.cumsum() - 1]
    return by_token

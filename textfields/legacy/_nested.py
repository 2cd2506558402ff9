"""Sequences of sequences, such as the characters of each word."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch

from .._utils.errors import UsageError, excerpt
from . import _native
from ._fields import Field, get_special_tokens, pad_rows
from ._portable import pickle_under
from ._text import Hook


@pickle_under("data")
class NestedField(Field):
    """Passes each token to `nesting_field`, and shares that field's vocabulary.

    Batches are `[batch, words, chars]`.

    Args:
        nesting_field: The field for each token, such as `Field(tokenize=list)`.
        use_vocab: Look tokens up in `vocab`. If False, values must be numbers.
        init_token: A special token to add before each row.
        eos_token: A special token to add after each row.
        fix_length: Truncate and pad every row to this length, special tokens included.
        dtype: The dtype of the lengths. The ids have the dtype of `nesting_field`.
        preprocessing: A function applied to each value, as the last stage of `preprocess`.
        postprocessing: Never called. Give it to `nesting_field` instead.
        tokenize: A function from text to tokens, or a name that `get_tokenizer` knows.
        tokenizer_language: The language for the `"spacy"` tokenizer.
        include_lengths: Return the lengths at both levels along with the ids.
        pad_token: Used only if `nesting_field` is not sequential; otherwise that field's is used.
        pad_first: Pad on the left.
        truncate_first: Truncate on the left.
    """

    def __init__(
        self,
        nesting_field: Field,
        use_vocab: bool = True,
        init_token: Any = None,
        eos_token: Any = None,
        fix_length: int | None = None,
        dtype: torch.dtype = torch.int64,
        preprocessing: Hook | None = None,
        postprocessing: Hook | None = None,
        tokenize: str | Hook | None = None,
        tokenizer_language: str = "en",
        include_lengths: bool = False,
        pad_token: Any = "<pad>",
        pad_first: bool = False,
        truncate_first: bool = False,
    ) -> None:
        if not isinstance(nesting_field, Field) or isinstance(nesting_field, NestedField):
            raise UsageError(f"nesting_field must be a plain Field; got {excerpt(nesting_field)}.")
        if nesting_field.include_lengths:
            raise UsageError("Give include_lengths to the NestedField, not to its nesting_field.")
        super().__init__(
            use_vocab=use_vocab,
            init_token=init_token,
            eos_token=eos_token,
            fix_length=fix_length,
            dtype=dtype,
            preprocessing=preprocessing,
            postprocessing=postprocessing,
            lower=nesting_field.lower,
            tokenize=tokenize,
            tokenizer_language=tokenizer_language,
            include_lengths=include_lengths,
            batch_first=True,
            pad_token=nesting_field.pad_token if nesting_field.sequential else pad_token,
            unk_token=nesting_field.unk_token,
            pad_first=pad_first,
            truncate_first=truncate_first,
        )
        self.nesting_field = nesting_field
        nesting_field.batch_first = True

    def preprocess(self, xs: Any) -> list[Any]:
        """Preprocess a value, and then each of its tokens with the nesting field.

        Args:
            xs: A raw text, or a list of tokens.
        """
        return [self.nesting_field.preprocess(word) for word in super().preprocess(xs)]

    def pad(self, minibatch: Iterable[Any]) -> list[Any] | tuple[list[Any], ...]:
        """Pad at both levels. With `include_lengths`, return `(rows, lengths, word_lengths)`.

        Args:
            minibatch: Preprocessed values.
        """
        inner, rows = self.nesting_field, list(minibatch)
        if not inner.sequential:
            return super().pad(rows)
        before, after = ([[token] for token in side] for side in get_special_tokens(self))
        width = inner.fix_length
        if width is None:
            words = itertools.chain(before, after, *rows)
            width = max(map(len, words), default=0) + sum(map(len, get_special_tokens(inner)))
        sentences, lengths = pad_rows(self, rows, self.fix_length, before, after, None)
        padded, word_lengths = [], []
        for row, length in zip(sentences, lengths, strict=True):
            real = [word for word in row if word is not None]
            chars, sizes = pad_rows(inner, real, width, *get_special_tokens(inner), inner.pad_token)
            gap = len(row) - length
            blanks, zeros = [[self.pad_token] * width for _ in range(gap)], [0] * gap
            padded.append(blanks + chars if self.pad_first else chars + blanks)
            word_lengths.append(zeros + sizes if self.pad_first else sizes + zeros)
        return (padded, lengths, word_lengths) if self.include_lengths else padded

    def build_vocab(self, *args: Any, **kwargs: Any) -> None:
        """Set the shared `vocab`: this field's special tokens, then the nesting field's vocabulary.

        Args:
            *args: Datasets that use this field, or iterables of preprocessed values.
            **kwargs: As for `Field.build_vocab`: `max_size`, `min_freq`, `vectors` and so on.
        """
        inner, vectors = self.nesting_field, kwargs.pop("vectors", None)
        unk_init, cache = kwargs.pop("unk_init", None), kwargs.pop("vectors_cache", None)
        inner.build_vocab(itertools.chain.from_iterable(self._iter_values(args)), **kwargs)
        super().build_vocab()
        self.vocab.extend(inner.vocab)
        self.vocab.freqs = inner.vocab.freqs
        if vectors is not None:
            self.vocab.load_vectors(vectors, unk_init=unk_init, cache=cache)
        inner.vocab = self.vocab

    def numericalize(
        self, arrs: Any, device: Any = None
    ) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """Turn padded tokens into ids, or `(ids, lengths, word_lengths)` with `include_lengths`.

        Args:
            arrs: The result of `pad`.
            device: The device of the tensors. None means the CPU.
        """
        rows, *lengths = arrs if self.include_lengths else [arrs]
        tensors: list[Any] = [self.nesting_field.numericalize(row, device=device) for row in rows]
        ids = torch.stack(tensors)
        sizes = [torch.tensor(one, dtype=self.dtype, device=device) for one in lengths]
        return (ids, *sizes) if self.include_lengths else ids

    _to_native = _native.convert_nested

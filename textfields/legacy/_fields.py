"""torchtext 0.6's fields: preprocess, pad, then numericalize."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import torch

from .._fields.base import BaseField
from .._utils.errors import DataError, UsageError, excerpt, printable
from . import _native
from ._dataset import Dataset
from ._portable import Portable, pickle_under
from ._text import Hook, Pipeline, get_tokenizer
from .vocab import Vocab, has_own_factory, set_unk_token


@pickle_under("data")
class RawField(Portable):
    """A field that passes values through unchanged, apart from two optional hooks.

    Args:
        preprocessing: A function applied to each value.
        postprocessing: A function applied to each batch's list of values.
        is_target: Count this field among a `Batch`'s targets rather than its inputs.
    """

    def __init__(
        self,
        preprocessing: Hook | None = None,
        postprocessing: Hook | None = None,
        is_target: bool = False,
    ) -> None:
        self.preprocessing = preprocessing
        self.postprocessing = postprocessing
        self.is_target = is_target

    def preprocess(self, x: Any) -> Any:
        """Prepare one value for an `Example`.

        Args:
            x: The raw value.
        """
        return x if self.preprocessing is None else self.preprocessing(x)

    def process(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        """Prepare a list of values for a `Batch`.

        Args:
            batch: Preprocessed values.
            *args: Ignored.
            **kwargs: Ignored, so that `device` can be passed as to any field.
        """
        return batch if self.postprocessing is None else self.postprocessing(batch)

    def to_native(self) -> BaseField:
        """Return the native field that gives the same ids, or raise an error that says why none
        does.
        """
        _native.check_not_overridden(self)
        return self._to_native()

    _to_native = _native.convert_raw


@pickle_under("data")
class Field(RawField):
    """Turns text into ids. Batches are `[length, batch]`, unless `batch_first`.

    Args:
        sequential: Whether each value is a sequence of tokens, rather than a single one.
        use_vocab: Look tokens up in `vocab`. If False, values must be numbers.
        init_token: A special token to add before each row.
        eos_token: A special token to add after each row.
        fix_length: Truncate and pad every row to this length, special tokens included.
        dtype: The dtype of the tensors.
        preprocessing: A function applied to each value, as the last stage of `preprocess`.
        postprocessing: A function of a batch's ids and the vocabulary, applied before they become a
            tensor.
        lower: Lowercase the text.
        tokenize: A function from text to tokens, or a name that `get_tokenizer` knows.
        tokenizer_language: The language for the `"spacy"` tokenizer.
        include_lengths: Return lengths along with the ids.
        batch_first: Return `[batch, length]` tensors.
        pad_token: The token that fills short rows.
        unk_token: The token that stands for unknown words. With None, they raise an error.
        pad_first: Pad on the left.
        truncate_first: Truncate on the left.
        stop_words: Tokens to drop.
        is_target: Count this field among a `Batch`'s targets rather than its inputs.

    >>> field = Field(lower=True)
    >>> rows = [field.preprocess("To be"), field.preprocess("be")]
    >>> field.build_vocab(rows)
    >>> field.process(rows).tolist()
    [[3, 2], [2, 1]]
    """

    vocab_cls = Vocab
    dtypes: ClassVar[dict[torch.dtype, type]] = {
        **dict.fromkeys((torch.float16, torch.float32, torch.float64), float),
        **dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64), int),
    }

    vocab: Vocab  # absent until it is built, which old programs test with hasattr

    def __init__(
        self,
        sequential: bool = True,
        use_vocab: bool = True,
        init_token: Any = None,
        eos_token: Any = None,
        fix_length: int | None = None,
        dtype: torch.dtype = torch.int64,
        preprocessing: Hook | None = None,
        postprocessing: Hook | None = None,
        lower: bool = False,
        tokenize: str | Hook | None = None,
        tokenizer_language: str = "en",
        include_lengths: bool = False,
        batch_first: bool = False,
        pad_token: Any = "<pad>",
        unk_token: Any = "<unk>",
        pad_first: bool = False,
        truncate_first: bool = False,
        stop_words: Iterable[str] | None = None,
        is_target: bool = False,
    ) -> None:
        super().__init__(preprocessing, postprocessing, is_target)
        if stop_words is not None and not isinstance(stop_words, Iterable):
            raise UsageError(f"stop_words must be a list of words; got {excerpt(stop_words)}.")
        self.sequential = sequential
        self.use_vocab = use_vocab
        self.init_token = init_token
        self.eos_token = eos_token
        self.fix_length = fix_length
        self.dtype = dtype
        self.lower = lower
        self.tokenize = get_tokenizer(tokenize, tokenizer_language)
        self.tokenizer_args = (tokenize, tokenizer_language)
        self.include_lengths = include_lengths
        self.batch_first = batch_first
        self.pad_token = pad_token if sequential else None
        self.unk_token = unk_token
        self.pad_first = pad_first
        self.truncate_first = truncate_first
        self.stop_words = None if stop_words is None else set(stop_words)

    def preprocess(self, x: Any) -> Any:
        """Tokenize a string, lowercase, drop stop words, then call `preprocessing`.

        Args:
            x: A raw text, or a list of tokens.
        """
        if self.sequential and isinstance(x, str):
            x = self.tokenize(x.rstrip("\n"))
        if self.lower:
            x = Pipeline(str.lower)(x)
        if self.sequential and self.use_vocab and self.stop_words is not None:
            x = [token for token in x if token not in self.stop_words]
        return super().preprocess(x)

    def process(self, batch: Any, device: Any = None) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """Pad and numericalize a list of preprocessed values.

        Args:
            batch: Results of `preprocess`.
            device: The device of the tensors. None means the CPU.
        """
        return self.numericalize(self.pad(batch), device=device)

    def pad(self, minibatch: Iterable[Any]) -> list[Any] | tuple[list[Any], ...]:
        """Truncate, add special tokens and pad. With `include_lengths`, return `(rows, lengths)`.

        Args:
            minibatch: Preprocessed values.
        """
        if not self.sequential:
            return list(minibatch)
        padded = pad_rows(
            self, minibatch, self.fix_length, *get_special_tokens(self), self.pad_token
        )
        return padded if self.include_lengths else padded[0]

    def build_vocab(self, *args: Any, **kwargs: Any) -> None:
        """Count the tokens in the data, and set `vocab`.

        Args:
            *args: Datasets that use this field, or iterables of preprocessed values.
            **kwargs: Passed to `vocab_cls`. `Vocab` takes `max_size`, `min_freq`, `specials` (added
                after the field's own), `vectors`, `unk_init`, `vectors_cache` and `specials_first`.
        """
        counter: Counter[Any] = Counter()
        for value in self._iter_values(args):
            try:
                counter.update(value if self.sequential else [value])
            except TypeError:  # lists of lists, such as a document's sentences
                counter.update(itertools.chain.from_iterable(value) if self.sequential else value)
        own = (self.unk_token, self.pad_token, self.init_token, self.eos_token)
        specials = dict.fromkeys([*own, *kwargs.pop("specials", ())])
        specials.pop(None, None)
        self.vocab = self.vocab_cls(counter, specials=list(specials), **kwargs)
        if isinstance(self.vocab, Vocab):
            set_unk_token(self.vocab, self.unk_token)

    def numericalize(self, arr: Any, device: Any = None) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """Turn padded tokens into a tensor of ids, or `(ids, lengths)` with `include_lengths`.

        Args:
            arr: The result of `pad`.
            device: The device of the tensors. None means the CPU.
        """
        if self.include_lengths and not isinstance(arr, tuple):
            raise UsageError("With include_lengths, numericalize takes (rows, lengths), from pad.")
        rows, lengths = arr if isinstance(arr, tuple) else (arr, None)
        if self.use_vocab:
            rows = [self._look_up(row) for row in rows] if self.sequential else self._look_up(rows)
        else:
            rows = [self._parse_number(row) if isinstance(row, str) else row for row in rows]
        if self.postprocessing is not None:
            rows = self.postprocessing(rows, self.vocab if self.use_vocab else None)
        try:
            tensor = torch.tensor(rows, dtype=self.dtype, device=device)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"{excerpt(rows)} makes no tensor of {self.dtype}: {printable(error)}. Without a "
                "vocabulary, values and pad_token must be numbers; preprocessing= can convert them."
            ) from error
        if self.sequential and not self.batch_first:
            tensor = tensor.t().contiguous()
        if self.include_lengths:
            return tensor, torch.tensor(lengths, dtype=self.dtype, device=device)
        return tensor

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(dtype := state.get("dtype"), str):  # torchtext itself saved this
            self.dtype = {str(known): known for known in (*self.dtypes, torch.bool)}[
                f"torch.{dtype}"
            ]
            if self.tokenize is None:
                self.tokenize = get_tokenizer(*self.tokenizer_args)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawField) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return 0  # fields are used as dict keys, but everything that __eq__ compares is mutable

    _to_native = _native.convert_field

    def _iter_values(self, sources: Iterable[Any]) -> Iterator[Any]:
        for source in sources:
            if isinstance(source, Dataset):
                for name, field in source.fields.items():
                    if field is self:
                        yield from (getattr(example, name) for example in source)
            else:
                yield from source

    def _look_up(self, tokens: Any) -> list[int]:
        stoi = _native.get_vocab(self).stoi
        try:
            return [stoi[token] for token in tokens]
        except KeyError:
            if self.unk_token is None or self.unk_token not in stoi or has_own_factory(stoi):
                raise
            return [
                stoi.get(token, stoi[self.unk_token]) for token in tokens
            ]  # a vocab set by hand

    def _parse_number(self, text: str) -> Any:
        try:
            return self.dtypes.get(self.dtype, float)(text)
        except ValueError:
            raise DataError(
                f"{excerpt(text)} is no number of {self.dtype}. If it is a header, pass "
                "skip_header=True; for fractions, dtype=torch.float; for names, use_vocab=True."
            ) from None


@pickle_under("data")
class LabelField(Field):
    """One class per row, with no unknown token. The most frequent class gets id 0.

    Args:
        use_vocab: Look tokens up in `vocab`. If False, values must be numbers.
        dtype: The dtype of the tensors.
        preprocessing: A function applied to each value, as the last stage of `preprocess`.
        postprocessing: A function of a batch's ids and the vocabulary, applied before they become a
            tensor.
        lower: Lowercase the text.
        **kwargs: Other options of `Field`. `sequential`, `unk_token` and `is_target` are ignored.
    """

    def __init__(
        self,
        *,
        use_vocab: bool = True,
        dtype: torch.dtype = torch.int64,
        preprocessing: Hook | None = None,
        postprocessing: Hook | None = None,
        lower: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.update(sequential=False, unk_token=None, is_target=True)
        super().__init__(
            use_vocab=use_vocab,
            dtype=dtype,
            preprocessing=preprocessing,
            postprocessing=postprocessing,
            lower=lower,
            **kwargs,
        )


def get_special_tokens(field: Field) -> tuple[list[Any], list[Any]]:
    """The tokens that a field adds before a row, and those that it adds after."""
    first, last = field.init_token, field.eos_token
    return [] if first is None else [first], [] if last is None else [last]


def pad_rows(
    field: Field,
    minibatch: Iterable[Any],
    width: int | None,
    before: list[Any],
    after: list[Any],
    pad_token: Any,
) -> tuple[list[list[Any]], list[int]]:
    """Truncate, add special tokens and pad, on the sides that `field` chooses. Also give lengths.

    It works on tokens rather than ids, unlike the native fields, because `Field.pad` returns tokens.
    """
    rows, num_special = [list(row) for row in minibatch], len(before) + len(after)
    room = max(map(len, rows), default=0) if width is None else width - num_special
    if room < 0:
        raise UsageError(
            f"fix_length counts init_token and eos_token, so it must be at least {num_special}."
        )
    padded, lengths = [], []
    for row in rows:
        kept = row[max(len(row) - room, 0) :] if field.truncate_first else row[:room]
        tokens, padding = before + kept + after, [pad_token] * (room - len(kept))
        padded.append(padding + tokens if field.pad_first else tokens + padding)
        lengths.append(len(tokens))
    return padded, lengths

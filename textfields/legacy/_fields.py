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
from ._portable import Portable, exported
from ._text import Hook, Pipeline, get_tokenizer
from .vocab import Vocab


@exported("data")
class RawField(Portable):
    """Values as they are, but for a hook on each value and one on each batch."""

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
        """One value, as an `Example` holds it."""
        return x if self.preprocessing is None else self.preprocessing(x)

    def process(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        """A list of such values, as a `Batch` holds it."""
        return batch if self.postprocessing is None else self.postprocessing(batch)

    def to_native(self) -> BaseField:
        """The textfields field that gives the same ids from raw values, or an error that says why not."""
        _native.check_not_overridden(self)
        return self._native()

    def _native(self) -> BaseField:
        return _native.raw(self)


@exported("data")
class Field(RawField):
    """Text to ids. Batches are time-major, unless `batch_first`.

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
        """Tokenize a string, lowercase, drop stop words, then call `preprocessing`."""
        if self.sequential and isinstance(x, str):
            x = self.tokenize(x.rstrip("\n"))
        if self.lower:
            x = Pipeline(str.lower)(x)
        if self.sequential and self.use_vocab and self.stop_words is not None:
            x = [token for token in x if token not in self.stop_words]
        return super().preprocess(x)

    def process(self, batch: Any, device: Any = None) -> Any:
        """Pad and numericalize a list of preprocessed values."""
        return self.numericalize(self.pad(batch), device=device)

    def pad(self, minibatch: Iterable[Any]) -> Any:
        """Rows of tokens, cut, marked and padded, and their lengths if `include_lengths`."""
        if not self.sequential:
            return list(minibatch)
        padded = self._padded(minibatch, self.fix_length, self._markers(), self.pad_token)
        return padded if self.include_lengths else padded[0]

    def build_vocab(self, *args: Any, **kwargs: Any) -> None:
        """Set `vocab` from datasets, or iterables of preprocessed values. `kwargs` go to `Vocab`."""
        counter: Counter[Any] = Counter()
        for value in self._values(args):
            try:
                counter.update(value if self.sequential else [value])
            except TypeError:  # lists of lists, such as a document's sentences
                counter.update(itertools.chain.from_iterable(value) if self.sequential else value)
        own = (self.unk_token, self.pad_token, self.init_token, self.eos_token)
        specials = dict.fromkeys([*own, *kwargs.pop("specials", ())])
        specials.pop(None, None)
        self.vocab = self.vocab_cls(counter, specials=list(specials), **kwargs)
        if isinstance(self.vocab, Vocab):
            self.vocab._fall_back_on(self.unk_token)

    def numericalize(self, arr: Any, device: Any = None) -> Any:
        """What `pad` gave as a tensor, with a tensor of lengths if `include_lengths`."""
        if self.include_lengths and not isinstance(arr, tuple):
            raise UsageError("With include_lengths, numericalize takes (rows, lengths), from pad.")
        rows, lengths = arr if isinstance(arr, tuple) else (arr, None)
        if self.use_vocab:
            rows = [self._ids(row) for row in rows] if self.sequential else self._ids(rows)
        else:
            rows = [self._number(row) if isinstance(row, str) else row for row in rows]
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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawField) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return 0  # fields are keys of dicts, though all that equality looks at can change

    def _native(self) -> BaseField:
        return _native.field(self)

    def _markers(self) -> tuple[list[Any], list[Any]]:
        """What comes before a row's tokens, and what comes after."""
        first, last = self.init_token, self.eos_token
        return [] if first is None else [first], [] if last is None else [last]

    def _padded(
        self,
        minibatch: Iterable[Any],
        width: int | None,
        markers: tuple[list[Any], list[Any]],
        filler: Any,
    ) -> tuple[list[list[Any]], list[int]]:
        rows, (before, after) = [list(row) for row in minibatch], markers
        marks = len(before) + len(after)
        room = max(map(len, rows), default=0) if width is None else width - marks
        if room < 0:
            raise UsageError(
                f"fix_length counts init_token and eos_token, so it must be at least {marks}."
            )
        padded, lengths = [], []
        for row in rows:
            kept = row[max(len(row) - room, 0) :] if self.truncate_first else row[:room]
            marked, fill = before + kept + after, [filler] * (room - len(kept))
            padded.append(fill + marked if self.pad_first else marked + fill)
            lengths.append(len(marked))
        return padded, lengths

    def _values(self, sources: Iterable[Any]) -> Iterator[Any]:
        for source in sources:
            if isinstance(source, Dataset):
                for name, field in source.fields.items():
                    if field is self:
                        yield from (getattr(example, name) for example in source)
            else:
                yield from source

    def _built(self) -> Vocab:
        if not hasattr(self, "vocab"):
            raise NoVocabError("This field has no vocab yet. Call build_vocab first.")
        return self.vocab

    def _ids(self, tokens: Any) -> list[int]:
        stoi = self._built().stoi
        try:
            return [stoi[token] for token in tokens]
        except KeyError:
            if self.unk_token is None or self.unk_token not in stoi:
                raise
            return [stoi.get(token, stoi[self.unk_token]) for token in tokens]  # an assigned vocab

    def _number(self, text: str) -> Any:
        try:
            return self.dtypes.get(self.dtype, float)(text)
        except ValueError:
            raise DataError(
                f"{excerpt(text)} is no number of {self.dtype}. If it is a header, pass "
                "skip_header=True; for fractions, dtype=torch.float; for names, use_vocab=True."
            ) from None


@exported("data")
class LabelField(Field):
    """One class a row, with no unknown token. The commonest class gets id 0."""

    def __init__(self, **kwargs: Any) -> None:
        fixed: dict[str, Any] = {"sequential": False, "unk_token": None, "is_target": True}
        super().__init__(**kwargs | fixed)


class NoVocabError(UsageError, AttributeError):
    """A field was used before `build_vocab`."""

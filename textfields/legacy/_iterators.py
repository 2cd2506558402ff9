"""Iterators over a dataset's batches."""

import functools
import itertools
from collections import abc
from typing import Any, Self, cast

import torch
from torch.utils.data import DataLoader

from .._loading.torch_private import one_pass
from .._utils.checks import check_int
from .._utils.errors import UsageError, excerpt, warn
from ._batch import Batch, move_to
from ._dataset import Dataset
from ._order import SizeFunction, _Shuffler, batch, batch_by_pool
from ._portable import Portable, pickle_under


@pickle_under("data")
class Iterator(Portable):
    """Batches of a dataset: shuffled if `train`, and otherwise sorted by `sort_key`.

    Args:
        dataset: The dataset to batch.
        batch_size: Examples per batch, or the limit on what `batch_size_fn` returns.
        sort_key: A function from an example to its sort key. The default is the dataset's
            `sort_key`, or else the lengths of the example's sequences.
        device: The device of the tensors. None means the CPU.
        batch_size_fn: `f(example, count, size)` returns a batch's size after adding `example` as
            its `count`th, given the `size` before.
        train: Whether this is training data. It sets the defaults of `shuffle` and `sort`.
        repeat: Start a new epoch whenever one ends.
        shuffle: Shuffle each epoch. The default is `train`.
        sort: Sort the whole dataset by `sort_key`. The default is `not train`.
        sort_within_batch: Put each batch in descending order, as packing needs. The default is
            `sort`.
    """

    _transient = ("batches",)

    batches: abc.Iterable[list[Any]]

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        sort_key: abc.Callable[[Any], Any] | None = None,
        device: Any = None,
        batch_size_fn: SizeFunction | None = None,
        train: bool = True,
        repeat: bool = False,
        shuffle: bool | None = None,
        sort: bool | None = None,
        sort_within_batch: bool | None = None,
    ) -> None:
        if isinstance(device, int):
            if device >= 0:  # -1 always meant the CPU
                warn(
                    "As in torchtext 0.6, a number for device means the CPU. Pass 'cuda:0' or 'cpu'."
                )
            device = None
        self.dataset = dataset
        self.batch_size = batch_size
        self.sort_key = getattr(dataset, "sort_key", None) if sort_key is None else sort_key
        self.device = device
        self.batch_size_fn = batch_size_fn
        self.train = train
        self.repeat = repeat
        self.shuffle = train if shuffle is None else shuffle
        self.sort = not train if sort is None else sort
        self.sort_within_batch = self.sort if sort_within_batch is None else sort_within_batch
        self.random_shuffler = _Shuffler()
        self.iterations = 0
        self._iterations_this_epoch = 0
        self._random_state_this_epoch: Any = None
        self._restored_from_state = False

    @classmethod
    def splits(
        cls,
        datasets: abc.Sequence[Any],
        batch_sizes: abc.Sequence[int] | None = None,
        **kwargs: Any,
    ) -> tuple[Self, ...]:
        """Make an iterator for each dataset. Only the first has `train=True`.

        Args:
            datasets: The datasets, with the training data first.
            batch_sizes: A batch size for each. Without it, pass one `batch_size` for all.
            **kwargs: Passed to the constructor, such as `batch_size`, `sort_key` and `device`.
        """
        if batch_sizes is None:
            batch_sizes = [kwargs.pop("batch_size")] * len(datasets)
        return tuple(
            cls(dataset, batch_size=batch_sizes[index], train=index == 0, **kwargs)
            for index, dataset in enumerate(datasets)
        )

    @property
    def epoch(self) -> int:
        """The number of complete epochs in `iterations`."""
        return self.iterations // len(self)

    def data(self) -> list[Any] | Dataset:
        """Return the examples in this epoch's order."""
        if self.sort:
            return sorted(self.dataset, key=self._get_sort_key())
        if self.shuffle:
            return [self.dataset[i] for i in self.random_shuffler(range(len(self.dataset)))]
        return cast(Dataset, self.dataset)

    def create_batches(self) -> None:
        """Set `batches` to one epoch's lists of examples."""
        self.batches = batch(self.data(), self.batch_size, self.batch_size_fn)

    def init_epoch(self) -> None:
        """Start an epoch, or resume the one that `load_state_dict` restored."""
        if not self._restored_from_state:
            self._iterations_this_epoch = 0
        elif self._random_state_this_epoch is not None:
            self.random_shuffler.random_state = self._random_state_this_epoch
        self._restored_from_state = False
        self._random_state_this_epoch = self.random_shuffler.random_state
        self.create_batches()
        if not self.repeat:
            self.iterations = 0

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the epoch, and the random state that determined its order."""
        return {
            "iterations": self.iterations,
            "iterations_this_epoch": self._iterations_this_epoch,
            "random_state_this_epoch": self._random_state_this_epoch,
        }

    def load_state_dict(self, state_dict: abc.Mapping[str, Any]) -> None:
        """Make the next pass resume from a saved position.

        Args:
            state_dict: The result of `state_dict()`.
        """
        self.iterations = state_dict["iterations"]
        self._iterations_this_epoch = state_dict["iterations_this_epoch"]
        self._random_state_this_epoch = state_dict["random_state_this_epoch"]
        self._restored_from_state = True

    def __len__(self) -> int:
        if self.batch_size_fn is not None:
            raise NoLengthError(
                "With batch_size_fn, the number of batches is not known in advance."
            )
        return -(-len(self.dataset) // int(self.batch_size))

    def __iter__(self) -> abc.Iterator[Batch]:
        while True:
            self.init_epoch()
            remaining = itertools.islice(self.batches, self._iterations_this_epoch, None)
            for result in self._collate(map(self._sort_batch, remaining)):
                self.iterations += 1
                self._iterations_this_epoch += 1
                yield result
            if not self.repeat or not self._iterations_this_epoch:
                return

    def _get_sort_key(self) -> abc.Callable[[Any], Any]:
        return self._make_length_key() if self.sort_key is None else self.sort_key

    def _make_length_key(self) -> abc.Callable[[Any], Any]:
        fields = self.dataset.fields
        names = [name for name in fields if getattr(fields[name], "sequential", False)]
        return lambda example: [len(getattr(example, name)) for name in names]

    def _sort_batch(self, examples: list[Any]) -> list[Any]:
        """Put a batch's examples in descending order, if `sort_within_batch` is set."""
        if not self.sort_within_batch:
            return examples
        return (
            examples[::-1]
            if self.sort
            else sorted(examples, key=self._get_sort_key(), reverse=True)
        )

    def _collate(self, batches: abc.Iterable[list[Any]]) -> abc.Iterator[Batch]:
        return (Batch(examples, self.dataset, self.device) for examples in batches)


@pickle_under("data")
class BucketIterator(Iterator):
    """Batches of examples with a similar `sort_key`, which reduces padding.

    With `shuffle`, `sort` and `sort_within_batch` all off, examples keep their order.

    Args:
        dataset: The dataset to batch.
        batch_size: Examples per batch, or the limit on what `batch_size_fn` returns.
        sort_key: A function from an example to its sort key. The default is the dataset's
            `sort_key`, or else the lengths of the example's sequences.
        device: The device of the tensors. None means the CPU.
        batch_size_fn: `f(example, count, size)` returns a batch's size after adding `example` as
            its `count`th, given the `size` before.
        train: Whether this is training data. It sets the defaults of `shuffle` and `sort`.
        repeat: Start a new epoch whenever one ends.
        shuffle: Shuffle each epoch. The default is `train`.
        sort: Sort the whole dataset by `sort_key`. The default is `not train`.
        sort_within_batch: Put each batch in descending order, as packing needs. The default is
            `sort`.
        num_workers: The number of processes that pad and numericalize. With 0, this one does.
    """

    num_workers = 0

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        sort_key: abc.Callable[[Any], Any] | None = None,
        device: Any = None,
        batch_size_fn: SizeFunction | None = None,
        train: bool = True,
        repeat: bool = False,
        shuffle: bool | None = None,
        sort: bool | None = None,
        sort_within_batch: bool | None = None,
        *,
        num_workers: int = 0,
    ) -> None:
        order = (train, repeat, shuffle, sort, sort_within_batch)
        super().__init__(dataset, batch_size, sort_key, device, batch_size_fn, *order)
        self.num_workers = check_int("num_workers", num_workers)

    def create_batches(self) -> None:
        """Set `batches` to one epoch's lists of examples."""
        if self.sort:
            super().create_batches()
            return
        shuffle: Any = self.random_shuffler if self.shuffle else list
        self.batches = batch_by_pool(
            self.data(), self.batch_size, self.batch_size_fn, self._sort_pool, shuffle
        )

    def _sort_pool(self, examples: list[Any]) -> list[Any]:
        if self.sort_within_batch:
            return sorted(examples, key=self._get_sort_key())
        if not self.shuffle:
            return examples
        # torchtext never called the key here, so programs pass keys that are broken or unsuitable.
        try:
            ordered = sorted(examples, key=self._get_sort_key())
        except Exception:
            return sorted(examples, key=self._make_length_key())
        for name, field in self.dataset.fields.items():
            is_label = not getattr(field, "sequential", True) and (
                field.use_vocab or field.is_target
            )
            if is_label and self.sort_key is not None and _groups_classes(examples, ordered, name):
                warn(
                    f"sort_key groups the training examples by {excerpt(name)}, so most batches have "
                    "a single class. torchtext ignored the key here. Leave it out, or sort by length."
                )
        return ordered

    def _collate(self, batches: abc.Iterable[list[Any]]) -> abc.Iterator[Batch]:
        if not self.num_workers:
            yield from super()._collate(batches)
            return
        # Workers need only the fields: each item that they get is a whole list of examples.
        collate = functools.partial(Batch, dataset=Dataset([], self.dataset.fields))
        items: Any = list(batches)
        generator = torch.Generator()  # leaves torch's global generator untouched
        generator.manual_seed(hash(self._random_state_this_epoch[1]) % 2**63)
        loader = DataLoader(
            items, None, collate_fn=collate, num_workers=self.num_workers, generator=generator
        )
        with one_pass(loader) as results:
            for result in results:
                result.dataset = self.dataset
                if self.device is not None:
                    for name in (*result.input_fields, *result.target_fields):
                        setattr(result, name, move_to(getattr(result, name), self.device))
                yield result


@pickle_under("data")
class BPTTIterator(Iterator):
    """Windows over one long text, for language modeling.

    A batch has `text`, and `target`, which is the same window shifted by one token.

    Args:
        dataset: A dataset with one example, such as a `LanguageModelingDataset`.
        batch_size: The number of parallel sequences that the text is split into.
        bptt_len: The length of a window.
        device: The device of the tensors. None means the CPU.
        repeat: Start a new epoch whenever one ends.
        **kwargs: Other options of `Iterator`, which have no effect here.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        bptt_len: int,
        *,
        device: Any = None,
        repeat: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            dataset, check_int("batch_size", batch_size, 1), device=device, repeat=repeat, **kwargs
        )
        self.bptt_len = check_int("bptt_len", bptt_len, 1)

    def __len__(self) -> int:
        return len(range(0, self._count_steps() - 1, self.bptt_len))

    def __iter__(self) -> abc.Iterator[Batch]:
        if len(self.dataset) > 1:
            raise UsageError(
                f"BPTTIterator reads one example, so {len(self.dataset) - 1:,} would be lost. "
                "Join their tokens into one, or use LanguageModelingDataset."
            )
        if not len(self):
            return
        field, text, steps = self.dataset.fields["text"], self.dataset[0].text, self._count_steps()
        filled = [*text, *[field.pad_token] * (steps * self.batch_size - len(text))]
        sequences = field.numericalize([filled], device=self.device).view(self.batch_size, steps)
        both = Dataset(self.dataset.examples, [("text", field), ("target", field)])

        def take_window(start: int, stop: int) -> torch.Tensor:
            part: torch.Tensor = sequences[:, start:stop]
            return (part if field.batch_first else part.t()).contiguous()

        while True:
            for start in range(0, steps - 1, self.bptt_len):
                stop = min(start + self.bptt_len, steps - 1)
                self.iterations += 1
                yield Batch.fromvars(
                    both,
                    self.batch_size,
                    text=take_window(start, stop),
                    target=take_window(start + 1, stop + 1),
                )
            if not self.repeat:
                return

    def _count_steps(self) -> int:
        """Return the length of each of the parallel sequences."""
        return -(-len(self.dataset[0].text) // self.batch_size)


def _groups_classes(before: list[Any], after: list[Any], name: str) -> bool:
    """Whether sorting brought each class together, in examples whose classes were mixed."""
    runs_before, runs_after = (
        [label for label, _ in itertools.groupby(str(getattr(one, name, "")) for one in examples)]
        for examples in (before, after)
    )
    return len(set(runs_after)) == len(runs_after) < len(runs_before) / 3


class NoLengthError(UsageError, NotImplementedError):
    """The number of batches is unknown. It is a TypeError, which `list` and tqdm tolerate."""

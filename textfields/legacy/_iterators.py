"""Epochs of batches."""

import itertools
from collections import abc
from typing import Any, Self

import torch
from torch.utils.data import DataLoader

from .._loading.workers import one_pass
from .._utils.checks import check_int
from .._utils.errors import UsageError, warn
from ._batch import Batch
from ._dataset import Dataset
from ._order import SizeFunction, _Shuffler, batch, pool
from ._portable import Portable, exported


@exported("data")
class Iterator(Portable):
    """Batches of a dataset: shuffled if `train`, and otherwise sorted by `sort_key`.

    Without a `sort_key` here or on the dataset, examples sort by their sequences' lengths.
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
            warn("As in torchtext 0.6, a number for device means the CPU. Pass 'cuda:0' or 'cpu'.")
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
        """An iterator for each dataset, of which the first is for training."""
        if batch_sizes is None:
            batch_sizes = [kwargs.pop("batch_size")] * len(datasets)
        return tuple(
            cls(dataset, batch_size=batch_sizes[index], train=index == 0, **kwargs)
            for index, dataset in enumerate(datasets)
        )

    @property
    def epoch(self) -> int:
        """How many whole epochs `iterations` makes."""
        return self.iterations // len(self)

    def data(self) -> Any:
        """The examples: sorted, shuffled or as they are."""
        if self.sort:
            return sorted(self.dataset, key=self._key())
        if self.shuffle:
            return [self.dataset[i] for i in self.random_shuffler(range(len(self.dataset)))]
        return self.dataset

    def create_batches(self) -> None:
        """Set `batches` to one epoch's lists of examples."""
        self.batches = batch(self.data(), self.batch_size, self.batch_size_fn)

    def init_epoch(self) -> None:
        """Begin an epoch, or go back into the one that `load_state_dict` restored."""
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
        """The place in the epoch, and what decided its order."""
        return {
            "iterations": self.iterations,
            "iterations_this_epoch": self._iterations_this_epoch,
            "random_state_this_epoch": self._random_state_this_epoch,
        }

    def load_state_dict(self, state_dict: abc.Mapping[str, Any]) -> None:
        """Have the next pass go on from where `state_dict` was taken."""
        self.iterations = state_dict["iterations"]
        self._iterations_this_epoch = state_dict["iterations_this_epoch"]
        self._random_state_this_epoch = state_dict["random_state_this_epoch"]
        self._restored_from_state = True

    def __len__(self) -> int:
        if self.batch_size_fn is not None:
            raise NoLengthError("With batch_size_fn, only a pass tells how many batches there are.")
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> abc.Iterator[Batch]:
        while True:
            self.init_epoch()
            left = itertools.islice(self.batches, self._iterations_this_epoch, None)
            for made in self._made(map(self._arranged, left)):
                self.iterations += 1
                self._iterations_this_epoch += 1
                yield made
            if not self.repeat or not self._iterations_this_epoch:
                return

    def _key(self) -> abc.Callable[[Any], Any]:
        if self.sort_key is not None:
            return self.sort_key
        fields = self.dataset.fields
        names = [name for name in fields if getattr(fields[name], "sequential", False)]
        return lambda example: [len(getattr(example, name)) for name in names]

    def _arranged(self, examples: list[Any]) -> list[Any]:
        """A batch's examples, longest first if they are to be packed."""
        if not self.sort_within_batch:
            return examples
        return examples[::-1] if self.sort else sorted(examples, key=self._key(), reverse=True)

    def _made(self, batches: abc.Iterable[list[Any]]) -> abc.Iterator[Batch]:
        return (Batch(examples, self.dataset, self.device) for examples in batches)


@exported("data")
class BucketIterator(Iterator):
    """Batches of examples that are alike by `sort_key`, made by `num_workers` processes if any.

    With `shuffle`, `sort` and `sort_within_batch` all off, examples keep their order.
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
        self.batches = pool(
            self.data(),
            self.batch_size,
            self._key(),
            self.batch_size_fn,
            self.random_shuffler,
            shuffle=self.shuffle,
            sort_within_batch=self.shuffle or self.sort_within_batch,
        )

    def _made(self, batches: abc.Iterable[list[Any]]) -> abc.Iterator[Batch]:
        if not self.num_workers:
            yield from super()._made(batches)
            return
        work = _Work(list(batches), self.dataset.fields)
        generator = torch.Generator()  # torch's own random numbers are left as they are
        generator.manual_seed(hash(self._random_state_this_epoch[1]) % 2**63)
        loader = DataLoader(work, None, num_workers=self.num_workers, generator=generator)
        with one_pass(loader) as results:
            for made in results:
                made.dataset = self.dataset
                if self.device is not None:
                    made._move(self.device)
                yield made


@exported("data")
class BPTTIterator(Iterator):
    """One long text in `batch_size` strands, `bptt_len` tokens at a time.

    A batch has `text`, and `target`, which is one token ahead.
    """

    def __init__(self, dataset: Any, batch_size: int, bptt_len: int, **kwargs: Any) -> None:
        super().__init__(dataset, check_int("batch_size", batch_size, 1), **kwargs)
        self.bptt_len = check_int("bptt_len", bptt_len, 1)

    def __len__(self) -> int:
        return len(range(0, self._steps() - 1, self.bptt_len))

    def __iter__(self) -> abc.Iterator[Batch]:
        if len(self.dataset) > 1:
            raise UsageError(
                f"BPTTIterator reads one example, so {len(self.dataset) - 1:,} would be lost. "
                "Join their tokens into one, or use LanguageModelingDataset."
            )
        if not len(self):
            return
        field, text, steps = self.dataset.fields["text"], self.dataset[0].text, self._steps()
        filled = [*text, *[field.pad_token] * (steps * self.batch_size - len(text))]
        strands = field.numericalize([filled], device=self.device).view(self.batch_size, steps)
        both = Dataset(self.dataset.examples, [("text", field), ("target", field)])

        def piece(start: int, stop: int) -> torch.Tensor:
            part: torch.Tensor = strands[:, start:stop]
            return (part if field.batch_first else part.t()).contiguous()

        while True:
            for start in range(0, steps - 1, self.bptt_len):
                stop = min(start + self.bptt_len, steps - 1)
                self.iterations += 1
                yield Batch.fromvars(
                    both,
                    self.batch_size,
                    text=piece(start, stop),
                    target=piece(start + 1, stop + 1),
                )
            if not self.repeat:
                return

    def _steps(self) -> int:
        """The length of a strand."""
        return -(-len(self.dataset[0].text) // self.batch_size)


class NoLengthError(UsageError, NotImplementedError):
    """The number of batches is not known. As a TypeError, it lets `list` and tqdm go on."""


class _Work(torch.utils.data.Dataset[Batch]):
    """An epoch, as workers see it."""

    def __init__(self, batches: list[list[Any]], fields: dict[Any, Any]) -> None:
        self.batches, self.fields = batches, fields

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return Batch(self.batches[index], self)

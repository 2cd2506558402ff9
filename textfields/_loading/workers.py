"""Running a Loader's tasks through a stock DataLoader."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._utils.checks import check_int
from .._utils.errors import TextFieldsError, UsageError
from .._utils.optional import torch
from .._utils.rng import StableRNG

_OURS = (
    "dataset",
    "batch_size",
    "shuffle",
    "sampler",
    "batch_sampler",
    "collate_fn",
    "drop_last",
    "in_order",
)
_NEED_WORKERS = ("prefetch_factor", "persistent_workers", "timeout", "multiprocessing_context")


class WorkerError(TextFieldsError, RuntimeError):
    """A worker died, or took longer than `timeout`."""


def dataloader_options() -> list[str]:
    """The DataLoader's options that a Loader passes on."""
    return [
        name
        for name in inspect.signature(torch.utils.data.DataLoader).parameters
        if name not in _OURS
    ]


@contextlib.contextmanager
def one_pass(loader: Any) -> Iterator[Iterator[Any]]:
    """A DataLoader's iterator, whose workers stop at an error.

    The traceback would keep them until some later garbage collection, which waits 5 s for each.
    """
    results = iter(loader)
    try:
        yield results
    except Exception:
        loader._iterator = None  # persistent workers are started again next time
        if loader.num_workers:
            results._shutdown_workers()
        raise


class _Tasks:
    """A sampler whose tasks can change while the DataLoader, and its workers, stay."""

    make: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.make()


def _unchanged(result: Any) -> Any:
    return result


class Workers:
    """Gives `doer[task]` for each task, in order. Tasks hold the epoch, so it reaches any worker."""

    def __init__(self, doer: Any, num_workers: int, options: Mapping[str, Any]) -> None:
        self.count = check_int("num_workers", num_workers)
        options = {k: v for k, v in options.items() if self.count or k not in _NEED_WORKERS}
        self._tasks, self._generator = _Tasks(), torch.Generator()  # the global one is left alone
        options.setdefault("generator", self._generator)
        try:
            self._loader = torch.utils.data.DataLoader(
                doer,
                batch_size=None,
                sampler=self._tasks,
                collate_fn=_unchanged,
                num_workers=self.count,
                **options,
            )
        except (TypeError, ValueError) as error:
            raise UsageError(f"The DataLoader refused its options: {error}") from error

    def run(
        self, tasks: Callable[[], Iterator[Any]], describe: Callable[[Any], str], *keys: int
    ) -> Iterator[Any]:
        """The results of `tasks()`. `keys` seed the workers' own global generators."""
        self._generator.manual_seed(int(StableRNG(*keys).bits(1)[0]))
        self._tasks.make = tasks
        with one_pass(self._loader) as results:
            for task in tasks():
                try:
                    result = next(results)
                except RuntimeError as error:
                    if not str(error).startswith("DataLoader "):
                        raise
                    raise WorkerError(
                        f"While waiting for {describe(task)}: {error}. The cause lies in those rows "
                        "or in ones being prefetched, or memory ran out. Try num_workers=0 to see it."
                    ) from error
                yield result

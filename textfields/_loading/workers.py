"""Running a Loader's tasks through a stock DataLoader."""

import functools
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from .._utils.checks import check_int
from .._utils.errors import TextFieldsError, UsageError
from .._utils.optional import torch
from .._utils.rng import StableRNG
from .torch_private import are_workers_alive, one_pass, set_worker_dataset

_NEED_WORKERS = ("prefetch_factor", "persistent_workers", "timeout", "multiprocessing_context")


class WorkerError(TextFieldsError, RuntimeError):
    """A worker died, or took longer than `timeout`."""


class _TaskSampler:
    """A sampler whose tasks can change while the DataLoader, and its workers, stay."""

    make: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.make()


def _return_unchanged(result: Any) -> Any:
    return result


def _start_worker(worker_init_fn: Callable[[int], None] | None, worker_id: int) -> None:
    info: Any = torch.utils.data.get_worker_info()
    set_worker_dataset(info.dataset.data)
    if worker_init_fn is not None:
        worker_init_fn(worker_id)


class Workers:
    """Runs `dataset[task]` in order. Tasks carry the epoch, so that it reaches persistent workers.

    `dataset.data` is the user's own dataset, which is what `get_worker_info()` shows.
    """

    def __init__(self, dataset: Any, options: Mapping[str, Any]) -> None:
        """`options` are those of the DataLoader's that the user has set."""
        options = dict(options)
        self.count = check_int("num_workers", options.pop("num_workers", 0))
        options = {k: v for k, v in options.items() if self.count or k not in _NEED_WORKERS}
        # With no workers and no options, the DataLoader would only add its own time to each task.
        self._dataset = None if self.count or options else dataset
        self._sampler = _TaskSampler()
        self._generator = torch.Generator()  # the global one is left alone
        options.setdefault("generator", self._generator)
        options["worker_init_fn"] = functools.partial(_start_worker, options.get("worker_init_fn"))
        self._get_results: Callable[[], Any] = lambda: None
        try:
            self._loader = torch.utils.data.DataLoader(
                dataset,
                batch_size=None,
                sampler=self._sampler,
                collate_fn=_return_unchanged,
                num_workers=self.count,
                **options,
            )
        except (TypeError, ValueError) as error:
            raise UsageError(f"The DataLoader refused its options: {error}") from error

    def are_alive(self) -> bool:
        """Whether the workers of the latest `run` still run. Ctrl-C ends them."""
        return are_workers_alive(self._get_results())

    def run(
        self, tasks: Callable[[], Iterator[Any]], describe: Callable[[Any], str], *keys: int
    ) -> Generator[Any, None, None]:
        """Yield the results of `tasks()`. `keys` seed the workers' own global generators."""
        if self._dataset is not None:
            for task in tasks():
                yield self._dataset[task]
            return
        self._generator.manual_seed(int(StableRNG(*keys).bits(1)[0]))
        self._sampler.make = tasks
        with one_pass(self._loader) as results:
            self._get_results = weakref.ref(results)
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

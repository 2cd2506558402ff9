"""Every use of torch's private API. Look here first when a new version of torch breaks something."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._arrays import outputs
from .._arrays.outputs import Batch
from .._utils.optional import torch, when_torch_is_imported


@contextlib.contextmanager
def one_pass(loader: Any) -> Iterator[Iterator[Any]]:
    """Yield a DataLoader's iterator, and stop its workers if an error is raised.

    Otherwise the traceback keeps them until a later garbage collection, which waits 5 s for each.
    """
    if loader._iterator is not None:  # persistent workers, which Ctrl-C may have ended since
        try:
            results = iter(loader) if are_workers_alive(loader._iterator) else None
        except Exception:  # they were still ending
            results = None
        if results is None:
            _stop_workers(loader, loader._iterator)
    results = iter(loader) if loader._iterator is None else loader._iterator
    try:
        yield results
    except (Exception, KeyboardInterrupt):
        _stop_workers(loader, results)
        raise


def _stop_workers(loader: Any, results: Any) -> None:
    loader._iterator = None  # persistent workers are started again next time
    if loader.num_workers:
        results._shutdown_workers()


def are_workers_alive(results: Any) -> bool:
    """Whether all the processes behind a DataLoader's iterator still run."""
    return all(worker.is_alive() for worker in getattr(results, "_workers", ()))


def set_worker_dataset(dataset: Any) -> None:
    """Make `get_worker_info().dataset` return `dataset` in this worker."""
    object.__setattr__(torch.utils.data.get_worker_info(), "dataset", dataset)


@contextlib.contextmanager
def hide_worker_info() -> Iterator[None]:
    """Make `get_worker_info()` return None, or a dataset that shards itself would be sharded twice."""
    module: Any = sys.modules["torch.utils.data._utils.worker"]
    if (info := module._worker_info) is not None:
        module._worker_info = None
    try:
        yield
    finally:
        if info is not None:
            module._worker_info = info


def unwrap_compiled(model: Any) -> Any:
    """Return the module inside `torch.compile`'s wrapper, or `model` itself."""
    return getattr(model, "_orig_mod", model)


def register_state_dict_hook(model: Any, hook: Callable[..., None]) -> None:
    """Have `hook` run after `model.state_dict()`."""
    model._register_state_dict_hook(hook)


def get_default_store() -> Any:
    """Return the key-value store of the default process group, or None for MPI, which has none."""
    if torch.distributed.get_backend() == "mpi":
        return None
    return torch.distributed.distributed_c10d._get_default_store()


class _BatchKeys(list[str]):
    """A Batch's names, as its pytree context. `indices` rides along, and takes no part in `==`."""

    indices: list[int] | None = None


def _flatten_batch(batch: Batch) -> tuple[list[Any], list[str]]:
    if torch.compiler.is_compiling():  # a traced program must not keep its example's indices
        return list(batch.values()), list(batch)
    keys = _BatchKeys(batch)
    keys.indices = batch.indices
    return list(batch.values()), keys


def _flatten_batch_with_keys(batch: Batch) -> tuple[list[tuple[Any, Any]], list[str]]:
    make_key: Any = torch.utils._pytree.MappingKey
    paths = [(make_key(name), value) for name, value in batch.items()]
    return paths, _flatten_batch(batch)[1]


def _unflatten_batch(values: Iterable[Any], keys: list[str]) -> Batch:
    batch = Batch(zip(keys, values, strict=True))
    batch.indices = getattr(keys, "indices", None)
    return batch


def _register_pytrees() -> None:
    """Let tree_map, torch.export and fully_shard reach a Batch's tensors, and let exports be saved."""
    torch.utils._pytree.register_pytree_node(
        Batch,
        _flatten_batch,
        _unflatten_batch,
        serialized_type_name="textfields.Batch",
        flatten_with_keys_fn=_flatten_batch_with_keys,
    )
    for name, kind in inspect.getmembers(outputs, inspect.isclass):
        if issubclass(kind, tuple):
            torch.utils._pytree._register_namedtuple(
                kind, serialized_type_name=f"textfields.{name}"
            )


when_torch_is_imported(_register_pytrees)

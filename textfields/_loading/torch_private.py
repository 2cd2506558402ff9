"""Every use of torch's private API. Look here first when a new version of torch breaks something."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def one_pass(loader: Any) -> Iterator[Iterator[Any]]:
    """Yield a DataLoader's iterator, and stop its workers if an error is raised.

    Otherwise the traceback keeps them until a later garbage collection, which waits 5 s for each.
    """
    results = iter(loader)
    try:
        yield results
    except Exception:
        loader._iterator = None  # persistent workers are started again next time
        if loader.num_workers:
            results._shutdown_workers()
        raise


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

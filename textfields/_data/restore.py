"""The one function through which readers and their views are unpickled."""

from typing import Any

from .._utils.errors import StateError, excerpt
from .._utils.pickling import pickle_as_public
from .files import Files, Parallel
from .formats.parquet import ParquetShard
from .reader import Column
from .rows import Rows, as_rows
from .shard import Shard
from .subset import Subset


@pickle_as_public
def _restore_rows(kind: str, *state: Any) -> Rows:
    """Build a reader from what its `__reduce__` gave. No file is touched until rows are read."""
    try:
        if kind == "files":
            return Files([_shard(shard) for shard in state[0]])
        if kind == "parallel":
            return Parallel(*state)
        if kind == "column":
            return Column(*state)
        if kind == "subset":
            return Subset(as_rows(state[0], "split"), *state[1:])
    except (TypeError, AttributeError, LookupError, StopIteration):
        pass
    raise StateError(
        f"A saved reader of the kind {excerpt(kind)} is damaged, or from a newer textfields. "
        "Open its files again, or upgrade."
    )


def _shard(saved: dict[str, Any]) -> Shard:
    return (ParquetShard if saved["kind"] == "parquet" else Shard).from_saved(saved)

"""A column that passes through untouched."""

import pickle
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import numpy as np

from .._arrays.ragged import Ragged, one_per_row
from .._utils.errors import DataError, describe, excerpt
from .._utils.optional import is_torch_imported, torch
from .._utils.registry import register
from .._utils.row_errors import Where
from .base import BaseField


@register("RawField")
class RawField(BaseField):
    """Passes values through unchanged, as a list. Only JSON values can be cached.

    >>> RawField().process(["id-7", None])
    ['id-7', None]
    """

    _is_scalar = True

    def __init__(self) -> None:
        super().__init__()

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        return one_per_row(np.fromiter(values, object, len(values)))

    def from_ragged(self, ragged: Ragged) -> list[Any]:
        in_worker = is_torch_imported() and torch.utils.data.get_worker_info() is not None
        return (_WorkerValues if in_worker else list)(ragged.values)

    def row_from_json(self, value: Any) -> Any:
        return value


class _WorkerValues(list[Any]):
    """Raw values inside a DataLoader's worker. They arrive in the main process as a plain list.

    A worker drops a batch that it cannot pickle, and the main process then waits for ever. So these
    send an error in place of such a batch.
    """

    where: Where | None = None

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)


def name_raw_rows(batch: Any, where: Where) -> Any:
    """Return `batch`, having told its raw values which rows they are from, for errors."""
    for output in batch.values() if isinstance(batch, dict) else [batch]:
        if type(output) is _WorkerValues:
            output.where = where
    return batch


def _send_values(values: _WorkerValues) -> tuple[Any, ...]:
    try:
        return pickle.loads, (bytes(ForkingPickler.dumps(list(values))),)
    except Exception as error:
        message = f"A RawField's values cannot be pickled ({describe(error)})"
    for index, value in enumerate(values):
        try:
            ForkingPickler.dumps(value)
        except Exception as error:
            place = values.where(index) if values.where else f"item {index} of the batch"
            message = (
                f"{place}: the raw value {excerpt(value)} cannot be pickled ({describe(error)})"
            )
            break
    return _raise, (f"{message}, so no worker can send it. Convert it, or use num_workers=0.",)


def _raise(message: str) -> NoReturn:
    raise DataError(message)


ForkingPickler.register(_WorkerValues, _send_values)

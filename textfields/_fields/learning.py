"""The protocol of fields that learn from data, and the pass over the data that feeds them."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, Protocol, TypeGuard

from .._data.chunks import fold_chunks
from .._data.rows import Rows
from .._utils.errors import DataError
from .._utils.row_errors import with_row_context
from .options import defaults_of
from .state import SavedField, finish_checks


class Learns(Protocol):
    """What a field adds to learn in `build_vocab`. It need not inherit from this."""

    def tally(self, values: Sequence[Any]) -> Any:
        """Count what `learn` needs, in an object such as a `Counter`, whose `update` merges two.

        To save that merging, it may also take `into`: None, or an earlier tally to add to and return.

        Args:
            values: One chunk of the raw values.
        """

    def learn(self, tally: Any) -> None:
        """Set the attributes that `learned` names. Further arguments are options of `build_vocab`.

        Args:
            tally: The merged tallies of all values.
        """


def learns(kind: type) -> TypeGuard[type[Learns]]:
    """Whether a kind of field learns from data."""
    return hasattr(kind, "learn")


def add_to_tally(field: Any, total: Any, values: Sequence[Any]) -> Any:
    """`total`, which is None at first, with `values` in it too."""
    finish_checks(field)
    if "into" in defaults_of(type(field).tally):
        return field.tally(values, into=total)
    return merge_tallies(total, field.tally(values))


def merge_tallies(total: Any, tally: Any) -> Any:
    """`total`, which is None at first, with `tally` in it too."""
    if total is not None:
        total.update(tally)
    return tally if total is None else total


def tally_all(
    field: SavedField,
    sources: Sequence[Iterable[Any]],
    executor: Executor | None,
    caller: str = "build_vocab",
) -> Any:
    """The tally of all the values in `sources`."""
    job = functools.partial(_tally_chunk, field if executor is None else field._make_snapshot())
    tallies = fold_chunks(job, sources, caller, executor, benefits_from_threads([field]))
    if (total := functools.reduce(merge_tallies, tallies, None)) is None:
        raise no_rows_error(caller)
    return total


def no_rows_error(caller: str = "build_vocab") -> DataError:
    """The error for a pass over no rows."""
    return DataError(hint=f"{caller} got no rows. Is the file empty, or the generator used up?")


def benefits_from_threads(fields: Iterable[SavedField]) -> bool:
    """Whether these fields' work is mostly the kernel's, and none of it a user's code."""
    fields = list(fields)
    pipelines = [field._text_pipeline for field in fields if field._text_pipeline]
    is_ours = all(entry.built_in for field in fields for entry in field._registry_entries())
    return is_ours and bool(pipelines) and all(pipeline.releases_gil for pipeline in pipelines)


def _tally_chunk(field: SavedField, total: Any, chunk: Rows) -> Any:
    return with_row_context(functools.partial(add_to_tally, field, total), chunk[:], chunk._where)

"""The `collate_fn` for any field or schema."""

import functools
from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._utils.errors import UsageError, excerpt
from .._utils.pickling import pickle_as_public
from .changes import Watch


@pickle_as_public
class Collator:
    """A `collate_fn` that calls `process`. Make one with `field.collator()` or `schema.collator()`.

    It holds a snapshot, which later changes to the field do not reach; it raises if they move or
    add ids. The snapshot has no vectors and no counts, so it is cheap to send to workers.

        DataLoader(texts, batch_size=64, collate_fn=field.collator(), num_workers=4)

    Args:
        source: A field or a schema.
        return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        **options: For a schema, the other arguments of `Schema.collator`.
    """

    def __init__(self, source: Any, *, return_tensors: str = "pt", **options: Any) -> None:
        if not hasattr(source, "_make_snapshot"):
            raise UsageError(f"A Collator takes a field or a schema; got {excerpt(source)}.")
        self._source = source._make_snapshot()
        options = source._settle_collator(**options) if options else {}
        self._options = {"return_tensors": return_tensors, **options}
        flat = [options[name] for name in ("inputs", "labels") if options.get(name) is not None]
        self._watch = Watch(source, self._source, flat or options.get("only"))
        self([])  # so that a wrong option raises here, and not in a worker

    def __call__(self, rows: Iterable[Any]) -> Any:
        self._watch.check("collator")
        return self._process(rows)

    @functools.cached_property
    def _process(self) -> Any:
        return self._source._make_collate_fn(**self._options)

    @property
    def _settings(self) -> tuple[Any, dict[str, Any], Watch]:
        """The snapshot, the options, and the watch on the snapshot's source, for a Loader."""
        return self._source, self._options, self._watch

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self._source, "options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._source, self._options = state["source"], state["options"]
        self._watch = Watch({}, {})  # a copy has no source to differ from

    def __repr__(self) -> str:
        return f"Collator({self._source!r})"

    def _reduce_for_worker(self) -> Any:
        self._watch.check("collator")  # the worker's copy cannot
        return self.__reduce_ex__(2)


ForkingPickler.register(Collator, Collator._reduce_for_worker)  # noqa: SLF001

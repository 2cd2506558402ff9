"""A Loader's batches with `shares=` or `balance=`: which rows belong to which source."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays.ragged import Array
from .._data.joined import JoinedRows
from .._data.rows import as_rows, is_indexable, keyed_epoch
from .._fields.base import BaseField
from .._fields.label import LabelField
from .._schema.cached import SOURCE_ROWS, CachedRows
from .._schema.encoder import Encoder
from .._schema.joined_cache import JoinedCache
from .._schema.schema import Schema
from .._serialization.state import digest, to_json
from .._utils.errors import UsageError, excerpt, warn
from .._utils.progress import progress
from .map_style import MapStyleBatches, cache_windows, digest_rows
from .mixing import MixedSchedule, Mixture
from .plans import Batching, Sizes

_LABELS_PER_FETCH = 4096


def are_datasets(data: object) -> bool:
    """Whether `data` is a list of map-style datasets, and not of rows."""
    return isinstance(data, list | tuple) and all(
        is_indexable(item) and not isinstance(item, str | bytes | Mapping | tuple) for item in data
    )


class MixedBatches(MapStyleBatches):
    """Batches whose rows are drawn from a `Mixture`. `arguments` are those of the base class."""

    _schedule: MixedSchedule

    def __init__(self, steps: int | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._steps = steps
        if not self._batching.shuffle:
            raise UsageError(
                "shares and balance draw rows at random, so they need shuffle=True. For "
                "validation, leave them out."
            )

    def save_progress(self, epoch: int, world_size: int) -> dict[str, Any]:
        """What a state holds besides its settings and position: with steps, the rows drawn so far."""
        return {"progress": self._schedule.save_progress(epoch, world_size)} if self._steps else {}

    def load_progress(self, state: Mapping[str, Any], epoch: int, position: int) -> None:
        """Continue from a state that has what `save_progress` gave."""
        if self._steps:
            self._schedule.load_progress(state.get("progress"), epoch, position)

    def _make_schedule(self, sizes: Sizes) -> MixedSchedule:
        return MixedSchedule(self._batching, sizes, self._make_mixture(), self._steps)

    def _make_mixture(self) -> Mixture:
        raise NotImplementedError


class ShareBatches(MixedBatches):
    """Draws from each of several datasets."""

    def __init__(
        self,
        shares: list[float],
        steps: int | None,
        data: Any,
        encoder: Encoder,
        batching: Batching,
        *arguments: Any,
    ) -> None:
        if not are_datasets(data) or len(data) != len(shares):
            raise UsageError(
                f"shares has {len(shares)} fractions, so the data must be a list of {len(shares)} "
                f"map-style datasets, such as readers or caches; got {excerpt(data)}."
            )
        datasets = [cache_windows(item, encoder, batching.seed) for item in data]
        kinds = {isinstance(d, CachedRows) and (type(d), d._contents.has_windows) for d in datasets}
        if len(kinds) > 1:
            raise UsageError("The datasets of a mixture must be all raw, all cached or all packed.")
        rows = [as_rows(item, "Loader") for item in datasets]
        self._shares, self._datasets, self._sizes = shares, datasets, list(map(len, rows))
        for number, (share, size) in enumerate(zip(shares, self._sizes, strict=True)):
            if share and not size:
                raise UsageError(f"Dataset {number} is empty, so it cannot have a share.")
        joined = JoinedCache(datasets) if kinds.pop() else JoinedRows(rows)
        super().__init__(steps, joined, encoder, batching, *arguments)

    def _make_mixture(self) -> Mixture:
        settings = {"shares": self._shares, "dataset_rows": self._sizes}
        return Mixture(
            np.array(self._sizes, np.int64),
            np.divide(self._shares, math.fsum(self._shares)),
            settings,
        )

    def _digest_data(self) -> str:
        return digest(to_json([digest_rows(item, self._encoder) for item in self._datasets]))


class BalancedBatches(MixedBatches):
    """Draws from each class of a label equally often."""

    def __init__(
        self, source: BaseField | Schema, name: str, steps: int | None, data: Any, *arguments: Any
    ) -> None:
        if not isinstance(source, Schema) or not isinstance(name, str):
            raise UsageError(
                f"balance takes the name of a schema's LabelField; got {excerpt(name)}."
            )
        if not isinstance(source[name], LabelField):
            raise UsageError(
                f"balance takes a LabelField, and {excerpt(name)} is a {type(source[name]).__name__}."
            )
        super().__init__(steps, data, *arguments)
        self._name, self._label_encoder = name, source._encoder([name])
        self._given_rows = self._rows if data is self._data else as_rows(data, "Loader")

    def _make_mixture(self) -> Mixture:
        labels = self._read_labels()
        members = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        if not len(members):
            raise UsageError(f"No row has a class of {excerpt(self._name)}, so none can be drawn.")
        if ignored := len(labels) - len(members):
            warn(f"{ignored:,} row(s) have no class of {excerpt(self._name)}, and are never drawn.")
        sizes = np.unique(labels[members], return_counts=True)[1]
        settings = {"balance": self._name, "classes": digest(labels)[:16]}
        return Mixture(sizes, np.full(len(sizes), 1 / len(sizes)), settings, members)

    def _read_labels(self) -> Array:
        """The class id of each row, or of each window."""
        rows, everything = self._given_rows, range(len(self._given_rows))
        labels = np.empty(len(rows), np.int32)
        with (
            progress("reading labels", len(rows)) as advance,
            keyed_epoch((self._batching.seed, 0)),
        ):
            for start in everything[::_LABELS_PER_FETCH]:
                indices = everything[start : start + _LABELS_PER_FETCH]
                encoded = self._label_encoder.encode_at(rows, indices)
                labels[start : indices.stop] = encoded.outputs[self._name].values
                advance(len(indices))
        if rows is not self._rows and isinstance(windows := self._rows, CachedRows):
            return labels[windows._contents.gather(SOURCE_ROWS, range(len(windows))).values]
        return labels

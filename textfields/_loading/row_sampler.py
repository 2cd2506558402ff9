"""Which rows a Loader draws from map-style data: each once, by `shares`, or by `balance`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array
from .._data.joined import JoinedRows
from .._fields.base import BaseField
from .._fields.label import LabelField
from .._schema.encoded_rows import EncodedRows
from .._schema.encoder import Encoder
from .._schema.old_layouts import join_sides
from .._schema.schema import Schema
from .._schema.user_data import are_datasets, as_encoded
from .._schema.views import Concatenate
from .._serialization.state import digest, to_json
from .._utils.errors import UsageError, excerpt
from .._utils.progress import progress
from .kept_rows import KeptRows
from .mixing import Mixture

_LABELS_PER_FETCH = 4096
_DIGEST_SAMPLE_ROWS = 64


class RowSampler(NamedTuple):
    """The rows to draw from. What takes reading them is a function, so that it is done only if needed."""

    rows: EncodedRows

    digest: Callable[[], str | None]
    """Gives what a Loader's state records of the data."""

    mixture: Callable[[], Mixture] | None = None
    """Gives the shares to draw. Without it, each row is drawn once in an epoch."""

    keep: Callable[[], None] = lambda: None
    """Stores the rows, if that spares encoding them in each epoch."""


def sample_once(data: Any, encoder: Encoder) -> RowSampler:
    """Draw each row once in an epoch."""
    rows = KeptRows(data, encoder)
    return RowSampler(rows, functools.partial(_digest_rows, rows, encoder), keep=rows.keep)


def sample_shares(data: Any, encoder: Encoder, shares: list[float]) -> RowSampler:
    """Draw these shares of rows from each of several datasets."""
    if not are_datasets(data) or len(data) != len(shares):
        raise UsageError(
            f"shares has {len(shares)} fractions, so the data must be a list of {len(shares)} "
            f"map-style datasets, such as readers or caches; got {excerpt(data)}."
        )
    parts = [KeptRows(item, encoder) for item in data]
    kinds = {(p.live is not None and not p.form.has_windows, p.form.is_packed) for p in parts}
    if len(kinds) > 1:
        raise UsageError("The datasets of a mixture must be all raw, all cached or all packed.")
    sizes = list(map(len, parts))
    for number, (share, size) in enumerate(zip(shares, sizes, strict=True)):
        if share and not size:
            raise UsageError(f"Dataset {number} is empty, so it cannot have a share.")
    # Raw rows are joined before they are encoded, so that a batch is encoded in one call.
    raw = [part.live.rows for part in parts if part.live is not None and not part.form.has_windows]
    settings = {"shares": shares, "dataset_rows": sizes}
    return RowSampler(
        as_encoded(JoinedRows(raw), encoder) if raw else Concatenate(parts),
        lambda: digest(to_json([_digest_rows(part, encoder) for part in parts])),
        lambda: Mixture(np.array(sizes, np.int64), np.divide(shares, math.fsum(shares)), settings),
    )


def sample_classes(
    data: Any, encoder: Encoder, source: BaseField | Schema, name: str
) -> RowSampler:
    """Draw from each class of a label equally often."""
    if not isinstance(source, Schema) or not isinstance(name, str):
        raise UsageError(f"balance takes the name of a schema's LabelField; got {excerpt(name)}.")
    if not isinstance(source[name], LabelField):
        raise UsageError(
            f"balance takes a LabelField, and {excerpt(name)} is a {type(source[name]).__name__}."
        )
    sampler = sample_once(data, encoder)

    def make_mixture() -> Mixture:
        labels, rows = _read_labels(data, source._encoder([name]), name), sampler.rows
        if len(labels) != len(rows):  # the labels of raw rows, which have several windows
            labels = labels[rows.take(np.arange(len(rows)), ()).source_rows]
        members = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        if not len(members):
            raise UsageError(f"No row has a class of {excerpt(name)}, so none can be drawn.")
        sizes = np.unique(labels[members], return_counts=True)[1]
        settings = {"balance": name, "classes": digest(labels)[:16]}
        return Mixture(sizes, np.full(len(sizes), 1 / len(sizes)), settings, members)

    return sampler._replace(mixture=make_mixture)


def _read_labels(data: Any, encoder: Encoder, name: str) -> Array:
    (rows := as_encoded(data, encoder)).check(encoder)
    everything, labels = range(len(rows)), np.empty(len(rows), np.int32)
    with progress("reading labels", len(rows)) as advance:
        for start in everything[::_LABELS_PER_FETCH]:
            indices = everything[start : start + _LABELS_PER_FETCH]
            labels[start : indices.stop] = rows.take(indices, [name]).outputs[name].values
            advance(len(indices))
    return labels


def _digest_rows(rows: EncodedRows, encoder: Encoder) -> str | None:
    """A digest of the files, or of a sample of the rows. Some datasets have neither."""
    if (identity := rows.identity()) is not None or not rows.is_sampled:
        return identity
    sample = rows.take(range(0, len(rows), len(rows) // _DIGEST_SAMPLE_ROWS + 1), encoder.outputs)
    arrays = [join_sides(r) for r in sample.outputs.values() if not r.values.dtype.hasobject]
    arrays += [sample.source_rows] if rows.form.has_windows else []
    return digest(b"".join(array.tobytes() for array in arrays))

"""`report`: the one pass over the rows, and its result."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from .._data.chunks import over_chunks
from .._data.columns import fetch_columns
from .._data.rows import Rows, no_such_column
from .._fields.base import BaseField
from .._fields.observation import Observation
from .._schema.encoder import Encoder
from .._schema.output import Columns, Output
from .._schema.schema import Schema, make_encoder
from .._schema.user_data import find_encoded
from .._utils.atomic import StrPath, atomic_write
from .._utils.checks import check_int
from .._utils.errors import DataError, MissingPackageError, UsageError, excerpt
from . import figures, page, text
from .examples import list_tokens
from .meters import Meter


class Report:
    """What `report` found. It prints as text, and shows as a page in a notebook.

    Args:
        data: The figures, as `to_dict` gives them.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as JSON values.

        It has `rows`, `fingerprint` and `outputs`, in which a single field has the name `""`. Each
        output has `field`, `rows`, `missing`, and those of these topics that apply to it:

        - `unknown`: the rate, the rows `affected` and the 50 `commonest`, whatever `on_unknown` and
          `hash_buckets` are. For subwords, these are the words that hold an unknown piece.
        - `coverage`: the share of tokens covered at each vocabulary size, by the vocabulary's
          `first` entries and by the `best` vocabulary for these rows.
        - `lengths`: percentiles and a histogram, before truncation and with special tokens; the
          rows that are `cut`, and the tokens `lost`. A `CharField`'s are those of words.
        - `padding`: the share of padding `in_order`, `shuffled` and `bucketed`, in a `Loader`'s
          first epoch with seed 0.
        - `vectors`: the share of the `vocabulary` that has one, that of the `text` if `unk_init`
          was "zeros", and the commonest words `lacking` one.
        - `classes`: each one's count, its share now and when built, and `unseen` labels.
        - `numbers`: the minimum, mean and maximum.
        - `unlearned`: the `count` and `rate` of chats or completions with no token in the loss.
        - `examples`: the first rows' `tokens`.
        """
        return copy.deepcopy(self._data)

    def save(self, path: StrPath) -> None:
        """Write a self-contained HTML page with plots. This needs matplotlib.

        Args:
            path: The file to write.
        """
        content = page.document(self._data).encode()
        with atomic_write(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return text.render(self._data)

    def _repr_html_(self) -> str:
        try:
            return page.fragment(self._data, with_plots=True)
        except MissingPackageError:
            return page.fragment(self._data, with_plots=False)


def report(
    schema: Schema | BaseField, rows: Iterable[Any], *, batch_size: int = 32, examples: int = 0
) -> Report:
    """Measure unknown words, lengths, padding, class balance and vectors, in one pass over `rows`.

    Missing values and unseen labels are counted rather than refused, so production rows work too.

    Memory grows with the number of rows and of distinct unknown words.

    Args:
        schema: A schema, or a single field, whose vocabulary is built.
        rows: Raw rows for a schema, or raw values for a field, as `process` takes them.
        batch_size: The size of the batches in which padding is measured.
        examples: Show this many of the first rows token by token, up to 1,000, with the unknown,
            truncated and learned tokens marked. The report then holds those rows' text.

    >>> from textfields import Field
    >>> field = Field()
    >>> field.build_vocab(["to be or not"])
    >>> report(field, ["to bee"]).to_dict()["outputs"][""]["unknown"]["commonest"]
    [['bee', 1]]
    """
    if not isinstance(schema, Schema | BaseField):
        raise UsageError(f"report takes a Schema or a field, then rows; got {excerpt(schema)}.")
    if find_encoded(rows) is not None:
        raise UsageError("A cache has lost its unknown words. Give report the rows it came from.")
    batch_size = check_int("batch_size", batch_size, 1, 2**31)
    examples = check_int("examples", examples, 0, 1000)
    encoder = make_encoder(schema)
    encoder.encode([], str)  # refuses a field that is not built
    meters = {name: Meter(output) for name, output in encoder.outputs.items()}
    count, first = 0, None
    for chunk in over_chunks(lambda chunk: chunk, [rows], "report"):
        first = first if count or not len(chunk) else chunk[0]
        count += len(chunk)
        _measure(chunk, encoder, meters, examples)
    if not count:
        raise DataError(
            hint="report got no rows. Is the file empty, or the generator used up?",
        )
    if isinstance(schema, Schema) and not any(
        meter.rows - meter.filled for meter in meters.values()
    ):
        absent = [key for key in encoder.order if isinstance(first, Mapping) and key not in first]
        if absent and first is not None:
            raise DataError(f"There is nothing to report: {no_such_column(absent[0], list(first))}")

    # A Loader buckets on all its sequences at once, which costs each of them some padding.
    together = [
        m.batched for m in meters.values() if m.is_padded and len(m.batched) == m.rows == count
    ]
    outputs = {}
    for name, meter in meters.items():
        found = {"field": repr(meter.field), "rows": meter.rows, "missing": count - meter.rows}
        found |= {"filled": meter.filled} if meter.fills_missing else {}
        if meter.rows:
            found |= meter.findings()
        if meter.rows and meter.is_padded:
            keys = together if len(meter.batched) == meter.rows == count else [meter.batched]
            found["padding"] = figures.padding(
                meter.batched, keys, meter.field._padding_layout, batch_size
            )
        outputs[name] = found
    return Report({"rows": count, "fingerprint": schema.fingerprint, "outputs": outputs})


def _measure(chunk: Rows, encoder: Encoder, meters: Mapping[str, Meter], examples: int) -> None:
    everything = range(len(chunk))
    columns: Columns = (
        fetch_columns(
            chunk, everything, encoder.wanted, encoder.order, encoder.optional, missing_ok=True
        )
        if encoder.wanted
        else {"": chunk[:]}
    )
    for name, output in encoder.outputs.items():
        meter, keys, leader = meters[name], output.keys or ("",), output.leader
        if leader and meters[leader.name].fills_missing:
            keys = tuple(key for key in keys if key not in leader.keys)
        elif leader:
            keys += leader.keys
        places = [at for at in everything if not any(meter.lacks(columns[key][at]) for key in keys)]
        if meter.fills_missing:
            meter.filled += len(chunk) - len(places)
            places = list(everything)
        if places:
            meter.add(_observe(output, chunk, columns, places))
            for at in places[: max(examples - meter.rows, 0)]:
                (value,) = output.values(
                    {key: cells[at : at + 1] for key, cells in columns.items()}
                )
                shown = list_tokens(output.field, value)
                meter.examples += [{"place": chunk._where(at), "tokens": row} for row in shown]
            meter.rows += len(places)


def _observe(output: Output, chunk: Rows, columns: Columns, places: list[int]) -> Observation:
    def where(at: int) -> str:
        return chunk._where(places[at])

    some = {key: [cells[at] for at in places] for key, cells in columns.items()}
    result = output.leader.lead(some, where, output.wants(some)) if output.leader else None
    return output.run(output.observe, some, where, result)

"""`textfields encode`."""

import argparse
from collections.abc import Iterator

from .._data.chunks import chunks
from .._data.rows import Rows
from .._schema.schema import Schema, make_encoder
from .._schema.stored import SOURCE_ROWS
from .._schema.user_data import LiveRows
from .._utils.errors import DataError, UsageError, excerpt
from . import output, saved, sources, streams
from .flags import text_flag

EXAMPLES = """\
  echo "A fine film" | textfields encode field.safetensors
  textfields encode field.safetensors reviews.csv --column text > ids.jsonl
  textfields encode model.safetensors rows.jsonl --only text
"""
FLAGS = (
    *saved.FLAGS,
    text_flag("--only", "give only this output of a schema; repeatable", "NAME", action="append"),
    *sources.list_flags(),
)


def run(args: argparse.Namespace) -> None:
    loaded = saved.load(args)
    is_schema = isinstance(loaded, Schema)
    if args.only and not is_schema:
        raise UsageError("--only chooses among a schema's outputs, and this is one field.")
    encoder = make_encoder(loaded, args.only)
    first_row = 0
    for batch in output.show_progress("encode", _read_batches(args, is_schema)):
        encoded = LiveRows(batch, encoder).take(range(len(batch)), encoder.outputs)
        columns = {
            name or "ids": out.field.rows_to_json(encoded.outputs[name])
            for name, out in encoder.outputs.items()
        }
        if encoder.has_windows:  # each window is a line, which says what row it came from
            columns[SOURCE_ROWS] = (encoded.source_rows + first_row).tolist()
        named = (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )
        output.write(
            map(output.as_json, named if is_schema or len(columns) > 1 else columns["ids"])
        )
        first_row += len(batch)


def _read_batches(args: argparse.Namespace, is_schema: bool) -> Iterator[Rows]:
    format = sources.format_of(args, is_schema)
    if format not in ("lines", "jsonl"):
        with sources.read(args, is_schema) as rows:
            yield from chunks(rows, "encode")
        return
    for path in args.files or ["-"]:
        if format == "lines":
            yield from streams.text_lines(path, args.encoding)
            continue
        for batch in streams.json_lines(path, args.encoding):
            if not is_schema:
                yield sources.values_of(batch, args.column)
                if not args.column and isinstance(batch[0], dict):
                    args.column = list(batch[0])  # so that no later batch chooses another
                continue
            for index, row in enumerate(batch.data):
                if not isinstance(row, dict):
                    raise DataError(
                        f"{batch._where(index)}: a schema reads JSON objects; got {excerpt(row)}. "
                        "For one of its fields, pass --field."
                    )
            yield batch

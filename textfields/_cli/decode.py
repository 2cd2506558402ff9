"""`textfields decode`."""

import argparse
import functools
import sys
from collections.abc import Sequence
from typing import Any

from .._fields.base import BaseField
from .._schema.schema import Schema
from .._schema.stored import SOURCE_ROWS
from .._utils.errors import DataError, excerpt, printable
from .._utils.row_errors import with_row_context
from . import output, saved, streams
from .flags import Flag

EXAMPLES = """\
  echo "[4, 2, 7]" | textfields decode field.safetensors
  echo 1 | textfields decode model.safetensors --field label
  textfields decode schema.safetensors ids.jsonl
"""
FLAGS = (
    *saved.FLAGS,
    Flag("files", "ids; standard input by default", nargs="*", metavar="FILE"),
    Flag("--encoding", "by default UTF-8, or what a byte-order mark says"),
)


def run(args: argparse.Namespace) -> None:
    decode = functools.partial(_decode, saved.load(args))
    paths = args.files or ["-"]
    batches = (
        batch
        for path in paths
        for batch in streams.json_lines(path, args.encoding, has_format_flag=False)
    )
    plain = printable if sys.stdout is not None and sys.stdout.isatty() else _escape_line_ends
    for batch in output.show_progress("decode", batches):
        output.write(
            plain(row) if isinstance(row, str) and not args.json else output.as_json(row)
            for row in with_row_context(decode, batch[:], batch._where)
        )


def _decode(loaded: Schema | BaseField, rows: Sequence[Any]) -> list[Any]:
    if not isinstance(loaded, Schema):
        is_window = (isinstance(row, dict) and SOURCE_ROWS in row for row in rows)
        values = (
            row.get("ids") if flag else row for row, flag in zip(rows, is_window, strict=True)
        )
        return list(map(loaded.row_from_json, values))
    for row in rows:
        if not isinstance(row, dict):
            raise DataError(
                f"a schema decodes JSON objects; got {excerpt(row)}. For one of its fields, "
                "pass --field."
            )
    return [
        {
            name: row[name] if name == SOURCE_ROWS else loaded[name].row_from_json(row[name])
            for name in row
        }
        for row in rows
    ]


def _escape_line_ends(text: str) -> str:
    return text.replace("\n", r"\n").replace("\r", r"\r")

"""`textfields report`."""

import argparse

from .._report import page, report
from .._schema.schema import Schema
from . import output, saved, sources
from .flags import Flag

EXAMPLES = """\
  textfields report schema.safetensors valid.csv --examples 3
  textfields report model.safetensors production.jsonl.gz -o report.html
  textfields report field.safetensors corpus.txt --json
"""
FLAGS = (
    *saved.FLAGS,
    Flag("-o --output", "also write an HTML page with plots", metavar="PAGE"),
    output.FORCE,
    Flag("--batch-size", "to measure padding at; default 32", type=int, default=32, metavar="N"),
    Flag("--examples", "show N rows token by token", type=int, default=0, metavar="N"),
    *sources.list_flags(),
)


def run(args: argparse.Namespace) -> None:
    if args.output is not None:
        output.check_target(args.output, [args.saved, *sources.paths(args)], _is_report, args.force)
        page.require_matplotlib()
    loaded = saved.load(args)
    with sources.read(args, isinstance(loaded, Schema)) as rows:
        found = report(loaded, rows, batch_size=args.batch_size, examples=args.examples)
    if args.output is not None:
        found.save(args.output)
    output.show(args, found.to_dict(), str(found).split("\n"))


def _is_report(path: str) -> bool:
    with open(path, "rb") as file:
        head = file.read(1024)
    return head.startswith(b"<!doctype html>") and b"<title>Data report</title>" in head

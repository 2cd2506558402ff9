"""`textfields report`."""

import argparse

from .._report import page, report
from .._schema.schema import Schema
from . import output, saved, sources

SUMMARY = "measure unknown words, lengths, padding and class balance on some data"
EXAMPLES = """\
  textfields report schema.safetensors valid.csv
  textfields report model.safetensors production.jsonl.gz -o report.html
  textfields report field.safetensors corpus.txt --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved.add_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="PAGE", help="also write an HTML page with plots")
    add("--batch-size", type=int, default=32, metavar="N", help="to measure padding at; default 32")
    sources.add_arguments(parser, "the column that a lone field reads")


def run(args: argparse.Namespace) -> None:
    if args.output is not None:
        output.check_target(args.output, [args.saved, *sources.paths(args)])
        page.require_matplotlib()
    loaded = saved.load(args)
    with sources.read(args, isinstance(loaded, Schema)) as rows:
        found = report(loaded, rows, batch_size=args.batch_size)
    if args.output is not None:
        found.save(args.output)
    output.show(args, found.to_dict(), str(found).split("\n"))

"""`textfields build`."""

import argparse
from typing import Any

from .._schema.schema import Schema
from .._serialization.serializable import with_file_context
from .._utils.errors import UsageError
from .._utils.optional import require_torch
from . import config, inspect, output, saved, sources
from .sources import decode_argument

SUMMARY = "learn a field or a schema from data, and save it"
EXAMPLES = """\
  textfields build corpus.txt --tokenize words --lower --min-freq 2 -o field.safetensors
  textfields build reviews.csv --column text --label stars -o schema.safetensors
  textfields build train.de train.en --subwords 8000 --eos-token "</s>" -o pieces.safetensors
  textfields build train.conllu --config tagger.toml -o tagger.safetensors
"""

_FIELD = ("tokenize", "lower", "normalize", "bos_token", "eos_token", "max_length")
_BUILD = ("min_freq", "max_size", "specials", "vectors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser, "the column of text; several make a schema that shares a field")
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="SAVED", help="a .safetensors or a .pt file")
    add("--config", metavar="FILE", help="JSON or TOML that describes any field or schema")
    saved.add_import_flag(parser)

    add = parser.add_argument_group("without a config").add_argument
    add(
        "--label",
        type=decode_argument,
        action="append",
        metavar="NAME",
        help="a column of class labels",
    )
    add("--tokenize", metavar="STEP", help="whitespace (default), words, chars, ..., or none")
    add("--lower", action="store_true", default=None, help="lowercase the text")
    add("--normalize", action="append", metavar="STEP", help="such as nfkc; repeatable")
    add(
        "--bos-token",
        type=decode_argument,
        metavar="TOKEN",
        help="a special token to start each text",
    )
    add(
        "--eos-token",
        type=decode_argument,
        metavar="TOKEN",
        help="a special token to end each text",
    )
    add("--max-length", type=int, metavar="N", help="truncate to N ids, with special tokens")
    add("--min-freq", type=int, metavar="N", help="keep words that occur at least N times")
    add("--max-size", type=int, metavar="N", help="keep the N most frequent words")
    add(
        "--special",
        dest="specials",
        type=decode_argument,
        action="append",
        metavar="TOKEN",
        help="reserve an id for a token; repeatable",
    )
    add("--vectors", metavar="FILE", help="word vectors to align, and save with the field")
    add("--subwords", type=int, metavar="N", help="train N sentencepiece subwords instead of words")


def run(args: argparse.Namespace) -> None:
    output.check_target(args.output, [*sources.paths(args), args.config, args.vectors])
    if not args.output.lower().endswith(".safetensors"):
        require_torch("Writing a torch file", "use the suffix .safetensors")
    if args.config is None:
        target, options = config.parse(_flags_to_config(args))
        if isinstance(target, Schema):
            args.column = []
    else:
        if given := _pick_given(args, (*_FIELD, *_BUILD, "label", "subwords")):
            raise UsageError(
                f"{_format_flag(given)} cannot go with --config. Put it in the config."
            )
        content = config.read(args.config)
        with with_file_context(args.config):
            target, options = config.parse(content)

    fields = target.values() if isinstance(target, Schema) else [target]
    if any(field._needs_data() for field in fields):
        with sources.read(args, isinstance(target, Schema)) as rows:
            target.build_vocab(rows, **options)
    elif args.files or any(options.values()):
        raise UsageError("These fields have nothing to learn. Leave out the data and 'build'.")
    target.save(args.output)
    found = inspect.describe_file(args.output)
    output.show(args, found, inspect.lines(found))


def _flags_to_config(args: argparse.Namespace) -> dict[str, Any]:
    """The config that is equivalent to the flags."""
    field, build = _pick_given(args, _FIELD), _pick_given(args, _BUILD)
    if args.tokenize == "none":
        field["tokenize"] = None
    if args.subwords is not None:
        if given := _pick_given(args, ("tokenize", *_BUILD)):
            raise UsageError(f"{_format_flag(given)} is for words, and cannot go with --subwords.")
        if field.pop("lower", False):
            field["normalize"] = [*field.get("normalize", ()), "lower"]
        field |= {"kind": "SubwordField", "vocab_size": args.subwords}
    if not args.label and len(args.column) < 2:
        return {"field": field, "build": build}
    if not args.column:
        raise UsageError("--label makes a schema, which needs the text's --column too.")
    if len({*args.column, *(labels := args.label or [])}) < len(args.column) + len(labels):
        raise UsageError("Name each column once, with --column or with --label.")
    first, *others = args.column
    fields = {first: field} | {name: {"same_as": first} for name in others}
    return {"fields": fields | {name: {"kind": "LabelField"} for name in labels}, "build": build}


def _pick_given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _format_flag(given: dict[str, Any]) -> str:
    return "--" + next(iter(given)).replace("_", "-").replace("specials", "special")

"""`textfields build`."""

import argparse
from collections.abc import Iterable
from functools import partial
from typing import Any

from .._schema.schema import Schema
from .._serialization.checkpoints import is_saved_object
from .._serialization.serializable import with_file_context
from .._utils.errors import UsageError
from .._utils.optional import require_torch
from . import config, inspect, output, saved, sources
from .flags import NO_CONFIG, Flag, get_given, text_flag

EXAMPLES = """\
  textfields build corpus.txt --tokenize words --lower --min-freq 2 -o field.safetensors
  textfields build reviews.csv --column text --label stars -o schema.safetensors
  textfields build train.de train.en --subwords 8000 --eos-token "</s>" -o pieces.safetensors
  textfields build train.conllu --config tagger.toml -o tagger.safetensors
"""

_flag, _text = partial(Flag, group=NO_CONFIG), partial(text_flag, group=NO_CONFIG)
_LABEL = _text("--label", "a column of class labels", "NAME", action="append")
_TOKENIZE = _flag("--tokenize", "whitespace (default), words, chars, ..., or none", metavar="STEP")
_FIELD = (
    _TOKENIZE,
    _flag("--lower", "lowercase the text", action="store_true", default=None),
    _flag("--normalize", "such as nfkc; repeatable", action="append", metavar="STEP"),
    _text("--bos-token", "a special token to start each text", "TOKEN"),
    _text("--eos-token", "a special token to end each text", "TOKEN"),
    _flag("--max-length", "truncate to N ids, with special tokens", type=int, metavar="N"),
    _flag(
        "--subwords",
        "train N sentencepiece subwords instead of words",
        dest="vocab_size",
        type=int,
        metavar="N",
    ),
)
_BUILD = (
    _flag("--min-freq", "keep words that occur at least N times", type=int, metavar="N"),
    _flag("--max-size", "keep the N most frequent words", type=int, metavar="N"),
    _text(
        "--special",
        "reserve an id for a token; repeatable",
        "TOKEN",
        dest="specials",
        action="append",
    ),
    _flag("--vectors", "word vectors to align, and save with the field", metavar="FILE"),
)
FLAGS = (
    *sources.list_flags("the column of text; several make a schema that shares a field"),
    Flag("-o --output", "a .safetensors or a .pt file", required=True, metavar="SAVED"),
    output.FORCE,
    Flag("--config", "JSON or TOML that describes any field or schema", metavar="FILE"),
    saved.IMPORT,
    _LABEL,
    *_FIELD,
    *_BUILD,
)


def run(args: argparse.Namespace) -> None:
    inputs = [*sources.paths(args), args.config, args.vectors]
    output.check_target(args.output, inputs, is_saved_object, args.force)
    if not args.output.lower().endswith(".safetensors"):
        require_torch("Writing a torch file", "use the suffix .safetensors")
    if args.config is None:
        target, options = config.parse(_flags_to_config(args))
        if isinstance(target, Schema):
            args.column = []
    else:
        _refuse(args, (*_FIELD, *_BUILD, _LABEL), "cannot go with --config. Put it in the config.")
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
    field, build = get_given(args, _FIELD), get_given(args, _BUILD)
    if args.tokenize == "none":
        field["tokenize"] = None
    if args.vocab_size is not None:
        _refuse(args, (_TOKENIZE, *_BUILD), "is for words, and cannot go with --subwords.")
        if field.pop("lower", False):
            field["normalize"] = [*field.get("normalize", ()), "lower"]
        field["kind"] = "SubwordField"
    if not args.label and len(args.column) < 2:
        return {"field": field, "build": build}
    if not args.column:
        raise UsageError("--label makes a schema, which needs the text's --column too.")
    if len({*args.column, *(labels := args.label or [])}) < len(args.column) + len(labels):
        raise UsageError("Name each column once, with --column or with --label.")
    first, *others = args.column
    fields = {first: field} | {name: {"same_as": first} for name in others}
    return {"fields": fields | {name: {"kind": "LabelField"} for name in labels}, "build": build}


def _refuse(args: argparse.Namespace, flags: Iterable[Flag], reason: str) -> None:
    for flag in flags:
        if getattr(args, flag.dest) is not None:
            raise UsageError(f"{flag} {reason}")

"""`textfields convert`."""

import argparse
import os
import re
from collections.abc import Iterable

from .._serialization.checkpoints import is_saved_object
from .._utils.errors import UsageError, listing
from ..legacy import convert
from ..legacy._convert.entry import FORMATS
from . import output, saved
from .flags import Flag

EXAMPLES = """\
  textfields convert fields.pt -o converted/
  textfields convert fields.pt --key src -o src.safetensors
  textfields convert dict.de.txt --format fairseq -o vocab.safetensors
"""

_FILE_SUFFIXES = (".safetensors", ".pt", ".pth")
FLAGS = (
    Flag("old", "a file of torchtext, fairseq or OpenNMT; an AllenNLP folder", metavar="OLD"),
    Flag("-o --output", "a .safetensors or .pt, or a folder", required=True, metavar="PATH"),
    output.FORCE,
    Flag("--format", "needed where the content does not tell", choices=FORMATS),
    Flag("--encoding", "of a vocabulary in text", default="utf-8"),
    Flag("--tokenize", "for fields whose tokenizer was your own code", metavar="STEP"),
    saved.KEY,
    saved.IMPORT,
)


def run(args: argparse.Namespace) -> None:
    found = convert(args.old, tokenize=args.tokenize, format=args.format, encoding=args.encoding)
    found = saved.under_key(found, args.key, args.old)
    if not args.output.lower().endswith(_FILE_SUFFIXES):
        paths = {
            place: os.path.join(args.output, name)
            for place, name in _make_file_names(found).items()
        }
    elif len(found) == 1:
        paths = dict.fromkeys(found, args.output)
    else:
        raise UsageError(
            f"{args.old} holds {listing(found)}. Give -o a folder, or choose one with --key."
        )
    for path in paths.values():
        output.check_target(path, [args.old], is_saved_object, args.force)
    for place, path in paths.items():
        found[place].save(path)
    written = {at: {"kind": type(found[at]).__name__, "path": path} for at, path in paths.items()}
    output.show(args, written, (f"{path}: {found[at]!r}" for at, path in paths.items()))


def _make_file_names(places: Iterable[str]) -> dict[str, str]:
    """A file name for each key. Keys come from an untrusted file, so none may become a path."""
    names, taken = {}, set()
    for place in places:
        stem = re.sub(r"[^A-Za-z0-9.-]+", "_", place).strip("._-")[:100] or "converted"
        name, count = stem, 1
        while name.lower() in taken:
            name = f"{stem}-{(count := count + 1)}"
        taken.add(name.lower())
        names[place] = f"{name}.safetensors"
    return names

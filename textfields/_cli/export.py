"""`textfields export`."""

import argparse

from .._export import write_export
from .._schema.exporting import export_schema
from .._schema.schema import make_encoder
from . import output, saved
from .flags import Flag

EXAMPLES = """\
  textfields export field.safetensors web/
  textfields export model.safetensors web/ --field source
"""

FLAGS = (
    *saved.FLAGS,
    Flag("folder", "where to write tokenizer.json and its config", metavar="FOLDER"),
    Flag("--force", "replace tokenizer files that textfields did not write", action="store_true"),
)


def run(args: argparse.Namespace) -> None:
    encoder = make_encoder(saved.load(args))
    paths = write_export(export_schema(encoder.fields, encoder.keys), args.folder, args.force)
    output.show(args, {"files": paths}, paths)

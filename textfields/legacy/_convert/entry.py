"""`convert`: detecting the kind of file, and choosing its reader."""

import os
import re
from pathlib import Path
from typing import Any

from ..._io.source import Source
from ..._io.stream import COMPRESSIONS, identify
from ..._io.text import refuse_lfs_pointer
from ..._steps import Pipeline, StepLike
from ..._utils.atomic import StrPath
from ..._utils.checks import check_choice
from ..._utils.errors import DataError, StateError, UsageError, add_place, excerpt, printable, warn
from . import texts
from .archive import ZIP, Archive
from .fields import Converter
from .ids import ID_DICT_RULE, convert_plain
from .limits import Budget
from .places import Notes

FORMATS = ("torchtext", "allennlp", "fairseq", "opennmt", "lines")

_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".dill", ".ckpt", ".bin", ".p")
# Protocols 0 and 1 have no magic bytes, but a container or an object starts like this.
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|\(*(\([dl]p[01]\n|[}\]]q[\0\1]|ccopy_reg\n)|\(+[VSX][^\n]*(\np[01]\n|q[\0\1])"
)


def convert(
    path: StrPath,
    *,
    tokenize: StepLike | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Convert the fields and vocabularies in another tool's file, keeping their ids.

    It reads what torchtext saved through torch.save, pickle or dill; word-to-id dicts and Keras
    tokenizers, also as JSON; and vocabularies in text. No code from the file is run. The result maps
    each object's location in the file to the converted object. A file that is a single object has
    the key "".

    Keys look like "fields.src" for nested dicts and attributes, "0" for a tuple or several pickles
    in one file, and "v.vectors" for the vectors of a vocabulary "v". AllenNLP's are its namespaces.
    Of two equal keys, the second ends in "#2".

    A dict counts as a vocabulary if it gives two or more strings an id each, and uses at least half
    of the ids up to its highest. Dicts and Keras tokenizers are sought only in a file that has
    nothing of torchtext's.

        fields = convert("fields.pt")  # {"src": Field(...), "trg": Field(...)}
        vocab = convert("dict.de.txt", format="fairseq")[""]

    Args:
        path: The file, or an AllenNLP vocabulary folder.
        tokenize: The step for fields whose tokenizer or hook was your own code. Without it, such
            fields reject raw text.
        format: `"torchtext"`, `"allennlp"`, `"fairseq"`, `"opennmt"` or `"lines"`. It is needed
            only where the content is ambiguous.
        encoding: The encoding of a vocabulary in text.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"convert takes the path of a file or a folder; got {excerpt(path)}.")
    if format is not None:
        check_choice("format", format, FORMATS)
    step = Pipeline(tokenize).tokenize
    file = Path(os.path.expanduser(os.fsdecode(path)))
    label = printable(file.name or file)
    notes = Notes()
    converted: dict[str, Any]
    step_is_used = False
    if os.path.isdir(file):
        if format not in (None, "allennlp"):
            raise UsageError(
                f"{label} is a folder,",
                hint=f"and format={format!r} takes a file.",
            )
        converted = texts.read_folder(file, encoding, notes)
    else:
        source = Source(str(file), label)
        size = source.look()[0]
        with source.opened() as raw:
            if not _is_pickle(raw.read(512), file, format, label):
                converted = _convert_text(file, size, format, encoding, notes)
            else:
                try:
                    converter = Converter(Archive(raw, size), step, notes)
                    converted, step_is_used = converter.convert_all(), converter.step_is_used
                except StateError as error:
                    raise add_place(error, label) from None
    for note in notes:
        warn(f"{label}: {note}")
    if step is not None and not step_is_used:
        warn(
            f"{label}: tokenize= was not used, since no field here lacks a tokenizer.",
            hint="To change one, use field.replace(tokenize=...); for a vocabulary, use "
            "Field(tokenize, vocab=vocab).",
        )
    return converted


def _convert_text(
    file: Path, size: int, format: str | None, encoding: str, notes: Notes
) -> dict[str, Any]:
    lines, label = texts.read_text(file, encoding), printable(file.name)
    if format is not None or (root := texts.parse_json(lines, label)) is None:
        return {"": texts.parse_file(file, lines, format, encoding, notes)}
    try:
        converted = convert_plain(root, Budget(size), notes)
    except StateError as error:
        raise add_place(error, label, DataError) from None
    if not converted:
        raise DataError(
            f"{label} is neither a pickle nor JSON with a word-to-id dict or a Keras Tokenizer. "
            + ID_DICT_RULE
        )
    return converted


def _is_pickle(head: bytes, file: Path, format: str | None, label: str) -> bool:
    refuse_lfs_pointer(head, label)
    if identify(head) in (*COMPRESSIONS, "zstd", "tar"):
        raise DataError(f"{label} is compressed, or a tar archive. Unpack it first.")
    if format is not None:
        return format == "torchtext"
    by_content = head.startswith(ZIP) or _PICKLE.match(head) is not None
    return by_content or file.suffix.lower() in _PICKLE_SUFFIXES

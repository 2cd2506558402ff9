"""Training a sentencepiece model, through pipes to a process of its own.

The trainer can be silenced only by a setting of the whole process, which cannot be read and so
cannot be put back. In a child it also meets no seed of the user's, and Ctrl-C stops it at once.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._utils.errors import DataError, TextFieldsError, UsageError
from .._utils.optional import require
from .engine import cause_of
from .sample import Sample

_THREADS = 4  # a unigram model depends on their number, so it must not follow the machine

_LOSSLESS = {
    "byte_fallback": True,
    "add_dummy_prefix": False,
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "normalization_rule_tsv": "escape.tsv",
    "denormalization_rule_tsv": "unescape.tsv",
}
# The library writes a space as U+2581, so a text's own U+2581 is escaped, with a noncharacter. These
# rules replace NFKC, and are stored in the model. So are the files' names, which must not vary.
_RULES = {
    "escape.tsv": "2581\tFDD0 FDD1\nFDD0\tFDD0 FDD0\n",
    "unescape.tsv": "FDD0 FDD1\t2581\nFDD0 FDD0\tFDD0\n",
}

_PROGRAM = """
import io, json, sys
source, model = sys.stdin.buffer, io.BytesIO()
sys.path[:], options = json.loads(source.readline())
import sentencepiece
lines = (line[:-1].decode() for line in source)
sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, **options)
sys.stdout.buffer.write(model.getvalue())
"""


def train(
    sample: Sample,
    special_tokens: Mapping[str, str | None],
    reserved: Sequence[str],
    lossless: bool,
    **options: Any,
) -> bytes:
    """The bytes of a model. `special_tokens` maps unk, pad, bos and eos to tokens.

    Those get the first ids, and `reserved` the next.
    """
    require("sentencepiece", "Training a SubwordField")
    if not (lines := sample.lines()):
        raise _no_text()
    tokens: list[str] = []
    for role, token in special_tokens.items():
        options[f"{role}_id"] = -1
        if token is not None and token not in tokens:
            options |= {f"{role}_id": len(tokens), f"{role}_piece": token}
            tokens.append(token)
    if reserved := [token for token in reserved if token not in tokens]:
        options["control_symbols"], tokens = reserved, tokens + reserved
    if options["vocab_size"] <= len(tokens):
        raise UsageError(
            f"counts the {len(tokens)} special tokens, so it must be larger.", option="vocab_size"
        )
    options |= {"input_format": "tsv", "num_threads": _THREADS, "minloglevel": 2}
    options |= _LOSSLESS if lossless else {}
    header = json.dumps([list(map(os.path.abspath, sys.path)), options]) + "\n"
    given = b"".join([header.encode(), *(f"{line}\t{n}\n".encode() for line, n in lines)])
    command = [sys.executable, "-I", "-c", _PROGRAM]
    with tempfile.TemporaryDirectory() as folder:
        for name, rules in _RULES.items():
            Path(folder, name).write_bytes(rules.encode())
        done = subprocess.run(command, input=given, capture_output=True, check=False, cwd=folder)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _failure(said, done.returncode, options["vocab_size"])
    return done.stdout


def _failure(said: str, status: int, size: int) -> TextFieldsError:
    if found := re.search(r"too high.*<= (\d+)", said):
        return DataError(
            hint=f"There is too little text for vocab_size={size}. Give more, or use "
            f"vocab_size={found[1]} or less.",
        )
    if found := re.search(r"smaller than required_chars\. \d+ vs (\d+)", said):
        return DataError(
            hint=f"vocab_size={size} has no room for the text's characters and the special tokens. "
            f"Use vocab_size={found[1]} or more, or leave rare characters out with "
            "character_coverage=0.9995.",
        )
    if re.search(r"all_chars_count|(sentences|required_chars)_\.empty", said):
        return _no_text()
    return DataError(
        f"Training sentencepiece failed ({cause_of(said) or f'exit status {status}'}). "
        "If memory ran out, lower sample_size."
    )


def _no_text() -> DataError:
    return DataError("There is no text to train on: every row is empty or blank. Check the column.")

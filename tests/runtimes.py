"""Other programs' readings of an exported folder."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT

# It answers each line of texts with a line of ids.
_NODE = """
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Tokenizer } from "@huggingface/tokenizers";
const read = (name) => JSON.parse(readFileSync(`${process.argv[1]}/${name}`, "utf8"));
const tokenizer = new Tokenizer(read("tokenizer.json"), read("tokenizer_config.json"));
const encode = ([text, text_pair]) => tokenizer.encode(text, { text_pair }).ids;
for await (const line of createInterface({ input: process.stdin }))
  console.log(JSON.stringify(JSON.parse(line).map((value) => encode([value].flat()))));
"""


def load_tokenizer(folder):
    """The folder's tokenizer.json, in whichever version of tokenizers is installed."""
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(f"{folder}/tokenizer.json")
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@contextlib.contextmanager
def in_tokenizers(folder):
    tokenizer = load_tokenizer(folder)
    yield lambda values: [encoding.ids for encoding in tokenizer.encode_batch(values)]


@contextlib.contextmanager
def in_node(folder):
    command = ["node", "--input-type=module", "-e", _NODE, Path(folder).resolve()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT / "checkpoints_example", text=True, **pipes) as node:

        def encode(values):
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(values), file=node.stdin, flush=True)
            if not (answer := node.stdout.readline()):
                raise RuntimeError(node.stderr.read())
            return json.loads(answer)

        yield encode


def our_ids(field, values):
    return field.rows_to_json(field.to_ragged(values))

"""Whole jobs with GPT-2's tokenizer, and the start of the command line."""

import compileall
import os
import shutil
import string
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import tokenizers
import torch
from huggingface_hub import hf_hub_download

import textfields as tf

from .corpora import texts
from .subwords import pad
from .timing import OURS, Benchmark, fresh

BATCH_SIZE, EOS = 64, 50256
PEER = "tokenizers 1.0"
_TO_CYRILLIC = str.maketrans(string.ascii_lowercase, "".join(map(chr, range(0x430, 0x430 + 26))))


def _find_gpt2() -> str:
    return hf_hub_download("openai-community/gpt2", "tokenizer.json")


def _mix_scripts(data: Path, count: int) -> list[str]:
    """Reviews in English, with a tenth in Cyrillic letters and a tenth of German paragraphs."""
    lines, german = texts(data, "IMDB")[:count], texts(data, "Multi30k German")
    lines[: count // 10] = [text.translate(_TO_CYRILLIC) for text in lines[: count // 10]]
    lines[-count // 10 :] = [" ".join(german[15 * at : 15 * at + 15]) for at in range(count // 10)]
    return lines


def caching(data: Path, folder: Path, scale: int) -> Benchmark:
    lines = _mix_scripts(data, 5000) * scale
    lines = [lines[at] for at in np.random.default_rng(0).permutation(len(lines))]
    schema = tf.Schema(text=tf.SubwordField.from_pretrained(path := _find_gpt2()))
    tokenizer = tokenizers.Tokenizer.from_file(path).compile()

    def ours(rows):
        loader = tf.Loader(schema.cache(rows), schema, batch_size=BATCH_SIZE, shuffle=True)
        return (batch["text"] for batch in loader)

    def theirs(rows):
        lengths = []
        with open(folder / "ids.bin", "wb") as file:
            for start in range(0, len(rows), 1000):
                found = tokenizer.encode_batch([row["text"] for row in rows[start : start + 1000]])
                ids = [np.from_dlpack(row.ids_dlpack) for row in found]
                lengths += map(len, ids)
                file.write(np.concatenate(ids, dtype=np.uint16, casting="unsafe"))
        ids = np.asarray(np.memmap(folder / "ids.bin", np.uint16, "r"))
        offsets, rng = np.cumsum([0, *lengths]).tolist(), np.random.default_rng(0)
        order = np.argsort(lengths * rng.uniform(0.95, 1.05, len(lengths))).tolist()
        for start in rng.permutation(np.arange(0, len(order), BATCH_SIZE)):
            batch = [ids[offsets[at] : offsets[at + 1]] for at in order[start : start + BATCH_SIZE]]
            yield tuple(map(torch.from_numpy, pad(batch, EOS)))

    def setup(job):
        rows = [{"text": text} for text in fresh(lines)]

        def batches():
            yield from job(rows)

        return batches()

    def count_rows(batches):
        return Counter(
            hash(row[:length].tobytes())
            for ids, lengths, _ in batches
            for row, length in zip(ids.numpy(), lengths.tolist(), strict=True)
        )

    setups = {OURS: partial(setup, ours), f"{PEER} to a uint16 file": partial(setup, theirs)}
    return Benchmark("GPT-2: rows to a cache to a shuffled epoch", setups, count_rows, rounds=5)


def truncating(data: Path, scale: int) -> Benchmark:
    text = " ".join(_mix_scripts(data, 5000))
    documents = [text[at : at + 30_000] for at in range(0, len(text), 30_000)] * scale
    field = tf.SubwordField.from_pretrained(path := _find_gpt2(), max_length=512)
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.truncation = tokenizers.Truncation(512)
    encode = tokenizer.compile().encode_batch

    def theirs(batch):
        return pad([np.from_dlpack(row.ids_dlpack) for row in encode(batch)], EOS)

    def setup(job):
        rows = fresh(documents)
        return map(job, [rows[at : at + BATCH_SIZE] for at in range(0, len(rows), BATCH_SIZE)])

    return Benchmark(
        "GPT-2: documents of 30 kB, truncated to 512",
        {
            OURS: partial(setup, partial(field.process, return_tensors="np")),
            f"{PEER} with truncation": partial(setup, theirs),
        },
        lambda batches: [[array.tolist() for array in batch] for batch in batches],
        rounds=5,
    )


def starting(data: Path, folder: Path, scale: int) -> Benchmark:
    """The peer does no encoding, so here our output is checked against the library's."""
    lines = texts(data, "Multi30k German")
    field = tf.Field(lower=True)
    field.build_vocab(lines)
    field.save(saved := folder / "field.safetensors")
    given = "".join(f"{line}\n" for line in lines[:scale])
    expected = "".join(f"{field.numericalize(line).tolist()}\n" for line in lines[:scale])

    # Run a copy that has its bytecode, as torch has and as pip would leave it.
    root, site = Path(tf.__file__).parents[1], folder / "site"
    shutil.copytree(root / "textfields", site / "textfields", dirs_exist_ok=True)
    compileall.compile_dir(site, quiet=1)
    settings = {"cwd": site, "env": os.environ | {"PYTHONPATH": str(site)}, "encoding": "utf-8"}

    def run(program, *arguments, prints=""):
        command = [sys.executable, "-c", program, *arguments]
        if subprocess.check_output(command, input=given, **settings) != prints:
            raise AssertionError(f"{command} printed something else than {prints!r}.")

    script = "import sys; from textfields._cli import main; sys.exit(main())"
    setups = {
        OURS: lambda: partial(run, script, "encode", saved, prints=expected),
        '`python -c "import torch"`': lambda: partial(run, "import torch"),
    }
    name = "`textfields encode` of one line, with torch installed"
    return Benchmark(name, setups, lambda result: result, rounds=1)


def benchmarks(data: Path, folder: Path) -> list:
    return [
        partial(caching, data, folder),
        partial(truncating, data),
        partial(starting, data, folder),
    ]

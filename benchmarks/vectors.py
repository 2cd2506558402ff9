"""The benchmark of reading word vectors from text."""

import contextlib
import hashlib
import io
import ssl
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torchtext

import textfields as tf

from .timing import OURS, Benchmark

ROWS, DIM = 100_000, 100


def reading(folder: Path, scale: int, peer: str) -> Benchmark:
    path = folder / f"vectors{scale}.txt"
    if not path.exists():  # five significant digits, as GloVe has
        numbers = np.random.default_rng(0).normal(0, 0.4, (ROWS, DIM)).tolist()
        rows = [" ".join(f"{number:.5g}" for number in row) for row in numbers]
        with open(path, "w") as file:
            file.writelines(f"word{n} {rows[n % ROWS]}\n" for n in range(ROWS * scale))

    def ours():
        vectors = tf.Vectors.read(path)
        return vectors.tokens, vectors.matrix

    def old_torchtext():
        checking = ssl._create_default_https_context
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
            vectors = torchtext.vocab.Vectors(str(path), cache=tempfile.mkdtemp(dir=folder))
        ssl._create_default_https_context = checking  # torchtext switches certificate checks off
        return vectors.itos, vectors.vectors.numpy()

    def arrow():
        names = ["word", *map(str, range(DIM))]
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names[1:], pa.float32())),
        )
        return table["word"].to_pylist(), np.array(
            [column.to_numpy() for column in table.columns[1:]]
        ).T

    def comparable(result):
        return list(result[0]), hashlib.md5(result[1].tobytes()).digest()

    work, rounds = {"torchtext 0.6": (old_torchtext, 2), "pyarrow": (arrow, 5)}[peer]
    name = f"read 100,000 x 100 vectors, against {peer}"
    return Benchmark(name, {OURS: lambda: ours, peer: lambda: work}, comparable, rounds)

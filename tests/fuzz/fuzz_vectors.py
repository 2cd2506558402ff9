"""Vector files of every format, plain, compressed and in archives."""

import struct
import zipfile

import numpy as np
from inputs import COMPRESSORS, Choices, packed, tarred, written, zipped

import textfields as tf

VOCAB = tf.Vocab(["<unk>", "cat", "Dog", "é", "zebra"], "<unk>")
PACKERS = [*COMPRESSORS, tarred, lambda content: zipped({"a.txt": content}, zipfile.ZIP_DEFLATED)]
OPTIONS = [
    {},
    {"partial": True},
    {"vocab": VOCAB},
    {"vocab": VOCAB, "lower_fallback": True, "partial": True},
    {"dim": 2},
    {"encoding": "cp1252"},
    {"header": False},
    {"header": True},
    {"encoding": "utf-16"},
    {"member": "a.txt"},
]
GLOVE = "cat 1 2\ndog -0.5 3e-2 \r\nnew york 4 5\né 6 7\n"


def fasttext(*, old):
    """Two words and three buckets, in two dimensions."""
    settings = struct.pack("<12id3iq", 2, 5, 5, 1, 5, 1, 2, 2, 3, 2, 3, 100, 1e-4, 2, 2, 0, 9)
    words = b"".join(word + b"\0" + struct.pack("<qb", 1, 0) for word in (b"cat", b"dog"))
    matrix = struct.pack("<2q", 5, 2) + np.arange(10, dtype="<f4").tobytes()
    if old:
        return settings + words + matrix
    head = struct.pack("<2i", 793712314, 12)
    return head + settings + struct.pack("<q", -1) + words + b"\0" + matrix


def seeds(folder):
    rows = [word + b" " + struct.pack("<2f", 0.1, -0.3) for word in (b"cat", b"dog")]
    files = [GLOVE.encode(), f"4 2\n{GLOVE}".encode(), fasttext(old=False), fasttext(old=True)]
    files += [b"2 2\n" + b"".join(rows), b"2 2\n" + b"\n".join([*rows, b""])]
    for n, content in enumerate(files):
        yield from (bytes([option, 0]) + content for option in range(6))
        yield bytes([0, 1 + n % len(PACKERS)]) + content
    yield from (bytes([0, 0]) + pack(GLOVE.encode()) for pack in PACKERS)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        yield bytes([9, 0]) + zipped({"a.txt": GLOVE, "b.txt": GLOVE}, method)
    yield bytes([0, 1]) + tarred(GLOVE.encode())
    yield bytes([8, 0]) + GLOVE.encode("utf-16")


def run(data, folder):
    choices = Choices(data)
    options = choices.pick(OPTIONS)
    vectors = tf.Vectors.read(written(folder / "vectors", packed(choices, PACKERS)), **options)
    assert vectors.matrix.shape == (len(set(vectors.tokens)), vectors.dim)
    repr(vectors), vectors.fingerprint, vectors.align(VOCAB, "mean")

"""The kernel's parsers give the columns that Python gives, or leave the block to it."""

import json
import random

import numpy as np
import pytest

from textfields._arrays import kernel
from textfields._arrays.line_ends import line_ends
from textfields._arrays.strings import wrap_columns
from textfields._data.formats.base import ParseError
from textfields._data.formats.csv_cells import find_marks, split_record
from textfields._data.formats.lines import JsonLines

pytestmark = pytest.mark.skipif(not kernel.ENABLED, reason="needs the kernel")

LETTERS = ['"', '"', ",", "\\", "\n", "\r", "\t", " ", "/", "\0", "a", "u", "é", "語", "𐐀"]
JSON_PIECES = [*'"\\{}[],: \t-+.eE019u\0', "\\ud801", "\\udc00", "\\u00E9", "null", "NaN", "9" * 18]


def make_text(rng):
    return "".join(rng.choices(LETTERS, k=rng.randrange(6)))


def to_lists(parsed):
    return parsed and list(map(list, wrap_columns(parsed)))


def test_csv_marks(monkeypatch):
    rng, taken = random.Random(0), 0
    cells = ["", "a", "é" * 29, '""', '"a,b"', '"a""\n"', '"' + "b" * 70 + '"']

    def find(*arguments):
        try:
            return [places.tolist() for places in find_marks(*arguments)]
        except ParseError as error:
            return error.at, error.message

    for _ in range(3000):
        text = "".join(rng.choice(cells) + rng.choice([",", "\n", "\r\n"]) for _ in range(12))
        at = rng.randrange(len(text))
        block = f"{text[:at]}{rng.choice(['', '', *LETTERS])}{text[at:]}\n".encode()
        arguments = block, line_ends(block), ",", rng.random() < 0.9, rng.random() < 0.5
        ours = find(*arguments)
        taken += kernel.native.csv_marks(block, b",", True) is not None
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "ENABLED", False)
            assert ours == find(*arguments), block
    assert 1500 < taken < 2900


def test_csv_columns():
    rng = random.Random(0)
    for _ in range(3000):
        width, quoting = rng.randint(1, 3), rng.random() < 0.8

        def make_cell(quoting=quoting):
            text = make_text(rng)
            if quoting and rng.random() < 0.5:
                return '"' + text.replace('"', '""') + '"'
            return text.replace(",", "").replace("\n", "").lstrip('"' if quoting else "")

        records = [
            ",".join(make_cell() for _ in range(width)) + rng.choice(["", "\r"]) for _ in range(3)
        ]
        block, wanted = "\n".join([*records, ""]).encode(), rng.choices([0, 1], k=width)
        columns = zip(*(split_record(record, ",", quoting) for record in records), strict=True)
        expected = [list(column) for column, on in zip(columns, wanted, strict=True) if on]
        assert (
            to_lists(kernel.native.csv_columns(block, 3, b",", quoting, bytes(wanted))) == expected
        )
        for rows, cells in ((2, width), (4, width), (3, width + 1)):
            assert kernel.native.csv_columns(block, rows, b",", quoting, b"\1" * cells) is None


def test_json_columns():
    rng, parsed = random.Random(0), 0
    scalars = [None, True, False, 0, -17, 10**17, -0.0, 0.1, 1e300, -2.5e-7]
    for _ in range(20000):
        values = (rng.choice([make_text(rng), rng.choice(scalars)]) for _ in "abc")
        line = json.dumps(dict(zip("abc", values, strict=True)), ensure_ascii=rng.random() < 0.5)
        line = line.replace('"b":', '"a":') if rng.random() < 0.1 else line
        for _ in range(changes := rng.randrange(3)):
            at = rng.randrange(len(line) + 1)
            line = line[:at] + rng.choice(["", *JSON_PIECES]) + line[at + rng.randrange(2) :]
        block = f"{line}\n".encode()
        columns = to_lists(kernel.native.json_columns(block, 1, (b"c", b"a")))
        assert changes or columns
        if columns:
            try:
                (row,) = JsonLines().parse_rows(block, np.array([len(block)]))
            except ParseError:
                pytest.fail(f"only the kernel takes {line!r}")
            assert repr(columns) == repr([[row["c"]], [row["a"]]])
            parsed += bool(changes)
    assert parsed > 1000


def test_json_columns_of_mixed_values():
    rng = random.Random(0)
    for _ in range(500):
        pairs = [[rng.choice([make_text(rng)] * 4 + [None, 7]) for _ in "aa"] for _ in range(5)]
        lines = [f'{{"a": {json.dumps(old)}, "a": {json.dumps(new)}}}\n' for old, new in pairs]
        parsed = kernel.native.json_columns("".join(lines).encode(), 5, (b"a",))
        assert to_lists(parsed) == [[new for _, new in pairs]]

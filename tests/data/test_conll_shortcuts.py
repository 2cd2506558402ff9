"""Reading many CoNLL lines at once gives the rows and errors of reading them one at a time."""

import functools
import random

import pytest

import textfields as tf
from textfields._data.formats import conll

WORDS = ["a", "é", "O", "B-x"] * 12 + ["#", "#a", "%", "-DOCSTART-", "\u3000", "a b", "", "a\rb"]
OTHER_LINES = ["", "", "", "", " ", "\t", "# a = b", "# newdoc", "# a", "% a", "1-2\ta", " 1.1\ta"]


def draw_file(rng, width, has_ids):
    lines, number, sep = [], 0, rng.choice(["\t", "\t", " "])
    for _ in range(rng.randrange(1, 14)):
        if rng.random() < 0.25:
            lines.append(rng.choice(OTHER_LINES))
            number *= bool(lines[-1].strip())
            continue
        number += 1 + (rng.random() < 0.02)
        cells = rng.choices(WORDS, k=min(width, 3) + (rng.random() < 0.03)) + ["_"] * (width - 3)
        cells[0] = str(number) if has_ids else cells[0]
        between = rng.choices([sep, " ", "\t", "  "], [40, 1, 1, 1])[0]
        lines.append(between.join(cells) + rng.choices(["", " ", "\t", "\r"], [30, 1, 1, 1])[0])
    return rng.choice(["\n", "\n", "\r\n"]).join(lines).encode()


def outcome(read, path):
    try:
        rows = read(path)
        return [rows[:], *rows]
    except tf.DataError as error:
        return str(error)


@pytest.mark.parametrize(
    ("read", "width"),
    [
        (tf.read_conll, 2),
        (functools.partial(tf.read_conll, columns={"a": 0}), 1),
        (functools.partial(tf.read_conll, columns={"a": 0, "b": 1}), 3),
        (functools.partial(tf.read_conll, comments=["%", "# a"]), 3),
        (tf.read_conllu, 10),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_any_file(read, width, tmp_path, monkeypatch):
    rng = random.Random(width)
    paths = [tmp_path / str(number) for number in range(150)]
    for path in paths:
        path.write_bytes(draw_file(rng, width, read is tf.read_conllu))
    found = [outcome(read, path) for path in paths]
    for kind in (conll.Conll, conll.Conllu):
        monkeypatch.setattr(kind, "_count_words", lambda *_: 0)
        monkeypatch.setattr(kind, "_split_at_once", lambda *_: None)
    assert found == [outcome(read, path) for path in paths]
    assert sum(isinstance(rows, list) for rows in found) > 15

"""A bare string as a row."""

import pytest
from helpers import plain

import textfields as tf

TEXTS = ["the cat sat", "a", "dogs bark"]


def test_a_schema_that_reads_one_column_takes_bare_strings(tmp_path):
    (tmp_path / "lines").write_text("\n".join(TEXTS))
    lines, rows = tf.read_lines(tmp_path / "lines"), [{"body": text} for text in TEXTS]
    schema = tf.Schema(text=("body", tf.Field()), chars=tf.CharField(follows="text"))
    schema.build_vocab(lines)
    expected = plain(schema.process(rows))
    for data in (lines, schema.cache(lines), [TEXTS[0], *rows[1:]]):
        assert plain(schema.process(data)) == expected
    assert plain(schema.process(lines, only=["chars"])["chars"]) == expected[1]["chars"]
    with pytest.raises(tf.DataError, match="a row must be a mapping or a tuple"):
        tf.Schema(text=schema["text"], score=tf.NumberField()).process(TEXTS)

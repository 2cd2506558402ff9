"""Columns of UTF-8, from files and from Arrow, give what lists of Python strings give."""

import itertools
import json
import random

import numpy as np
import pytest

import textfields as tf
from textfields._arrays import kernel
from textfields._arrays.strings import Strings, join_columns, read_arrow
from textfields._arrays.tables import TokenCounts

pytestmark = pytest.mark.skipif(not kernel.ENABLED, reason="needs the kernel")

PIECES = [
    *"aZ    \t\0.'\"éЖΣΣσİ語𐐀\u0301\u00a0\u2003\u0085\U0010ffff",
    "<br />",
    "Sixteen-or-more-b",
]
EDGES = b"\0\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


def make_texts(rng, count):
    return ["".join(rng.choices(PIECES, k=rng.choice([0, 1, 5, 60]))) for _ in range(count)]


def decodes(content):
    return content.decode(errors="ignore").encode() == content


def test_validation_is_that_of_python():
    rng = random.Random(0)
    for four in map(bytes, itertools.product(EDGES, EDGES, b"a\x80\xbf\xc2", b"a\x80")):
        for size in (1, 2, 3, 4):
            for start in (0, 61 + rng.randrange(4), rng.randrange(140)):
                content = b"a" * start + four[:size] + b"a" * rng.choice([0, 0, 1, 70])
                assert kernel.native.is_utf8(content) == decodes(content), content


@pytest.mark.parametrize("tokenize", kernel.TOKENIZERS)
def test_the_kernel_tokenizes_utf8_as_python_does(tokenize, monkeypatch):
    rng = random.Random(0)

    def run(values, options):
        field = tf.Field(tokenize, **options)
        field.learn(field.tally(values), min_freq=2)
        ids = field.to_ragged(values)
        return dict(field.vocab.counts), ids.values.tolist(), ids.offsets.tolist()

    for lower, max_length, side in itertools.product(
        [False, True], [None, 1, 4], ["left", "right"]
    ):
        options = {"lower": lower, "max_length": max_length, "truncation_side": side}
        options["transform"] = rng.choice([(), tf.Step("char_ngrams", min_n=2, max_n=3)])
        column = Strings.of(texts := make_texts(rng, 200))
        ours = run(column, options)
        assert "items" not in vars(column)  # no Python string was made
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "ENABLED", False)
            assert ours == run(texts, options)


@pytest.mark.parametrize("options", [{}, {"on_unknown": "ignore"}, {"classes": [1, "a", "é" * 9]}])
def test_labels_as_utf8_give_the_same_ids_or_error(options):
    rng = random.Random(0)

    def run(seen, later):
        try:
            (field := tf.LabelField(**options)).learn(tally := field.tally(seen))
            return list(tally.items()), field.to_ragged(later).values.tolist()
        except tf.DataError as error:
            return str(error)

    for _ in range(200):
        known = ["1", "a", "é" * 9, *rng.sample(["", " ", "b", "A", "a\0"], rng.randrange(2))]
        seen, later = rng.choices(known, k=rng.choice([2, 150])), rng.choices(known, k=70)
        assert run(Strings.of(seen), Strings.of(later)) == run(seen, later)


def test_ranking_tokens_that_share_long_starts():
    rng = random.Random(0)
    ends = ("".join(rng.choices("\0aé", k=rng.randrange(12))) for _ in range(3000))
    counts = {"x" * rng.choice([0, 7, 8, 30]) + end: rng.choice([1, 2, 2**40]) for end in ends}
    ranked, _ = TokenCounts(counts).ranked(1, None)
    assert list(ranked) == sorted(counts, key=lambda token: (-counts[token], token))


def test_strings_decode_as_in_python(monkeypatch):
    texts = [*make_texts(random.Random(0), 2000), "lone \ud800"]
    assert list(Strings.of(texts)) == texts
    assert (
        list(join_columns([Strings.of(texts[:7]), Strings.of([]), Strings.of(texts[7:])])) == texts
    )
    assert join_columns([Strings.of(["a"]), [None]]) == ["a", None]
    monkeypatch.setattr(kernel, "ENABLED", False)
    assert list(Strings.of(texts)) == texts


@pytest.mark.parametrize("offsets", [[0, 5], [-1, 1], [3, 1], [0, 2, 4], [0, 2], [0, 2**62]])
def test_wrong_offsets_are_never_followed(offsets):
    column = Strings("aé ".encode(), np.array(offsets, np.int64))
    table = kernel.native.Table(b"", np.zeros(1, np.int64), b"")
    assert not kernel.native.is_utf8(column.blob, column.offsets)
    assert table.find(column, 0, False, (), 0) is None
    with pytest.raises((IndexError, UnicodeDecodeError)):
        list(column)


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view"])
def test_sliced_chunked_and_null_arrow_arrays(kind):
    pa, rng = pytest.importorskip("pyarrow"), random.Random(0)
    for _ in range(300):
        cells = [None if rng.random() < 0.03 else text for text in make_texts(rng, 20)]
        whole = pa.array(cells, getattr(pa, kind)())
        arrays = [whole.slice(rng.randrange(20), rng.randrange(9)) for _ in range(rng.randrange(4))]
        expected = [cell for array in arrays for cell in array.to_pylist()]
        assert list(column := read_arrow(arrays)) == expected
        if kind != "string_view" and expected and None not in expected and all(map(len, arrays)):
            assert isinstance(column, Strings)


def test_invalid_utf8_in_arrow_is_refused_as_arrow_does(tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.table({"text": pa.array([b"ok", b"\xc3", b"\xa9"]).view(pa.string())})
    with pytest.raises(UnicodeDecodeError):
        read_arrow(table["text"].chunks)
    parquet.write_table(table, path := tmp_path / "bad.parquet")
    with pytest.raises(tf.DataError, match=r"bad\.parquet cannot be read as Parquet"):
        tf.Schema(text=tf.Field()).build_vocab(tf.read_parquet(path))


@tf.register("tests.NeedsList")
class NeedsList(tf.Field):
    def to_ragged(self, values):
        assert type(values) is list
        return super().to_ragged(values)


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet", "pandas", "arrow", "datasets"])
def test_every_source_reaches_the_kernel_as_utf8(source, tmp_path, monkeypatch):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = make_texts(random.Random(0), 1500)
    rows = [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(texts)]
    table, path = pa.Table.from_pylist(rows), tmp_path / "rows"
    table = pa.concat_tables([table[:700], table[700:]])
    if source == "csv":
        pytest.importorskip("pyarrow.csv").write_csv(table, path)
        data = tf.read_csv(path)
    elif source == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        data = tf.read_jsonl(path)
    elif source == "parquet":
        parquet.write_table(table, path)
        data = tf.read_parquet(path)
    elif source == "pandas":
        data = table.to_pandas(types_mapper=pytest.importorskip("pandas").ArrowDtype)
    else:
        data = table if source == "arrow" else pytest.importorskip("datasets").Dataset(table)

    def run(data):
        schema = tf.Schema(
            text=tf.Field(lower=True), own=("text", NeedsList()), y=("label", tf.LabelField())
        )
        schema.build_vocab(data)
        batch = schema.process(schema.cache(data), return_tensors="np")
        return schema.fingerprint, batch["text"].ids.tolist(), batch["y"].tolist()

    expected, given, to_ragged = run(rows), set(), tf.Field.to_ragged

    def note(field, values):
        given.add(type(values) if type(field) is tf.Field and len(values) else Strings)
        return to_ragged(field, values)

    monkeypatch.setattr(tf.Field, "to_ragged", note)
    assert run(data) == expected
    assert given == {Strings}

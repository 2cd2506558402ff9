"""Every public class, through every way of copying and saving it, with its outputs compared."""

import inspect

import chats
import numpy as np
import own
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import COPIES, SAVES, built, plain, through_torch
from torch.utils.data import ConcatDataset, DataLoader

import textfields as tf

TEXTS = ["The cat sat", "a #dog, a cat", ""]
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS, "xyx", strict=True)]


def field():
    vectors = tf.Vectors(["cat"], [[1, 2]])
    return built(
        tf.Field("words", lower=True, min_width=6), *TEXTS, vectors=vectors, unk_init="normal"
    )


def schema():
    shared = tf.Field(tf.Step("tests.hashtags", keep_sign=True))
    outputs = {"text": shared, "again": ("text", shared), "chars": tf.CharField(follows="text")}
    return built(tf.Schema(outputs, label=tf.LabelField()), *ROWS)


def processing(make, values):
    return lambda _: make(), lambda f: (f.process(values), f.fingerprint, repr(f))


def learning(make, values):
    return processing(lambda: built(make(), *values), values)


def output(make, values):
    return lambda _: built(make(), *values).process(values), lambda result: result


def reader(read, content, **options):
    def make(folder):
        (folder / "rows").write_text(content)
        return read(folder / "rows", **options)

    return make, list


def parquet(folder):
    pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), folder / "rows")
    return tf.read_parquet(folder / "rows")


def class_folders(folder):
    (folder / "pos").mkdir()
    (folder / "pos" / "1.txt").write_text("fine")
    return tf.read_folder(folder)


def resumed(thing):
    thing.set_epoch(3)
    next(iter(thing))
    thing.load_state_dict(thing.state_dict())
    return thing


def cached(rows):
    return rows.lengths, schema().process(rows)


def packed(path=None):
    return tf.pack(schema().cache(ROWS, path, only=["text"]), 4)


CONLLU = "1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n"
CASES = {
    "Field": (
        lambda _: field(),
        lambda f: (f.process(TEXTS), f.vectors.matrix, dict(f.vocab.counts)),
    ),
    "Field, unbuilt": (lambda _: tf.Field("chars"), lambda f: (f.tokenize("ab"), f.vocab)),
    "LabelField": (
        lambda _: built(tf.LabelField(), 2, 1, 2),
        lambda f: (f.process([2]), f.class_weights()),
    ),
    "MultiLabelField": (
        lambda _: built(tf.MultiLabelField(","), "a,b", "b"),
        lambda f: (f.process(["b"]), f.class_weights()),
    ),
    "Alignment": (lambda _: field().alignment(TEXTS), lambda alignment: alignment),
    "Span": (lambda _: tf.Span(0, 2, "X", "hi", 0.5), lambda span: span),
    "BagField, n-grams": learning(lambda: tf.BagField(transform="char_ngrams"), TEXTS),
    "ListField, own step": learning(lambda: tf.ListField(tf.Field(own.hashtags), 2), [TEXTS, []]),
    "MultiLabelField, indicators": learning(lambda: tf.MultiLabelField(indicators=True), [[0, 1]]),
    "PaddedPair": output(
        lambda: tf.SubwordField(vocab_size=16, model_type="bpe", pairs=True), [TEXTS[:2]]
    ),
    "PaddedChat": output(chats.chat_field, chats.CHATS),
    "Schema": (
        lambda _: schema(),
        lambda s: (s.process(ROWS), s["text"] is s["again"], s.fingerprint),
    ),
    "Vocab": (lambda _: field().vocab, lambda v: (v.itos, v["new"], dict(v.counts))),
    "Prompt": (lambda _: tf.Prompt("{{{text}}}?"), lambda prompt: (prompt.text, prompt.columns)),
    "Vocab, empty": (lambda _: tf.Vocab([]), list),
    "Vectors": (lambda _: field().vectors, lambda v: (v.tokens, v.matrix, v.coverage)),
    "Step": (lambda _: tf.Step(own.hashtags, keep_sign=True), lambda step: step("#a b")),
    "Collator": (lambda _: schema().collator(only=["text"]), lambda collator: collator(ROWS)),
    "Ragged": (lambda _: tf.Ragged(np.ones((3, 2)), [0, 1, 3]), lambda ragged: ragged.pad(0)),
    "Ragged, empty": (lambda _: tf.Ragged([], [0, 0]), lambda ragged: ragged.pad(0)),
    "Padded": output(tf.Field, TEXTS),
    "PaddedChars": output(tf.CharField, [["ab", "c"]]),
    "PaddedArray": output(tf.ArrayField, [[1, 2], [3]]),
    "Bag": output(tf.BagField, TEXTS),
    "WeightedBag": output(lambda: tf.BagField(weighting="tfidf"), TEXTS),
    "PaddedList": output(lambda: tf.ListField(tf.Field()), [TEXTS]),
    "Batch": (lambda _: next(iter(tf.Loader(ROWS, schema(), batch_size=2))), lambda batch: batch),
    "BucketSampler": (lambda _: resumed(tf.BucketSampler(range(9), batch_size=2)), list),
    "Loader": (
        lambda _: resumed(tf.Loader(ROWS, schema(), batch_size=1, shuffle=True, lengths=[1, 2, 3])),
        list,
    ),
    "CachedRows": (lambda folder: schema().cache(ROWS, folder / "cache"), cached),
    "CachedRows, temporary": (lambda _: schema().cache(ROWS), cached),
    "pack": (
        lambda folder: packed(folder / "cache"),
        lambda rows: schema().process(rows, ["text"]),
    ),
    "PackedRows": (lambda _: schema().process(packed(), ["text"])["text"], lambda result: result),
    "read_csv": reader(tf.read_csv, "text,label\nhi,1\n"),
    "read_jsonl": reader(tf.read_jsonl, '{"text": "hi"}\n'),
    "read_lines": reader(tf.read_lines, "a\nb\n"),
    "read_parallel": reader(lambda path: tf.read_parallel(a=path, b=path), "a\nb\n"),
    "read_conll": reader(tf.read_conll, "Hi O\n"),
    "read_conllu": reader(tf.read_conllu, CONLLU),
    "read_parquet": (parquet, list),
    "read_folder": (class_folders, list),
    "split": reader(lambda path: tf.split(tf.read_lines(path), [2, 1])[0], "a\nb\nc\n"),
}
ERRORS = [name for name in tf.__all__ if name.endswith("Error")]


def test_every_public_class_and_reader_is_covered():
    public = {n for n in tf.__all__ if inspect.isclass(getattr(tf, n)) or n.startswith("read_")}
    fields = {name for name in public if name.endswith("Field")}  # see fields/test_every_kind.py
    assert public - fields - set(CASES) - set(ERRORS) == {"Column", "Reader", "Report"}


def test_a_report_pickles():
    found = tf.report(field(), TEXTS)
    for way in ("pickle", "deepcopy"):  # it is not among the classes that torch.load may build
        twin = COPIES[way](found, None)
        assert type(twin) is tf.Report and twin.to_dict() == found.to_dict()


@pytest.mark.parametrize("name", CASES)
def test_round_trips_keep_the_outputs(name, tmp_path):
    make, outputs = CASES[name]
    thing = make(tmp_path)
    trips = COPIES | (SAVES if hasattr(thing, "save") else {})
    twins = {way: trip(thing, tmp_path) for way, trip in trips.items()}
    expected = plain(outputs(thing))
    for way, twin in twins.items():
        assert type(twin) is type(thing), way
        assert plain(outputs(twin)) == expected, way


@pytest.mark.parametrize("name", ERRORS)
def test_errors_take_one_argument_and_pickle(name):
    error = getattr(tf, name)("what happened")
    for way, trip in COPIES.items():
        twin = trip(error, None)
        assert (type(twin), str(twin)) == (type(error), "what happened"), way
    assert isinstance(error, tf.TextFieldsError)


def test_getstate_and_setstate():
    twin = tf.Field.__new__(tf.Field)
    twin.__setstate__(through_torch(field().__getstate__()))
    assert plain(twin.process(TEXTS)) == plain(field().process(TEXTS))


def test_every_reader_goes_through_spawned_workers(tmp_path):

    parts = []
    for name, (make, _) in CASES.items():
        if name.startswith(("read_", "split")):
            (tmp_path / name).mkdir()
            parts.append(make(tmp_path / name))
    rows = ConcatDataset(parts)
    loader = DataLoader(
        rows,
        batch_size=3,
        collate_fn=tf.RawField().collator(),
        num_workers=1,
        multiprocessing_context="spawn",
    )
    assert [row for batch in loader for row in batch] == [row for part in parts for row in part]

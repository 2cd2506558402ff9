"""A cache gives the ids of the rows and the code that it was asked for, or an error."""

import contextlib
import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from helpers import built, plain

import textfields as tf
from textfields._fields.classes import ClassField
from textfields._schema import caching

ROWS = [{"a": "w " * (1 + n % 10), "b": "w " * (1 + n // 10)} for n in range(100)]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows locks a mapped file")
VOCAB = ["<unk>", "<pad>", "a", "b", "&"]


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text("text\na &amp; b\n")
    return tf.read_csv(tmp_path / "rows.csv")


def with_function(behaviour):
    @tf.register("tests.cached_function")
    def step(text):
        return behaviour(text)

    return tf.Field(step, vocab=VOCAB)


def with_class(behaviour):
    @tf.register("tests.cached_class")
    class Step:
        def __init__(self):
            self.behaviour = behaviour

        def __call__(self, text):
            return self.behaviour(text)

    return tf.Field(Step, vocab=VOCAB)


def with_own_field(behaviour):
    @tf.register("tests.CachedField")
    class Own(tf.BaseField):
        def to_ragged(self, values):
            return tf.Ragged.from_rows([list(map(len, behaviour(v))) for v in values], "int64")

        def from_ragged(self, ragged):
            return ragged.values

    return Own()


@pytest.mark.parametrize("make", [with_function, with_class, with_own_field])
def test_an_edit_that_no_probe_shows_misses_the_cache(rows, tmp_path, make):
    path = tmp_path / "cache"
    tf.Schema(text=make(lambda text: text.split())).cache(rows, path)
    edited = tf.Schema(text=make(lambda text: text.replace("&amp;", "&").split()))
    assert plain(edited.process(edited.cache(rows, path))) == plain(edited.process(rows))
    written = path.stat().st_ino
    edited.cache(rows, path)
    assert path.stat().st_ino == written


@posix_only
def test_ranks_whose_steps_differ_only_in_a_counter_can_share_a_file(rows, tmp_path):
    calls = []
    schema = tf.Schema(text=with_function(lambda text: calls.append(1) or text.split()))
    first = pickle.dumps(schema.cache(rows, tmp_path / "cache"))
    schema.cache(rows, tmp_path / "cache")
    assert plain(schema.process(pickle.loads(first))) == plain(schema.process(rows))


def test_a_job_gets_its_own_rows_though_another_replaces_the_file(tmp_path, monkeypatch):
    schema, path, write = tf.Schema(n=tf.NumberField()), tmp_path / "cache", caching.atomic_write
    schema.cache([(2,)], tmp_path / "theirs")

    @contextlib.contextmanager
    def write_and_lose(target):
        with write(target) as file:
            yield file
        os.replace(tmp_path / "theirs", target)

    monkeypatch.setattr(caching, "atomic_write", write_and_lose)
    data = schema.cache([(1,)], path)
    for twin in (data, pickle.loads(pickle.dumps(data))):
        assert schema.process(twin)["n"].tolist() == [1]


@posix_only
@pytest.mark.parametrize("other", [["b b"] * 3000, ["b"]], ids=["as long", "shorter"])
def test_a_cache_that_is_copied_over_is_an_error(tmp_path, other):
    schema, path = tf.Schema(text=tf.Field(vocab=VOCAB)), tmp_path / "cache"
    schema.cache([(text,) for text in other], tmp_path / "other")
    data = schema.cache([("a a",)] * 3000, path)
    loader = tf.Loader(data, schema, batch_size=100, shuffle=True)
    next(batches := iter(loader))
    shutil.copyfile(tmp_path / "other", path)
    for use in (
        lambda: next(batches),
        lambda: list(loader),
        lambda: schema.collator()([data[2999]]),
        lambda: data[2999]["text"],
        lambda: data.lengths,
    ):
        with pytest.raises(tf.StateError, match="has been rewritten"):
            use()


@posix_only
def test_a_cache_that_keeps_its_bytes_goes_on_and_one_changed_id_does_not(tmp_path):
    schema, path = tf.Schema(text=tf.Field(vocab=VOCAB)), tmp_path / "cache"
    data = schema.cache([("& & & &",)], path)
    content = path.read_bytes()
    for change in (path.touch, lambda: path.write_bytes(content), lambda: path.chmod(0o600)):
        change()
        assert schema.process(data)["text"].ids.tolist() == [[4] * 4]
    path.write_bytes(content.replace(b"\4\0\4\0\4\0", b"\3\0\4\0\4\0"))
    os.utime(path, (1, 1))  # the clock may not have ticked
    with pytest.raises(tf.StateError, match="has been rewritten"):
        schema.process(data)
    data = schema.cache([("a",)], path)
    path.unlink()
    assert schema.process(data)["text"].ids.tolist() == [[2]]


@posix_only
@pytest.mark.parametrize("name", ["cache", None])
def test_many_columns_need_few_descriptors(tmp_path, name):
    resource = pytest.importorskip("resource")
    kinds = [tf.NumberField(), tf.ArrayField(dtype="int8"), tf.RawField()]
    schema = tf.Schema({f"c{n}": kinds[n % 3] for n in range(300)})
    rows = [tuple([n + r, [r] * (n % 7), str(n)][n % 3] for n in range(300)) for r in range(66)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        data = schema.cache(rows, name and tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert plain(schema.process(data)) == plain(schema.process(rows))


@pytest.mark.parametrize("dtype", [[("x", "i4"), ("y", "f4")], "U3", "complex64", "datetime64[s]"])
def test_a_dtype_that_no_file_holds_is_our_error(tmp_path, dtype):
    @tf.register("tests.Odd")
    class Odd(tf.BaseField):
        def to_ragged(self, values):
            return tf.Ragged(np.zeros(len(values), dtype), np.arange(len(values) + 1))

        def from_ragged(self, ragged):
            return ragged.lengths

    with pytest.raises(tf.UsageError, match=r"'odd' is an array of .*only numbers"):
        tf.Schema(odd=Odd()).cache([(1,)], tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_a_loader_refuses_rows_that_were_cached_before_a_step_was_edited(rows):
    data = tf.Schema(text=with_function(str.split)).cache(rows)
    assert len(tf.Loader(data, tf.Schema(text=with_function(str.split)), batch_size=1)) == 1
    with pytest.raises(tf.StateError, match=r"'text' was cached before.*Call cache again"):
        tf.Loader(data, tf.Schema(text=with_function(lambda t: t.lower().split())), batch_size=1)


def test_classes_are_not_digested_for_every_batch_yet_a_change_is_noticed(monkeypatch):
    schema = built(tf.Schema(label=tf.LabelField()), ("a",), ("b",))
    data = schema.cache([("b",)])
    schema.process(data)
    with monkeypatch.context() as patch:
        patch.setattr(ClassField, "_to_state", None)
        assert schema.process(data)["label"].tolist() == [1]
    schema.build_vocab([("b",), ("c",)])
    with pytest.raises(tf.StateError, match="cached with another"):
        schema.process(data)


SCHEMA = built(tf.Schema(a=tf.Field(), b=tf.Field()), *ROWS)


def test_a_temporary_cache_pickles_its_data_and_another_its_path(tmp_path):
    temporary, kept = SCHEMA.cache(ROWS), SCHEMA.cache(ROWS, tmp_path / "cache")
    assert len(pickle.dumps(kept)) < 1000 < len(pickle.dumps(temporary))
    assert plain(SCHEMA.process(pickle.loads(pickle.dumps(temporary)))) == plain(
        SCHEMA.process(ROWS)
    )

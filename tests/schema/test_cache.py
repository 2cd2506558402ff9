import multiprocessing
import os
import pickle

import pytest
from helpers import built, plain
from torch.utils.data import ConcatDataset, DataLoader

import textfields as tf

SEEN = []


def define(behaviour=str.split):
    @tf.register("tests.watched")
    def watched(text):
        if text.startswith("row"):
            SEEN.append(text)
            with open(os.environ["WATCHED"], "a") as log:
                log.write(".")
        return behaviour(text)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHED", str(tmp_path / "log"))
    (tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f"row {'a ' * n},{n % 2}\n" for n in range(9))
    )
    define()
    return tf.read_csv(tmp_path / "rows.csv")


def schema(rows, **options):
    return built(tf.Schema(text=tf.Field("tests.watched", **options), label=tf.LabelField()), *rows)


def encodes(schema, rows, path):
    """Whether caching reads the rows. Either way, the cache must hold what processing gives."""
    SEEN.clear()
    data = schema.cache(rows, path)
    read = bool(SEEN)
    assert plain(schema.process(data)) == plain(schema.process(rows))
    return read


def test_it_is_reused_only_when_everything_matches(rows, tmp_path):
    path = tmp_path / "cache"
    assert encodes(schema(rows), rows, path)
    assert not encodes(schema(rows), tf.read_csv(tmp_path / "rows.csv"), path)
    assert not encodes(schema(rows, padding_side="left"), rows, path)
    assert encodes(schema(rows, max_length=2), rows, path)
    assert encodes(schema(rows), rows, path)
    define(lambda text: text.lower().split())
    assert encodes(schema(rows), rows, path)
    (tmp_path / "rows.csv").write_text((tmp_path / "rows.csv").read_text().replace(",0", ",1", 1))
    changed = tf.read_csv(tmp_path / "rows.csv")
    assert encodes(schema(changed), changed, path)
    assert encodes(schema(changed), list(changed), path) and encodes(
        schema(changed), list(changed), path
    )


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:1000] + b"\7" + b[1001:]])
def test_a_damaged_cache_is_built_again(rows, tmp_path, damage):
    path = tmp_path / "cache"
    schema(rows).cache(rows, path)
    path.write_bytes(damage(path.read_bytes()))
    assert encodes(schema(rows), rows, path)


def test_another_file_is_never_overwritten(rows, tmp_path):
    schema(rows).save(tmp_path / "schema.safetensors")
    for path in (tmp_path / "rows.csv", tmp_path / "schema.safetensors"):
        before = path.read_bytes()
        with pytest.raises(tf.UsageError, match="not a cache"):
            schema(rows).cache(rows, path)
        assert path.read_bytes() == before


def test_another_schema_and_a_rewritten_file_are_refused(rows, tmp_path):
    data = schema(rows).cache(rows, tmp_path / "cache")
    pickled, other = pickle.dumps(data), schema(rows, eos_token="<eos>")
    assert len(pickled) < 400
    for use in (lambda: other.process(data), lambda: tf.Loader(data, other, batch_size=1)):
        with pytest.raises(tf.StateError, match="'text' was cached with another vocabulary"):
            use()
    other.cache(rows, tmp_path / "cache")
    assert data.lengths.tolist() == list(range(1, 10))
    with pytest.raises(tf.StateError, match="rewritten"):
        len(pickle.loads(pickled))


def test_it_can_be_split_and_concatenated(rows):
    ours = schema(rows)
    data = ConcatDataset([ours.cache(rows[:4]), tf.split(ours.cache(rows[4:]), [1.0])[0]])
    [batch] = DataLoader(data, batch_size=9, collate_fn=ours.collator(), num_workers=1)
    assert plain(batch) == plain(ours.process(rows))


def test_of_several_processes_that_ask_at_once_one_builds(rows, tmp_path):
    ours, context = schema(rows), multiprocessing.get_context("fork")
    (tmp_path / "log").unlink()
    start = context.Barrier(4)

    def ask():
        start.wait()
        assert len(ours.cache(rows, tmp_path / "cache")) == 9

    processes = [context.Process(target=ask) for _ in range(4)]
    for process in processes:
        process.start()
    assert [process.join() or process.exitcode for process in processes] == [0] * 4
    assert (tmp_path / "log").read_text() == "." * 9


def test_its_size(tmp_path):
    rows = [{"a": "w " * 12, "b": "w " * 8, "label": n % 2} for n in range(5000)]
    ours = built(tf.Schema(a=tf.Field(), b=tf.Field(), label=tf.LabelField()), *rows)
    assert ours.cache(iter(rows), tmp_path / "cache").lengths.shape == (5000, 2)
    assert (tmp_path / "cache").stat().st_size <= 5000 * (5 * 20 + 16 * 3)


def test_arrays_of_two_shapes_are_refused_however_far_apart():
    rows = [{"x": [[1, 2]]}] * 64 + [{"x": [[1, 2, 3]]}] * 5
    with pytest.raises(tf.DataError, match="row 64"):
        tf.Schema(x=tf.ArrayField()).cache(rows)


def test_a_schema_that_reads_other_columns_is_refused():
    words, rows = tf.Field(), [{"de": "hund", "en": "dog"}]
    data = built(tf.Schema(src=("de", words), trg=("en", words)), *rows).cache(rows)
    with pytest.raises(tf.StateError, match="column"):
        tf.Schema(src=("en", words), trg=("de", words)).process(data)
    with pytest.raises(tf.UsageError, match="not with one field"):
        tf.Loader(data, words, batch_size=1)

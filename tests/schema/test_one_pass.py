"""`build_and_cache` gives what `build_vocab` and then `cache` give, from one reading of the rows."""

import contextlib
import copy
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chats
import own
import pytest
import torch
from helpers import script
from hypothesis import Phase, event, given, settings
from hypothesis import strategies as st

import textfields as tf
from textfields._arrays import kernel
from textfields._data import chunks
from textfields._schema import one_pass

EXAMPLES = int(os.environ.get("TEXTFIELDS_TEST_EXAMPLES", 8))
SEEN = []
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and resource limits")


@tf.register("tests.noting_split")
def noting_split(text):
    SEEN.append(text)
    return text.split()


@tf.register("tests.one_pass.Reversed")
class Reversed(tf.Field):
    def to_ragged(self, values):
        return super().to_ragged([value[::-1] for value in values])


def options(**choices):
    return st.fixed_dictionaries({}, optional={n: st.sampled_from(c) for n, c in choices.items()})


WORDS = st.lists(
    st.sampled_from(
        ["a", "A", "b", "cat", "Cat", "é", "ΟΣ", "猫", "<pad>", "<unk>", "<s>", "x" * 13]
    ),
    max_size=7,
)


@st.composite
def one_row(draw):
    words, other = draw(WORDS), draw(WORDS)
    tags = [draw(st.sampled_from(["O", "B-X", "I-X", "B-Y"])) for _ in words]
    label = draw(st.sampled_from(["yes", "no", "maybe", None, " "]))
    return {
        "text": " ".join(words),
        "words": words,
        "other": " ".join(other),
        "gappy": " ".join(other) or None,
        "items": [" ".join(words[:2]), *other],
        "tags": tags,
        "gappy_tags": [None if tag == "B-Y" else tag for tag in tags],
        "spans": [(0, len(words[0]), label or "X")] if words and label != " " else [],
        "span": (0, len(words[0])) if words else None,
        "label": len(words) % 3,
        "gappy_label": label,
        "labels": other,
        "numbers": [len(word) for word in words],
    }


ROWS = st.builds(
    lambda head, count, tail: (head * 64)[:count] + tail,  # the first chunk has 64 rows
    st.lists(one_row(), min_size=1, max_size=4),
    st.sampled_from([64, 3]),
    st.lists(one_row(), max_size=4),
)
BUILDING = options(min_freq=[2, 30], max_size=[3, 0], specials=[["cat", "[X]"]])
UNKNOWN = st.sampled_from(
    [{}, {"on_unknown": "drop"}, {"hash_buckets": 3}, {"on_unknown": "error"}, {"unk_token": None}]
)
NGRAMS = ["word_ngrams", "char_ngrams", tf.Step("stop_words", words=["a"]), "lower"]
STEPS = options(
    tokenize=["words", "chars", "basic_english", noting_split],
    lower=[True],
    normalize=["strip_accents"],
    transform=NGRAMS,
    on_empty=["unk", "error"],
)
MARKS = options(bos_token=["<s>"], eos_token=["</s>"])
CUTS = st.sampled_from(
    [
        {},
        {"max_length": 4},
        {"max_length": 4, "truncation_side": "left"},
        {"max_length": 4, "overlap": 1},
    ]
)
GIVEN = ["<unk>", "<pad>", "<s>", "</s>", "cat"]


def texts(draw):
    chosen = draw(STEPS) | draw(UNKNOWN) | draw(MARKS) | draw(CUTS)
    return {"text": ("gappy", tf.Field(missing="", **chosen)), "label": tf.LabelField()}


def bags(draw):
    chosen = draw(STEPS) | draw(UNKNOWN) | draw(options(weighting=["tfidf"], vocab=[GIVEN]))
    return {"bag": (("text", "gappy"), tf.BagField(join=" ", missing="b", **chosen))}


def shared(draw):
    field = tf.Field(**draw(UNKNOWN) | draw(options(max_length=[4])), eos_token="</s>")
    return {
        "text": field,
        "other": field,
        "prompt": (tf.Prompt("Q: {other}"), field),
        "items": tf.ListField(field, **draw(options(max_items=[2]))),
        "completion": (("other", "text"), tf.CompletionField(field)),
    }


def lists(draw):
    field = tf.Field(**draw(STEPS) | draw(UNKNOWN) | draw(MARKS) | draw(options(max_length=[3])))
    return {"items": tf.ListField(field), "text": tf.Field(**draw(CUTS))}


def followers(draw):
    chosen = draw(MARKS) | draw(CUTS) | draw(options(lower=[True], on_empty=["unk"]))
    chosen |= draw(options(vocab=[GIVEN], transform=["lower"], hash_buckets=[2]))
    letters = draw(MARKS) | draw(options(lower=[True], max_length=[3], unk_token=[None]))
    readers = [("text", {}), ("words", {"tokenize": None}), ("words", {"pretokenize": "chars"})]
    column, reading = draw(st.sampled_from(readers))
    return {
        "chars": tf.CharField("text", **letters),
        "text": (column, tf.Field(**reading, **chosen)),
        "tags": tf.TagField("text", **draw(options(classes=[["O", "I-X", "B-Y", "B-X"]]))),
        "gappy_tags": tf.TagField("text", on_unknown="ignore", **draw(options(classes=[["O"]]))),
        "entities": ("tags", tf.EntityField("text")),
        "label": tf.LabelField(),
    }


def spans(draw):
    return {
        "text": tf.Field(**draw(MARKS) | draw(CUTS) | {"bos_token": "<s>"}),
        "spans": tf.EntityField("text", **draw(options(subwords=["all"]))),
        "span": tf.SpanField("text", allow_none=True),
    }


def others(draw):
    return {
        "gappy_label": tf.LabelField(on_unknown="ignore", **draw(options(classes=[["yes"]]))),
        "labels": ("tags", tf.MultiLabelField()),
        "tags": tf.TagField(),
        "chars": ("words", tf.CharField(**draw(MARKS))),
        "number": ("label", tf.NumberField()),
        "numbers": tf.ArrayField(max_length=3),
        "raw": ("items", tf.RawField()),
        "text": tf.Field(**draw(CUTS)),
    }


def users_own(draw):
    return {
        "centered": ("label", own.Centered()),
        "text": Reversed(**draw(options(max_length=[3]))),
        "tags": tf.TagField("text"),
        "other": tf.Field(**draw(CUTS)),
    }


def outcome(work, schema, folder):
    """The bytes of the saved schema, with its counts, and of the cache. Or the kind of error."""
    try:
        work(path := Path(folder) / f"{id(schema)}.cache")
    except tf.TextFieldsError as error:
        return type(error)
    schema.save(saved := Path(folder) / "schema.safetensors")
    return schema.fingerprint, saved.read_bytes(), path.read_bytes()


def in_two_passes(schema, rows, path=None, only=None, **building):
    schema.build_vocab(rows, only=only, **building)
    return schema.cache(rows, path, only=only)


def compare(make, rows, feed=iter, executor=None, **building):
    one, two = make(), make()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        expected = outcome(lambda path: in_two_passes(two, rows, path, **building), two, folder)
        found = outcome(
            lambda path: one.build_and_cache(feed(rows), path, executor=executor, **building),
            one,
            folder,
        )
    assert found == expected
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize(
    "fields", [texts, bags, shared, lists, followers, spans, others, users_own]
)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(data=st.data(), rows=ROWS, building=BUILDING, has_threads=st.booleans())
def test_one_pass_gives_the_files_of_two(fields, is_native, data, rows, building, has_threads):
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(kernel, "ENABLED", kernel.ENABLED and is_native)
        patch.setattr(chunks, "_count_cores", lambda: 1)
        patch.setattr(os, "fsync", lambda descriptor: None)
        try:
            schema = tf.Schema(fields(data.draw))
        except tf.UsageError:  # options that contradict each other
            return
        executor = stack.enter_context(ThreadPoolExecutor(2)) if has_threads else None
        found = compare(lambda: copy.deepcopy(schema), rows, executor=executor, **building)
    event("files" if isinstance(found, tuple) else found.__name__)


LINES = [
    {"text": f"the cat {n % 7} sat on mat{n % 50}", "tags": ["O", "B-X", *"OOOO"], "label": n % 3}
    for n in range(200)
]


def with_followers(text):
    tags = tf.EntityField("text", subwords="all")
    return tf.Schema(text=text, tags=tags, words=("text", tf.Field()), label=tf.LabelField())


@pytest.mark.parametrize("feed", [iter, list])
def test_a_tokenizer_is_trained_beside_other_fields(feed):
    cut = {"pretokenize": "whitespace", "max_length": 8, "overlap": 2}
    found = compare(lambda: with_followers(tf.SubwordField(vocab_size=24, **cut)), LINES, feed)
    assert isinstance(found, tuple)


def test_given_tokenizers_and_chats_are_encoded_as_they_are_read(tmp_path):
    chat = chats.chat_field()
    trained = tf.SubwordField(vocab_size=24)
    trained.build_vocab(row["text"] for row in LINES)
    (model := tmp_path / "m.model").write_bytes(trained._learned.engine.content.tobytes())

    def make():
        text = tf.SubwordField.from_sentencepiece(model, pretokenize="whitespace", max_length=8)
        return tf.Schema(with_followers(text), chat=(("text", "text"), chat))

    assert isinstance(compare(make, LINES), tuple)
    assert isinstance(compare(make, LINES, only=["text", "chat"]), tuple)


def test_options_for_single_fields_vectors_and_only(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("cat 1 2\nsat 3 4\n")
    building = {"vectors": vectors, "per_field": {"words": {"max_size": 2}}}
    assert isinstance(compare(lambda: with_followers(tf.Field()), LINES, **building), tuple)
    windows = {"max_length": 3, "overlap": 1}
    found = compare(lambda: with_followers(tf.Field(**windows)), LINES, only=["tags", "label"])
    assert isinstance(found, tuple)


@pytest.mark.parametrize("cores", [1, 2])
def test_drafts_that_move_to_disk_and_threads_of_our_own(cores, monkeypatch):
    monkeypatch.setattr(chunks, "_count_cores", lambda: cores)
    monkeypatch.setattr(chunks, "_MAX_ROWS", 20)
    monkeypatch.setattr(one_pass, "_IN_MEMORY", 100)
    chars = {"chars": tf.CharField("text", bos_token="<w>", eos_token="</w>")}
    found = compare(lambda: tf.Schema(with_followers(tf.Field()), **copy.deepcopy(chars)), LINES)
    assert isinstance(found, tuple)


def test_each_text_is_tokenized_once():
    schema = tf.Schema(with_followers(tf.Field(noting_split)), chars=tf.CharField("text"))
    SEEN.clear()
    assert len(schema.build_and_cache(row for row in LINES)) == len(LINES)
    assert [text for text in SEEN if text.startswith("the cat ")] == [row["text"] for row in LINES]


def test_a_later_cache_call_reuses_the_file(tmp_path):
    (tmp_path / "rows.csv").write_text("text\na b\nb\n")
    rows, path = tf.read_csv(tmp_path / "rows.csv"), tmp_path / "rows.cache"
    (schema := tf.Schema(text=tf.Field())).build_and_cache(rows, path)
    written = path.stat().st_ino
    schema.cache(rows, path), tf.Schema(text=tf.Field()).build_and_cache(rows, path)
    assert path.stat().st_ino == written


@pytest.mark.parametrize(
    ("field", "cell", "building"),
    [
        (tf.Field(own.fussy), "stop", {}),
        (tf.LabelField(), " ", {}),
        (tf.NumberField(), "many", {}),
        (tf.Field(on_unknown="error"), "1 rare", {"min_freq": 2}),
        (tf.BagField(on_unknown="drop", on_empty="error"), "rare", {"min_freq": 2}),
        (own.Centered(), "many", {}),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_file", [True, False])
def test_a_bad_row_is_named_as_in_two_passes_and_nothing_is_left(
    field, cell, building, is_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100)
    lines = ["text,value", *(f"a b,{cell if n == 150 else 1}" for n in range(200))]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    rows, errors = tf.read_csv(tmp_path / "rows.csv"), []
    for work in (in_two_passes, tf.Schema.build_and_cache):
        schema = tf.Schema(text=tf.Field(), value=copy.deepcopy(field))
        given_rows = rows if is_file else list(rows) if work is in_two_passes else iter(list(rows))
        with pytest.raises(tf.DataError) as caught:
            work(schema, given_rows, tmp_path / "out/rows.cache", **building)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]
    assert f"{'rows.csv, line 152' if is_file else 'row 150'}, column 'value'" in errors[1]
    assert schema.fingerprint == tf.Schema(text=tf.Field(), value=field).fingerprint
    assert schema["text"].vocab is None and not os.listdir(tmp_path / "out")


def test_a_prompt_checks_its_cells_against_the_new_special_tokens():
    def make():
        return tf.Schema(text=(tf.Prompt("[Q] {text}"), tf.Field()))

    assert compare(make, [{"text": "a [Q]"}], specials=["[Q]"]) is tf.DataError
    assert isinstance(compare(make, [{"text": "a"}], specials=["[Q]"]), tuple)


def test_refusals_come_before_the_rows_are_read(tmp_path):
    rows, schema = iter(LINES), tf.Schema(text=tf.Field())
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(tf.UsageError, match="exists and is not a cache"):
        schema.build_and_cache(rows, tmp_path / "notes")
    with pytest.raises(tf.UsageError, match="min_freq"):
        schema.build_and_cache(rows, min_frequency=2)
    assert len(list(rows)) == len(LINES)
    with pytest.raises(tf.DataError, match="build_and_cache got no rows"):
        schema.build_and_cache([])


def test_values_that_cannot_be_set_aside_are_refused():
    class Local(float):
        pass

    with pytest.raises(tf.UsageError, match="Give 'x' plain values, or call build_vocab and then"):
        tf.Schema(x=own.Centered()).build_and_cache([{"x": Local(1)}])


def test_the_ids_of_an_attached_model_stay_and_so_does_its_cache(tmp_path):
    schema, path = tf.Schema(text=tf.Field()), tmp_path / "rows.cache"
    model = tf.attach(torch.nn.Linear(1, 1), schema)
    schema.build_and_cache(["a b"], path)
    before = schema.fingerprint, path.read_bytes()
    with pytest.raises(tf.StateError, match="attached to a model"):
        schema.build_and_cache(["c"], path)
    assert (schema.fingerprint, path.read_bytes()) == before and model.state_dict()


@posix_only
@pytest.mark.parametrize("in_memory", [100, 2**24], ids=["for drafts", "for the cache"])
def test_a_full_disk_leaves_the_schema_unbuilt_and_no_file(in_memory, tmp_path, monkeypatch):
    import resource

    monkeypatch.setattr(one_pass, "_IN_MEMORY", in_memory)
    schema, limits = with_followers(tf.Field()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            schema.build_and_cache(LINES, tmp_path / "rows.cache")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert schema.fingerprint == with_followers(tf.Field()).fingerprint
    assert not os.listdir(tmp_path)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("moment", ["pickle.load", "os.fsync"])
def test_a_kill_leaves_the_earlier_cache_whole(moment, tmp_path, monkeypatch):
    with_followers(tf.Field()).build_and_cache(LINES[:50], path := tmp_path / "rows.cache")
    before = path.read_bytes()
    if not (pid := os.fork()):
        try:
            monkeypatch.setattr(moment, lambda _: os.kill(os.getpid(), signal.SIGKILL))
            with_followers(tf.Field()).build_and_cache(LINES, path)
        finally:
            os._exit(0)
    assert os.WIFSIGNALED(os.waitpid(pid, 0)[1]) and path.read_bytes() == before
    assert len(with_followers(tf.Field()).build_and_cache(LINES, path)) == len(LINES)


ELSEWHERE = """
    import multiprocessing, pathlib
    from concurrent.futures import ProcessPoolExecutor
    from dask.distributed import Client, LocalCluster
    import textfields as tf
    from textfields._data import chunks

    def run(name, executor=None):
        schema = tf.Schema(
            text=tf.Field(lower=True, max_length=30, overlap=2),
            chars=tf.CharField("text", eos_token="</w>"),
            bag=("text", tf.BagField(transform="word_ngrams", weighting="tfidf")),
            label=tf.LabelField(),
        )
        rows = tf.read_csv("rows.csv")
        if name == "two passes":
            schema.build_vocab(rows, min_freq=2), schema.cache(rows, f"{name}.cache")
        else:
            schema.build_and_cache(rows, f"{name}.cache", min_freq=2, executor=executor)
        schema.save(f"{name}.safetensors")

    if __name__ == "__main__":
        lines = [f"{n} {'Wörd ' * (n % 40)}{n // 31},{n // 4000}" for n in range(12_000)]
        pathlib.Path("rows.csv").write_text("\\n".join(["text,label", *lines]), encoding="utf-8")
        chunks.CHUNK_BYTES = 2**18
        run("two passes")
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            run("processes", pool)
        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False}, local_directory=".",
        ) as cluster, Client(cluster) as client:
            run("dask", client.get_executor())
"""


@pytest.mark.slow
def test_two_processes_and_dask_give_the_files_of_two_passes(tmp_path):
    script(tmp_path, ELSEWHERE)
    for suffix in (".cache", ".safetensors"):
        names = ("two passes", "processes", "dask")
        assert len({(tmp_path / f"{name}{suffix}").read_bytes() for name in names}) == 1

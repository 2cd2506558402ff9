"""Every kind of field and of row source gives the same batches on every route.

To add a kind, add one entry to `CASES`; for a view of a cache, to `VIEWS`.
"""

import csv
import functools
import gzip
import importlib.resources
import json
import multiprocessing
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import chats
import own
import pytest
import torch
from helpers import plain
from torch.utils.data import ConcatDataset, DataLoader, Subset

import textfields as tf
from textfields._utils import registry

TEXTS = ["The cat sat", "a #dog, a cat", "né à São Paulo", "a", "the dog sat on the #mat today"]
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS, "xyxzy", strict=True)]
TAGGED = [{"tokens": t.split(), "tags": ["BO"[len(w) % 2] for w in t.split()]} for t in TEXTS]


def text_and_label():
    return tf.Schema(text=tf.Field("words", lower=True), label=tf.LabelField())


def tokens_and_tags():
    return tf.Schema(tokens=tf.Field(None, max_length=4), tags=tf.TagField(follows="tokens"))


class Case(NamedTuple):
    schema: Callable[[], tf.Schema] = text_and_label  # makes it unbuilt
    rows: Sequence[Any] = ROWS
    # `source(rows, folder)` gives the same rows as a reader, a dataset or a function.
    source: Callable[..., Any] = lambda rows, folder: rows
    collator: Mapping[str, Any] = {}  # options of `schema.collator`
    imports: Sequence[str] = ()  # modules that the case needs; it is skipped without them
    packing: Mapping[str, Any] = {}  # options of `pack`, if the routes are to take packed rows


def column(make_field, values, **more):
    """A case for one field."""
    return Case(lambda: tf.Schema(x=make_field()), [{"x": value} for value in values], **more)


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def read_csv(rows, folder):
    with gzip.open(folder / "rows.csv.gz", "wt", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return tf.read_csv(folder / "rows.csv.gz")


def read_jsonl(rows, folder):
    shards = {"a.jsonl": rows[:3], "b.jsonl": rows[3:]}
    return tf.read_jsonl([write(folder / n, map(json.dumps, part)) for n, part in shards.items()])


def read_lines(rows, folder):
    return own.Named("text", tf.read_lines(write(folder / "rows", [r["text"] for r in rows])))


def read_parallel(rows, folder):
    return tf.read_parallel(**{n: write(folder / n, [row[n] for row in rows]) for n in rows[0]})


def read_conll(rows, folder):
    sentences = ["".join(map("{} {}\n".format, row["tokens"], row["tags"])) for row in rows]
    return tf.read_conll(write(folder / "rows", sentences))


def read_conllu(rows, folder):
    line = "{}\t{}\t_\t{}\t_\t_\t0\t_\t_\t_\n".format
    sentences = ["".join(map(line, range(1, 99), row["form"], row["upos"])) for row in rows]
    return tf.read_conllu(write(folder / "rows", sentences))


def read_parquet(rows, folder):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "rows", row_group_size=2)
    return tf.read_parquet(folder / "rows")


def read_folder(rows, folder):
    for index, row in enumerate(rows):
        (folder / row["label"]).mkdir(exist_ok=True)
        write(folder / row["label"] / f"{index}.txt", [row["text"]])
    return tf.read_folder(folder)


def question_and_choices():
    words = tf.Field(own.hashtags, max_length=3, padding_side="left")
    return tf.Schema(choices=tf.ListField(words, max_items=3), text=words)


ENTITIES = [{"text": text, "entities": [(0, len(text.split()[0]), "X")]} for text in TEXTS]
ANSWERS = [{"question": "a", "context": text, "answer": (0, 1)} for text in TEXTS]


def entities():
    text = subwords(pretokenize="words", max_length=6, overlap=2)
    return tf.Schema(text=text, entities=tf.EntityField(follows="text"))


def answers():
    text = subwords(pairs=True, bos_token="<s>", max_length=9, overlap=1, padding_side="left")
    return tf.Schema(text=(("question", "context"), text), answer=tf.SpanField(follows="text"))


def partitioned(rows, folder):
    import pyarrow.parquet

    for index, row in enumerate(rows):
        table = pyarrow.Table.from_pylist([row])
        pyarrow.parquet.write_to_dataset(table, folder / "rows" / str(index), ["label"])
    return tf.read_parquet(folder / "rows")


def arrow_table(rows, folder):
    import pyarrow

    return pyarrow.concat_tables(map(pyarrow.Table.from_pylist, (rows[:2], rows[2:])))


def polars_frame(rows, folder):
    import polars

    return polars.DataFrame(rows)


def data_frame(rows, folder):
    import pandas

    return pandas.DataFrame(rows, index=range(len(rows), 0, -1))


def subwords(**options):
    return tf.SubwordField(vocab_size=40, model_type="bpe", **options)


def completions():
    field = tf.CompletionField(subwords(eos_token="</s>"))
    return tf.Schema(x=((tf.Prompt("Q: {text}\nA:"), "label"), field))


CASES = {
    # Kinds of field
    "Field": column(lambda: tf.Field("words", eos_token="<eos>", max_length=4), [*TEXTS, ""]),
    "Field, own step": column(lambda: tf.Field(own.hashtags, batch_first=False), TEXTS),
    "SubwordField": column(subwords, TEXTS, imports=["sentencepiece"]),
    "SubwordField, pairs": Case(
        lambda: tf.Schema(pair=(("text", "label"), subwords(pairs=True, max_length=9))),
        imports=["sentencepiece"],
    ),
    "ChatField": column(chats.chat_field, chats.CHATS, imports=["tokenizers", "jinja2"]),
    "ChatField, pairs": Case(
        lambda: tf.Schema(chat=(("text", "label"), chats.chat_field(pad_to_multiple_of=8))),
        imports=["tokenizers", "jinja2"],
    ),
    "Prompt": Case(lambda: tf.Schema(x=(tf.Prompt("{label}: {text}"), tf.Field("words")))),
    "CompletionField": Case(completions, source=read_jsonl, imports=["sentencepiece"]),
    "CompletionField, packed": Case(completions, imports=["sentencepiece"], packing={"length": 48}),
    "LabelField": column(tf.LabelField, [3, 1, 3, 2, 1]),
    "MultiLabelField": column(lambda: tf.MultiLabelField(","), ["a,b", "b", "", "c,a", "c"]),
    "TagField": Case(tokens_and_tags, TAGGED),
    "CharField": Case(lambda: tf.Schema(text=tf.Field(), chars=tf.CharField(follows="text"))),
    "BagField": column(lambda: tf.BagField(transform="char_ngrams"), TEXTS),
    "NumberField": column(tf.NumberField, [1, "2.5", -3, 0, 1e9]),
    "ArrayField": column(lambda: tf.ArrayField(pad_value=-1), [[1, 2], [3], [], [4, 5, 6], [7]]),
    "Field, joined": Case(
        lambda: tf.Schema(
            text=(
                ("title", "text"),
                tf.Field(tf.Step("words", joiners=True), missing="?", join=" "),
            ),
            chars=tf.CharField(follows="text"),
        ),
        [
            {"title": title, "text": text}
            for title, text in zip([None, *"👍🏽ab"], TEXTS, strict=True)
        ],
    ),
    "SubwordField, joined": column(
        lambda: subwords(missing="", join=": "),
        [TEXTS[:2], None, [None, TEXTS[2]], TEXTS[3], TEXTS],
        imports=["sentencepiece"],
    ),
    "ListField, flat": Case(
        question_and_choices,
        [{"text": text, "choices": TEXTS[n:]} for n, text in enumerate(TEXTS)],
        collator={"inputs": "choices"},
    ),
    "ArrayField, strings": column(tf.ArrayField, [["0", "2"], ["1.5"], [], ["4", 5], ["7"]]),
    "NumberField, missing": column(lambda: tf.NumberField(missing=-1), [1, None, "", 2, 3]),
    "LabelField, missing": column(lambda: tf.LabelField(on_unknown="ignore"), [*"aba", None, "c"]),
    "MultiLabelField, indicators": Case(
        lambda: tf.Schema(y=(("rude", "spam"), tf.MultiLabelField(indicators=True))),
        [{"rude": a, "spam": b} for a, b in ["10", "01", "00", "11", "10"]],
    ),
    "BagField, tfidf": column(lambda: tf.BagField("words", weighting="tfidf"), [*TEXTS, ""]),
    "ListField": Case(
        question_and_choices, [{"text": text, "choices": TEXTS[:n]} for n, text in enumerate(TEXTS)]
    ),
    "ListField, pairs": column(
        lambda: tf.ListField(subwords(pairs=True, max_length=9)),
        [(text, TEXTS[n:]) for n, text in enumerate(TEXTS)],
        imports=["sentencepiece"],
    ),
    "RawField": column(tf.RawField, ["a", 1, None, {"b": [2]}, 0.5]),
    "BaseField": column(lambda: own.Centered(scale=2), [1, 2, 6, 3, 3]),
    "EntityField, windows": Case(entities, ENTITIES),
    "SpanField, flat": Case(
        answers, ANSWERS, collator={"inputs": "text", "labels": "answer", "check": False}
    ),
    "only": Case(collator={"only": ["label"]}),
    # Kinds of row source. A reader's case has its name, with anything more after a comma.
    "tuples": Case(source=lambda rows, _: [tuple(row.values()) for row in rows]),
    "read_csv": Case(source=read_csv),
    "read_jsonl": Case(source=read_jsonl),
    "read_lines": Case(lambda: tf.Schema(text=tf.Field()), source=read_lines),
    "read_parallel": Case(source=read_parallel),
    "read_conll": Case(tokens_and_tags, TAGGED, read_conll),
    "read_conllu": Case(
        lambda: tf.Schema(form=tf.Field(None), upos=tf.TagField(follows="form")),
        [{"form": row["tokens"], "upos": row["tags"]} for row in TAGGED],
        read_conllu,
    ),
    "read_parquet": Case(source=read_parquet, imports=["pyarrow"]),
    "read_folder": Case(rows=sorted(ROWS, key=lambda row: row["label"]), source=read_folder),
    "slice of a reader": Case(source=lambda rows, folder: read_jsonl(rows * 2, folder)[5:]),
    "read_parquet, partitioned": Case(source=partitioned, imports=["pyarrow"]),
    "pyarrow Table": Case(source=arrow_table, imports=["pyarrow"]),
    "polars DataFrame": Case(source=polars_frame, imports=["polars"]),
    "pack": Case(lambda: tf.Schema(text=tf.Field()), source=read_jsonl, packing={"length": 5}),
    "pack, chats": column(
        chats.chat_field,
        chats.CHATS,
        collator={"inputs": "x", "labels": "x", "check": False},
        imports=["tokenizers", "jinja2"],
        packing={"length": 96},
    ),
    "DataFrame": Case(source=data_frame, imports=["pandas"]),
    "Dataset": Case(source=lambda rows, _: ConcatDataset([Subset(rows, [0, 1]), rows[2:]])),
    "IterableDataset": Case(source=lambda rows, _: own.Stream(rows)),
}


class Job:
    """A case, built. It is compared with the same schema's work on a plain list of its rows."""

    def __init__(self, case, folder, executor):
        self.case, self.folder, self.executor = case, folder, executor
        self.raw, self.schema = case.source(case.rows, folder), case.schema()
        self.schema.build_vocab(self.raw)
        reference = case.schema()
        reference.build_vocab(case.rows)
        self.data, self.rows = self.raw, case.rows
        if case.packing:
            self.data = self.cache(self.schema)
            self.rows = tf.pack(reference.cache(case.rows), **case.packing)
        self.whole = reference.collator(**case.collator)(self.rows)
        self.in_twos = list(self.loader(self.rows, reference))

    def cache(self, schema, path=None, executor=None):
        cache = schema.cache(self.raw, path, executor=executor)
        return tf.pack(cache, **self.case.packing) if self.case.packing else cache

    def collator(self, schema=None):
        return (schema or self.schema).collator(**self.case.collator)

    def loader(self, data, schema=None, batch_size=2, **options):
        if self.case.collator.keys() - {"only"}:
            return tf.Loader(data, self.collator(schema), batch_size=batch_size, **options)
        options |= self.case.collator
        return tf.Loader(data, schema or self.schema, batch_size=batch_size, **options)

    def check_whole(self, batch):
        assert plain(dict(batch)) == plain(dict(self.whole))

    def check_in_twos(self, batches):
        assert [plain(dict(b)) for b in batches] == [plain(dict(b)) for b in self.in_twos]

    def check_loader(self, batches):
        assert plain(list(batches)) == plain(self.in_twos)  # with their indices


def by_process(job):
    if job.case.collator.keys() - {"only"}:  # `process` has no such options
        assert plain(job.schema.process(job.data)) == plain(job.schema.process(job.rows))
    else:
        job.check_whole(job.schema.process(job.data, **job.case.collator))


def by_collator(job):
    job.check_whole(job.collator()(job.data))


def by_loader(job):
    [batch] = job.loader(job.data, batch_size=1000)
    job.check_whole(batch)
    assert list(dict.fromkeys(batch.indices)) == list(range(len(job.rows)))
    job.check_loader(job.loader(job.data))


def by_workers(method, job):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {method}")
    count = 2 if method == "fork" else 1
    job.check_loader(job.loader(job.data, num_workers=count, multiprocessing_context=method))


def by_spawned_process(job):
    """One spawned process serves all cases, since starting it takes seconds. See also the last test."""
    job.check_loader(job.executor.submit(list, job.loader(job.data)).result())


def by_cache(job):
    for path in (None, job.folder / "cache", job.folder / "cache"):  # the last may be reused
        cache = job.cache(job.schema, path)
        job.check_whole(job.collator()(cache))
        job.check_in_twos(DataLoader(cache, batch_size=2, collate_fn=job.collator()))
        job.check_loader(job.loader(cache))


def by_executor(job):
    schema = job.case.schema()
    schema.build_vocab(job.raw, executor=job.executor)
    assert schema.fingerprint == job.schema.fingerprint
    job.check_loader(job.loader(job.cache(schema, executor=job.executor), schema))


def by_saving(job):
    for name in ("schema.pt", "schema.safetensors"):
        job.schema.save(job.folder / name)
        job.check_whole(job.collator(tf.Schema.load(job.folder / name))(job.data))


def by_attaching(job):
    torch.save(tf.attach(torch.nn.Linear(1, 1), job.schema).state_dict(), job.folder / "model.pt")
    schema = tf.Schema.load(job.folder / "model.pt")
    tf.attach(torch.nn.Linear(1, 1), schema).load_state_dict(torch.load(job.folder / "model.pt"))
    job.check_whole(job.collator(schema)(job.data))


ROUTES = {
    "process": by_process,
    "collator": by_collator,
    "Loader": by_loader,
    "fork": functools.partial(by_workers, "fork"),
    "forkserver": functools.partial(by_workers, "forkserver"),
    "spawn": by_spawned_process,
    "cache": by_cache,
    "executor": by_executor,
    "saved": by_saving,
    "attached": by_attaching,
}


@pytest.fixture(scope="module")
def executor():
    multiprocessing.set_forkserver_preload(
        ["torch", "textfields"]
    )  # so that its workers start fast
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def get_job(executor, tmp_path_factory):
    @functools.cache
    def get(name):
        for module in CASES[name].imports:
            pytest.importorskip(module)
        return Job(CASES[name], tmp_path_factory.mktemp("routes"), executor)

    return get


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_every_route_gives_the_same_batches(name, route, get_job):
    ROUTES[route](get_job(name))


# Each view holds all the rows of a cache, in order.
VIEWS = {
    "split": lambda cache: tf.split(cache, [1.0])[0],
    "Subset": lambda cache: Subset(Subset(cache, range(len(cache))[::-1]), range(len(cache))[::-1]),
    "ConcatDataset": lambda cache: ConcatDataset(
        [Subset(cache, [0]), Subset(cache, range(1, len(cache)))]
    ),
    "list": list,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", CASES)
def test_every_view_of_a_cache_gives_the_same_batches(name, view, get_job):
    job = get_job(name)
    cache = job.cache(job.schema)
    data = VIEWS[view](cache)
    job.check_whole(job.collator()(data))
    job.check_in_twos(DataLoader(data, batch_size=2, collate_fn=job.collator()))
    job.check_loader(job.loader(data))
    job.check_loader(job.executor.submit(list, job.loader(data)).result())

    other, options = job.cache(job.schema), {"shares": [0.7, 0.3], "shuffle": True}
    expected = plain(list(job.loader([cache, other], **options)))
    assert plain(list(job.loader([data, VIEWS[view](other)], **options))) == expected


def test_every_kind_of_field_and_reader_has_a_case():
    for path in importlib.resources.files(tf).iterdir():  # a public module may register more kinds
        if not path.name.startswith("_") and (path.is_dir() or path.name.endswith(".py")):
            importlib.import_module(f"textfields.{path.name.removesuffix('.py')}")
    entries = [registry.look_up(name) for name in registry.list_names()]
    classes = [e.target for e in entries if e.built_in and isinstance(e.target, type)]
    kinds = {kind.__name__ for kind in classes if issubclass(kind, tf.BaseField)}
    readers = {name for name in tf.__all__ if name.startswith("read_")}
    assert {"Field", "read_csv"} <= kinds | readers
    assert (kinds | readers) - {name.partition(",")[0] for name in CASES} == set()


@pytest.mark.parametrize("name", ["read_csv", "pack", "EntityField, windows"])
def test_a_mixture_gives_the_same_batches_in_workers_that_were_not_forked(name, get_job):
    job = get_job(name)
    options = {"shares": [0.7, 0.3], "shuffle": True, "steps_per_epoch": 4}
    expected = plain(list(job.loader([job.rows, job.rows], **options)))
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    options |= {"num_workers": 1, "multiprocessing_context": method}
    assert plain(list(job.loader([job.data, job.data], **options))) == expected


def test_a_loader_spawns_its_own_workers(get_job):
    by_workers("spawn", get_job("read_csv"))


@pytest.mark.skipif(os.environ.get("PYTHONHASHSEED", "").isdigit(), reason="sets have one order")
@pytest.mark.skipif(os.name == "nt", reason="Windows has no forkserver")
@pytest.mark.usefixtures("executor")
def test_a_set_is_sorted_in_workers_that_were_not_forked_from_this_process():
    texts = {f"text {n}" for n in range(40)}
    options = {"batch_size": 4, "num_workers": 2, "multiprocessing_context": "forkserver"}
    loader = tf.Loader(texts, tf.RawField(), **options)
    assert [text for batch in loader for text in batch] == sorted(texts)

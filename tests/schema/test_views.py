"""A view of a cache acts as the cache does: `split`, `Subset`, `ConcatDataset`, a list, a mixture."""

import collections
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from helpers import plain
from torch.utils.data import ConcatDataset, DataLoader, Subset

import textfields as tf
from textfields._loading import mixing
from textfields._schema.user_data import find_encoded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# One row in ten is rare. Texts have from one to three windows.
ROWS = [
    {"text": " ".join(f"w{n + at}" for at in range(1 + n % 7)), "y": "rare" if n % 10 == 3 else "z"}
    for n in range(40)
]
VIEWS = {
    "split": lambda cache: tf.split(cache, [1.0])[0],
    "Subset": lambda cache: Subset(cache, range(len(cache))),
    "Subset, negative": lambda cache: Subset(cache, torch.arange(-len(cache), 0)),
    "ConcatDataset": lambda cache: ConcatDataset([cache]),
    "list": list,
    "nested": lambda cache: tf.split(
        ConcatDataset([Subset(list(cache), range(len(cache)))]), [1.0]
    )[0],
    "wrapper": lambda cache: Wrapper(cache),
}


class Wrapper:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def make_schema(rows=ROWS, tokenize="whitespace", **options):
    schema = tf.Schema(text=tf.Field(tokenize, **options), y=tf.LabelField())
    schema.build_vocab(rows)
    return schema


@pytest.fixture
def windows():
    return make_schema(max_length=3, overlap=1)


def batches(data, schema, **options):
    return plain(list(tf.Loader(data, schema, **{"batch_size": 7} | options)))


def indices(loader):
    return [index for batch in loader for index in batch.indices]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"only": ["y"]}, {"shuffle": True, "balance": "y"}], ids=str
)
def test_a_view_of_windows_gives_the_batches_of_the_cache(view, options, windows):
    cache = windows.cache(ROWS)
    assert len(cache) > len(ROWS)
    assert batches(VIEWS[view](cache), windows, **options) == batches(cache, windows, **options)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_cached_again_with_its_source_rows(view, windows):
    again = windows.cache(VIEWS[view](windows.cache(ROWS)))
    assert batches(again, windows) == batches(ROWS, windows)


@pytest.mark.parametrize("pool_size", [7, 1000])
def test_a_stream_of_cached_windows_keeps_their_source_rows(pool_size, windows):
    cache = windows.cache(ROWS)
    assert batches(lambda: iter(cache), windows, pool_size=pool_size) == batches(cache, windows)


def test_balance_draws_the_classes_of_a_view_equally(windows):
    part = tf.split(windows.cache(ROWS), [0.8, 0.2], stratify="y")[0]
    loader = tf.Loader(part, windows, batch_size=10, shuffle=True, balance="y", steps_per_epoch=9)
    assert collections.Counter(ROWS[at]["y"] for at in indices(loader)) == {"rare": 45, "z": 45}


def test_a_window_of_a_subset_has_the_number_of_its_text(windows):
    cache = windows.cache(ROWS)
    sources, chosen = indices(tf.Loader(cache, windows, batch_size=5)), [50, 3, 3, 20]
    expected = [sources[at] for at in chosen]
    assert indices(tf.Loader(Subset(cache, chosen), windows, batch_size=3)) == expected
    assert indices(DataLoader(Subset(cache, chosen), 3, collate_fn=windows.collator())) == expected


def test_without_windows_indices_count_the_rows_of_the_view():
    schema, chosen = make_schema(), [30, 2, 2, 7]
    cached, raw = Subset(schema.cache(ROWS), chosen), Subset(ROWS, chosen)
    assert batches(cached, schema, batch_size=3) == batches(raw, schema, batch_size=3)
    assert indices(tf.Loader(cached, schema, batch_size=3)) == [0, 1, 2, 3]


@pytest.mark.parametrize("stratify", [None, "y"])
@pytest.mark.parametrize("view", ["Subset", "ConcatDataset", "list", "bare"])
def test_split_keeps_the_windows_of_a_text_together(view, stratify, windows):
    data = VIEWS.get(view, lambda cache: cache)(windows.cache(ROWS))
    numbered = [row | {"n": n} for n, row in enumerate(ROWS)]
    parts = (tf.split(rows, [30, 10], stratify=stratify, seed=3) for rows in (data, numbered))
    for cached, raw in zip(*parts, strict=True):
        expected = [raw[at]["n"] for at in indices(tf.Loader(raw, windows, batch_size=9))]
        assert (
            indices(tf.Loader(pickle.loads(pickle.dumps(cached)), windows, batch_size=9))
            == expected
        )


def test_joined_caches_count_their_source_rows_end_to_end(windows):
    caches = [windows.cache(ROWS[:13]), windows.cache(ROWS[13:])]
    config = {"batch_size": 7, "shuffle": True, "shares": [0.5, 0.5]}
    validation = tf.Loader.from_config(caches, windows, config, shuffle=False)
    assert plain(list(validation)) == batches(ROWS, windows)
    assert batches(ConcatDataset(caches), windows, shuffle=True) == batches(
        ROWS, windows, shuffle=True
    )
    assert windows.process(ConcatDataset(caches)).indices == windows.process(ROWS).indices


def test_parts_of_one_cache_keep_its_source_rows_when_they_are_joined(windows):
    folds = tf.split(windows.cache(ROWS), [0.5, 0.25, 0.25])
    each = [indices(tf.Loader(fold, windows, batch_size=7)) for fold in folds]
    assert indices(tf.Loader(ConcatDataset(folds[1:]), windows, batch_size=7)) == each[1] + each[2]
    mixed = tf.Loader(folds[1:], windows, batch_size=7, shuffle=True, shares=[0.5, 0.5])
    assert set(indices(mixed)) <= {*each[1], *each[2]}


def test_a_subset_may_get_other_indices_between_passes():
    schema = make_schema()
    loader = tf.Loader(subset := Subset(schema.cache(ROWS), [0, 1]), schema, batch_size=2)
    list(loader)
    subset.indices = [5, 6]
    assert plain(list(loader)) == batches(ROWS[5:7], schema)


def test_a_worker_is_sent_one_copy_of_a_temporary_cache():
    cache = make_schema().cache(ROWS * 100)
    data = Subset(cache, [0, 1])
    assert len(ForkingPickler.dumps([data, find_encoded(data)])) < 1.1 * len(pickle.dumps(cache))


def test_a_subset_with_a_bad_index_is_refused():
    schema = make_schema()
    with pytest.raises(tf.UsageError, match="among its 40 rows"):
        tf.Loader(Subset(schema.cache(ROWS), [0, 40]), schema, batch_size=2)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_a_stale_cache_is_refused_inside_a_view(view, is_packed):
    separator = [" "]

    @tf.register(f"views.step{list(VIEWS).index(view)}{is_packed:d}")
    def step(text):
        return text.split(separator[0])

    schema = tf.Schema(text=tf.Field(step))
    schema.build_vocab(ROWS)

    def make():
        return tf.pack(schema.cache(ROWS), 8) if is_packed else schema.cache(ROWS)

    stale = VIEWS[view](make())
    assert batches(stale, schema)
    separator[0] = "e"
    schema = tf.Schema(text=tf.Field(step, vocab=schema["text"].vocab))
    uses = [
        lambda: batches(stale, schema),
        lambda: batches([make(), stale], schema, shares=[0.5, 0.5], shuffle=True),
        lambda: batches(lambda: (stale[at] for at in range(3)), schema),
        lambda: list(DataLoader(stale, collate_fn=schema.collator())),
        lambda: schema.cache(stale),
    ]
    for use in uses[:1] + uses[1 + (view == "wrapper") :]:  # a wrapper counts as raw in a mixture
        with pytest.raises(tf.StateError, match="cached before its step"):
            use()
    assert batches(VIEWS[view](make()), schema)


@pytest.mark.parametrize("options", [{}, {"max_length": 3, "overlap": 1}], ids=["whole", "windows"])
class TestRawRowsThatChange:
    @pytest.mark.parametrize("wrap", [lambda rows: rows, Wrapper])
    def test_an_appended_row_is_refused(self, options, wrap):
        rows = list(ROWS)
        list(loader := tf.Loader(wrap(rows), make_schema(**options), batch_size=7))
        rows.append(ROWS[0])
        with pytest.raises(tf.UsageError, match="The data had"):
            list(loader)

    def test_an_edited_row_shows(self, options):
        rows, schema = [dict(row) for row in ROWS], make_schema(**options)
        list(loader := tf.Loader(rows, schema, batch_size=7))
        rows[0]["text"] = "w9"
        assert plain(list(loader)) == batches(rows, schema) != batches(ROWS, schema)

    @pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: Subset(rows, range(40))])
    def test_a_rewritten_file_is_refused(self, options, wrap, tmp_path):
        lines = ["text,y", *(f"{row['text']},{row['y']}" for row in ROWS)]
        (path := tmp_path / "rows.csv").write_text("\n".join(lines))
        list(loader := tf.Loader(wrap(tf.read_csv(path)), make_schema(**options), batch_size=7))
        path.write_text("\n".join(lines).replace("w1", "w22"))
        with pytest.raises(tf.DataError, match="has changed"):
            list(loader)

    def test_an_arrow_table_shows_a_change_in_the_array_under_it(self, options):
        pa = pytest.importorskip("pyarrow")
        numbers = np.zeros(len(ROWS))
        table = pa.table({"text": [row["text"] for row in ROWS], "n": numbers})
        schema = tf.Schema(text=make_schema(**options)["text"], n=tf.NumberField())
        loader = tf.Loader(table, schema, batch_size=7, shuffle=True)
        assert {n for batch in loader for n in batch["n"].tolist()} == {0}
        numbers[:] = 5
        assert {n for batch in loader for n in batch["n"].tolist()} == {5}


def test_a_cache_of_windows_is_not_reused_for_their_texts(windows, tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,y\nw1 w2 w3 w4,z\nw2 w3 w4 w5,rare\n")
    reader, target = tf.read_csv(path), tmp_path / "cache"
    for _ in range(2):
        assert len(windows.cache(windows.cache(reader), target, only=["y"])) == 4
        assert len(windows.cache(reader, target, only=["y"])) == 2


def test_a_batch_of_a_mixture_looks_only_at_the_files_that_it_reads(tmp_path, monkeypatch):
    schema = make_schema()
    caches = [schema.cache(ROWS[:2], tmp_path / str(n)) for n in range(50)]
    each = iter(tf.Loader(caches, schema, batch_size=2, shuffle=True, shares=[0.02] * 50))
    next(each)
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *given, **more: calls.append(1) or stat(*given, **more))
    next(each)
    assert 1 <= len(calls) <= 4  # two rows, and two looks at a file that is read for the first time


def test_a_mixture_refuses_to_count_its_way_to_a_far_epoch():
    options = {"max_tokens": 20, "shuffle": True, "balance": "y", "steps_per_epoch": 4}
    loader = tf.Loader(ROWS, make_schema(), **options)
    loader.set_epoch(30)
    assert len(list(loader)) == 4
    loader.set_epoch(mixing.MAX_REPLAYED // 2)
    with pytest.raises(tf.UsageError, match=r"too far from .*load_state_dict"):
        list(loader)


def test_an_epoch_too_large_to_plan_is_refused():
    options = {"batch_size": 256, "shuffle": True, "balance": "y", "steps_per_epoch": 10**6}
    with pytest.raises(tf.UsageError, match="Lower steps_per_epoch"):
        list(tf.Loader(ROWS, make_schema(), **options))

"""Every row of an iterable dataset arrives exactly once, or the pass is refused."""

import itertools
import os
import random

import numpy as np
import pytest
import torch
from helpers import built
from own import Stream
from torch.utils.data import IterableDataset

import textfields as tf

pytestmark = pytest.mark.filterwarnings("error::UserWarning:.*test_same_order")

FIELD = tf.RawField()
SCHEMA = tf.Schema(n=tf.NumberField())
ROWS = [{"n": n} for n in range(10)]


def values(data, **options):
    loader = tf.Loader(data, FIELD, **{"batch_size": 4, "shuffle": True} | options)
    return [value for batch in loader for value in batch]


@pytest.mark.parametrize(
    "make_row", [int, lambda n: {"x": torch.tensor([n]), "y": object()}], ids=["plain", "tensors"]
)
def test_workers_that_see_other_orders_raise(make_row):
    def unseeded():
        return map(make_row, np.random.default_rng().permutation(50).tolist())

    with pytest.raises(tf.DataError, match="different orders.*Sort sets"):
        values(unseeded, num_workers=2)


def test_a_file_that_forked_workers_share_raises(tmp_path):
    (tmp_path / "rows").write_text("row\n" * 9)
    with open(tmp_path / "rows") as file, pytest.raises(tf.DataError, match="inside __iter__"):
        values(Stream(file), num_workers=2, multiprocessing_context="fork")


def test_an_endless_dataset_that_differs_is_refused():
    loader = tf.Loader(
        lambda: itertools.count(os.getpid()), FIELD, batch_size=8, num_workers=2, steps_per_epoch=20
    )
    with pytest.raises(tf.DataError, match="first 16 rows.*differ among workers"):
        list(loader)


@pytest.mark.parametrize("seed", [None, 0])
def test_a_long_stream_that_shuffles_itself_needs_a_seed(seed):
    def shuffled():
        return np.random.default_rng(seed).permutation(9999).tolist()

    options = {"num_workers": 2, "steps_per_epoch": 10, "pool_size": 20}
    if seed is None:
        with pytest.raises(tf.DataError, match="differ among workers.*row_rng"):
            values(shuffled, **options)
    else:
        assert sorted(values(shuffled, **options)) == sorted(shuffled()[:40])


def test_rows_of_objects_are_compared_by_content():
    def rows():
        ballast = [str(n) for n in range(1000 + os.getpid() % 2 * 999)]  # so that addresses differ
        return [np.array([f"text {n}", len(ballast) > 0], object) for n in range(20)]

    assert len(values(rows, num_workers=2)) == 20


def test_augmentation_by_row_rng_is_no_difference():
    def augmented():
        return ((n, tf.row_rng().random(), np.ones(2), object) for n in range(70))

    assert sorted(row[0] for row in values(augmented, num_workers=2)) == list(range(70))


@pytest.mark.parametrize(
    "shuffled",
    [
        lambda: random.sample(range(50), 50),
        lambda: np.random.permutation(50).tolist(),
        lambda: torch.randperm(50).tolist(),
    ],
)
def test_ranks_without_workers_share_a_seed_and_keep_their_own(shuffled):
    def draw_after(work, seed):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        return work(), (random.random(), np.random.random(), torch.rand(1).item())

    seen = []
    for rank in (0, 1):
        share, draws = draw_after(lambda r=rank: values(shuffled, rank=r, world_size=2), rank)
        assert draws == draw_after(list, rank)[1]
        seen += share
    assert sorted(seen) == list(range(50))


def test_a_set_of_texts_is_sorted_for_ranks_and_left_alone_otherwise(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    texts = {f"text {n}" for n in range(40)}
    assert values(texts, shuffle=False) == list(texts)
    shares = [values(texts, shuffle=False, batch_size=1, rank=r, world_size=2) for r in (0, 1)]
    assert shares == [sorted(texts)[::2], sorted(texts)[1::2]]


@pytest.mark.parametrize("make", [lambda: (row for row in ROWS), lambda: map(dict, ROWS)])
def test_an_iterator_that_build_vocab_used_up_raises_and_the_cache_stays(make, tmp_path):
    schema, path = built(tf.Schema(n=tf.LabelField()), *ROWS), tmp_path / "cache"
    schema.cache(ROWS, path)
    before = path.read_bytes()
    schema.build_vocab(rows := make())
    for use in (
        lambda: list(tf.Loader(rows, schema, batch_size=2)),
        lambda: schema.cache(rows, path),
        lambda: schema.process(rows),
        lambda: schema.build_vocab(ROWS, rows),
    ):
        with pytest.raises(tf.DataError, match="used up by an earlier pass.*only once"):
            use()
    assert path.read_bytes() == before


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_dataset_that_returns_one_iterator_raises_in_the_second_epoch(options):
    loader = tf.Loader(Stream(iter(ROWS)), SCHEMA, batch_size=1, **options)
    assert len(list(loader)) == 10
    with pytest.raises(tf.DataError, match="used up"):
        list(loader)


def test_a_generator_that_was_partly_read_is_refused():
    loader = tf.Loader(Stream(row for row in ROWS), SCHEMA, batch_size=2)
    next(iter(loader))  # as Lightning's sanity check does
    with pytest.raises(tf.DataError, match="miss the rows that an earlier pass took"):
        list(loader)


def test_iterators_that_start_again_are_fine(tmp_path):
    class Rewinding(IterableDataset):
        def __iter__(self):
            self.rows = iter(ROWS)
            return self

        def __next__(self):
            return next(self.rows)

    loader = tf.Loader(lambda rows=Rewinding(): rows, SCHEMA, batch_size=1)  # noqa: B008
    assert len(list(loader)) == len(list(loader)) == 10
    (tmp_path / "rows").write_text("a\nb\n")
    with open(tmp_path / "rows") as file:
        field = tf.Field()
        field.build_vocab(file)
        file.seek(0)
        assert len(list(tf.Loader(file, field, batch_size=1))) == 2


def test_any_other_empty_pass_warns():
    used_up = iter(ROWS)
    list(used_up)
    for data, options in [(used_up, {}), ([], {}), (ROWS, {"drop_last": True})]:
        with pytest.warns(UserWarning, match="gave no batches"):
            assert list(tf.Loader(data, SCHEMA, batch_size=11, **options)) == []


@pytest.mark.filterwarnings("error")
def test_an_iterator_with_no_rows_is_refused_and_an_empty_list_is_not():
    with pytest.raises(tf.DataError, match="cache got no rows"):
        SCHEMA.cache(iter([]))
    with pytest.raises(tf.DataError, match="build_vocab got no rows from source 1"):
        tf.Schema(n=tf.LabelField()).build_vocab(ROWS, iter([]))
    assert len(SCHEMA.cache([])) == 0
    tf.Schema(n=tf.LabelField()).build_vocab(ROWS, [])


@pytest.mark.parametrize("data", [ROWS, Stream(ROWS)])
def test_a_rank_or_a_resumed_epoch_with_nothing_left_does_not_warn(data):
    assert list(tf.Loader(data, SCHEMA, batch_size=10, rank=1, world_size=2)) == []
    loader = tf.Loader(data, SCHEMA, batch_size=10)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == []

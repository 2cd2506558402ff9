"""Smaller promises of docs/batching.md."""

import itertools
import json
import os
import pickle
import threading

import pytest
from helpers import built, plain
from own import Numbers

import textfields as tf
from textfields._data import chunks

ROWS = [{"a": "w " * (1 + n % 10), "b": "w " * (1 + n // 10)} for n in range(100)]
SCHEMA = built(tf.Schema(a=tf.Field(), b=tf.Field()), *ROWS)
NUMBERS = tf.Schema(n=tf.NumberField(dtype="int64"))


def indices(batches):
    return [batch.indices for batch in batches]


@pytest.mark.parametrize(("sort_by", "unpadded"), [(None, "a"), ("a", "a"), ("b", "b")])
def test_sort_by_chooses_the_output_that_is_bucketed(sort_by, unpadded):
    loader = tf.Loader(ROWS, SCHEMA, batch_size=10, bucket=True, sort_by=sort_by)
    assert all(batch[unpadded].mask.all() for batch in loader)


def test_the_default_noise():
    def plan(**options):
        return list(tf.BucketSampler(range(1000, 1200), batch_size=10, **options))

    assert plan() == plan(noise=0.05) != plan(noise=0)


def test_a_state_is_small_whatever_the_data():
    assert len(json.dumps(tf.Loader(ROWS * 50, SCHEMA, max_tokens=99).state_dict())) < 1000


def test_a_state_is_refused_after_a_files_bytes_changed(tmp_path):
    def loader(content):
        (tmp_path / content).write_text(content)
        return tf.Loader(tf.read_lines(tmp_path / content), SCHEMA["a"], batch_size=1)

    with pytest.raises(tf.StateError, match="rows are not the same"):
        loader("unknown").load_state_dict(loader("strange").state_dict())


def test_a_temporary_cache_pickles_its_data_and_another_its_path(tmp_path):
    temporary, kept = SCHEMA.cache(ROWS), SCHEMA.cache(ROWS, tmp_path / "cache")
    assert len(pickle.dumps(kept)) < 1000 < len(pickle.dumps(temporary))
    assert plain(SCHEMA.process(pickle.loads(pickle.dumps(temporary)))) == plain(
        SCHEMA.process(ROWS)
    )


def test_a_sampler_stays_in_its_epoch():
    sampler = tf.BucketSampler(range(50), batch_size=5)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


def test_without_repeat_each_epoch_starts_again_and_is_filled():
    def epochs(steps):
        loader = tf.Loader(Numbers(0, 3), NUMBERS, batch_size=1, steps_per_epoch=steps)
        return [[batch["n"].item() for batch in loader] for _ in range(2)]

    assert epochs(2) == [[0, 1]] * 2 and epochs(4) == [[0, 1, 2, 0]] * 2


def test_shuffled_indices_count_within_the_shard():
    for batch in tf.Loader([Numbers(0, 9), Numbers(100, 109)], NUMBERS, batch_size=4, shuffle=True):
        assert batch.indices == (batch["n"] % 100).tolist()


def test_with_enough_shards_each_is_opened_once():
    opened = []
    shards = [lambda n=n: opened.append(n) or Numbers(n, n + 1) for n in range(4)]
    for rank in (0, 1):
        list(tf.Loader(shards, NUMBERS, batch_size=1, shuffle=True, rank=rank, world_size=2))
    assert sorted(opened) == [0, 1, 2, 3]


def test_a_dataset_that_shards_itself_by_rank_is_read_whole_with_a_world_size_of_one():
    loader = tf.Loader(Numbers(0, 5), NUMBERS, batch_size=2, world_size=1)
    assert list(itertools.chain(*indices(loader))) == list(range(5))


def test_the_default_pool_has_ten_thousand_rows():
    counter = itertools.count()
    next(iter(tf.Loader(counter, tf.RawField(), batch_size=10, shuffle=True)))
    assert next(counter) == 10_000


def test_no_more_than_eight_threads_are_used(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    eight = threading.Barrier(8, timeout=60)

    def job(chunk):
        eight.wait()
        return threading.get_ident()

    assert len(set(chunks.over_chunks(job, [["row"]] * 32, "test", use_threads=True))) == 8

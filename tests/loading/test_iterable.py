import itertools
import random

import pytest
from helpers import plain
from own import Numbers
from torch.utils.data import ChainDataset

import textfields as tf

NUMBERS = tf.Schema(n=tf.NumberField(dtype="int64"))

SCHEMA = tf.Schema(n=tf.NumberField(dtype="int64"), x=tf.ArrayField())


def loader(stream=None, **options):
    options = {"batch_size": 4, "shuffle": True, "pool_size": 12} | options
    return tf.Loader(Numbers(0, 50) if stream is None else stream, SCHEMA, **options)


def numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


@pytest.mark.parametrize(
    "stream",
    [
        Numbers(0, 50),
        Numbers(0, 50, shards_itself=True),
        [Numbers(0, 7), Numbers(7, 50)],
        ChainDataset([Numbers(*ends) for ends in itertools.pairwise([0, 1, 9, 9, 20, 50])]),
    ],
)
def test_two_workers_and_two_ranks_give_each_row_once(stream):
    shares = [numbers(loader(stream, num_workers=2, rank=rank, world_size=2)) for rank in (0, 1)]
    assert sorted(shares[0] + shares[1]) == list(range(50)) and all(shares)


def test_it_is_reopened_each_epoch_in_a_new_order():
    batches = loader(num_workers=2, persistent_workers=True)
    first, second = numbers(batches), numbers(batches)
    assert first != second and sorted(first) == sorted(second) == list(range(50))
    assert numbers(loader(shuffle=False)) == list(range(50))


def test_the_pool_is_bounded_and_bucketed():
    read = []

    def endless():
        for row in Numbers(0, 10**9):
            read.append(row)
            yield row

    batch = next(iter(loader(endless, pool_size=100)))
    assert len(read) == 100 and batch["x"].mask.all()


def test_no_false_length():
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader())
    assert len(loader(steps_per_epoch=7)) == 7


def test_steps_per_epoch_gives_ranks_equal_counts():
    shards = [Numbers(0, 3), Numbers(3, 50)]
    for rank in (0, 1):
        assert len(list(loader(shards, steps_per_epoch=5, rank=rank, world_size=2))) == 5
    with pytest.raises(tf.DataError, match="no batch for rank 1"):
        list(loader(Numbers(0, 1), steps_per_epoch=5, rank=1, world_size=2))


def test_repeat_runs_on_from_epoch_to_epoch():
    endless = numbers(itertools.islice(loader(repeat=True), 26))
    assert sorted(endless) == sorted(2 * list(range(50)))
    in_epochs = loader(repeat=True, steps_per_epoch=2)
    assert [n for _ in range(13) for n in numbers(in_epochs)] == endless


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": None, "max_tokens": 15},
        {"steps_per_epoch": 9, "repeat": False},
        {"steps_per_epoch": 5, "repeat": True},
        {"num_workers": 2, "batch_size": 7},
    ],
)
def test_resume_at_every_step(options):
    def train(state=None):
        batches = loader([Numbers(0, 5), Numbers(5, 26)], **options)
        if state:
            batches.load_state_dict(state)
        return [(plain(b), batches.state_dict()) for _ in range(batches.epoch, 2) for b in batches]

    unbroken = train()
    for step, (_, state) in enumerate(unbroken, 1):
        assert train(state) == unbroken[step:]


def test_a_state_of_other_workers_is_refused():
    with pytest.raises(tf.StateError, match="'num_workers' is 0"):
        loader(num_workers=1).load_state_dict(loader().state_dict())


def test_a_generator_serves_once():
    once = loader(iter(Numbers(0, 9)))
    assert sorted(numbers(once)) == list(range(9))
    with pytest.raises(tf.UsageError, match="second pass.*function that makes it"):
        list(once)
    with pytest.raises(tf.UsageError, match="Workers cannot share"):
        loader(iter(Numbers(0, 9)), num_workers=1)


def test_a_bad_row_is_named():
    def rows():
        yield from Numbers(0, 3)
        yield {"n": None, "x": []}

    def broken():
        yield from Numbers(0, 2)
        raise OSError("gone")

    with pytest.raises(tf.DataError, match="shard 1, row 3, column 'n'"):
        list(loader([Numbers(0, 5), rows], num_workers=1))
    with pytest.raises(tf.DataError, match="row 2: the stream raised OSError"):
        list(loader(broken))


def test_without_shuffling_workers_keep_the_order_of_the_shards():
    batches = list(loader([Numbers(0, 7), Numbers(7, 30)], shuffle=False, num_workers=2))
    assert (
        numbers(batches)
        == [index for batch in batches for index in batch.indices]
        == list(range(30))
    )


def test_a_stream_that_shuffles_itself_loses_no_row():
    def shuffled():
        return iter(random.sample(list(Numbers(0, 50)), 50))

    assert sorted(numbers(loader(shuffled, num_workers=2))) == list(range(50))


def test_a_state_with_other_lengths_is_refused():
    shorter = tf.Schema(SCHEMA, x=tf.ArrayField(max_length=2))
    other = tf.Loader(Numbers(0, 50), shorter, batch_size=4, shuffle=True, pool_size=12)
    with pytest.raises(tf.StateError, match="options for length"):
        other.load_state_dict(loader().state_dict())


def indices(batches):
    return [batch.indices for batch in batches]


def test_without_repeat_each_epoch_starts_again_and_is_filled():
    def epochs(steps):
        loader = tf.Loader(
            Numbers(0, 3), NUMBERS, batch_size=1, steps_per_epoch=steps, repeat=False
        )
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

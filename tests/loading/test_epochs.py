"""What each epoch holds: after a pass that was left, from a stream, and under a token budget."""

import itertools
import json
import pickle

import numpy as np
import pytest
from helpers import ROOT, built
from hypothesis import given, settings
from hypothesis import strategies as st

import textfields as tf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [
    {"text": "w " * (1 + n * n % 17), "n": n, "list": ["w " * (1 + n * 3 % 7)] * (1 + n % 5)}
    for n in range(40)
]
SCHEMA = built(
    tf.Schema(text=tf.Field(), n=tf.NumberField(dtype="int64"), list=tf.ListField(tf.Field())),
    *ROWS,
)
TEXT, LIST = {"only": ["text", "n"], "max_tokens": 40}, {"only": ["list", "n"], "max_tokens": 70}
PARTS, SHARES = [ROWS[:9], ROWS[9:]], {"shares": [0.5, 0.5]}


def stream():
    return iter(ROWS)


def loader(data=ROWS, **options):
    return tf.Loader(data, SCHEMA, **{"shuffle": True} | options)


def numbers(batches, count=None):
    return [batch["n"].tolist() for batch in itertools.islice(batches, count)]


def flat(batches):
    return sorted(itertools.chain(*batches))


@pytest.mark.parametrize("data", [ROWS, stream])
@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 3}])
def test_a_pass_that_is_left_ends_its_epoch_and_a_look_does_not(data, ranks):
    whole, left = (loader(data, batch_size=2, **ranks) for _ in range(2))
    epochs = [numbers(whole) for _ in range(3)]
    next(iter(left))
    assert [numbers(left, 2) for _ in range(3)] == [epoch[:2] for epoch in epochs]
    assert epochs[0][:2] != epochs[1][:2]


def test_set_epoch_and_resuming_choose_after_a_pass_was_left():
    whole, left = loader(batch_size=2), loader(batch_size=2)
    first, second = numbers(whole), numbers(whole)
    numbers(left, 3)
    state = left.state_dict()
    assert numbers(pickle.loads(pickle.dumps(left))) == second
    left.set_epoch(0)
    assert numbers(left, 5) == first[:5]
    left.load_state_dict(state)
    assert numbers(left) == first[3:]


@pytest.mark.parametrize("make", [lambda: stream, stream], ids=["function", "iterator"])
def test_a_stream_with_steps_continues(make):
    batches = loader(make(), batch_size=2, steps_per_epoch=4, pool_size=10)
    assert flat(rows for _ in range(5) for rows in numbers(batches)) == list(range(40))


def test_a_stream_whose_epochs_are_left_early_is_not_read_again():
    options = {"batch_size": 2, "steps_per_epoch": 4, "pool_size": 10}
    whole, left = loader(stream, **options), loader(stream(), **options)
    assert [numbers(left, 2) for _ in range(5)] == [numbers(whole)[:2] for _ in range(5)]


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 1, "multiprocessing_context": "fork"}], ids=["main", "worker"]
)
@pytest.mark.parametrize("beside", [[], [lambda: ["c"]]], ids=["alone", "a shard"])
def test_a_file_must_be_opened_for_each_pass(options, beside, tmp_path):
    (path := tmp_path / "rows").write_text("a\nb\n")

    def reopened():
        with open(path) as file:
            yield from file

    with open(path) as file:
        sound, once = (
            tf.Loader([rows, *beside], tf.RawField(), batch_size=1, **options)
            for rows in (reopened, lambda: (line for line in file))
        )
        assert list(once) == list(sound) == list(sound)
        with pytest.raises(tf.DataError, match="had rows before.*inside __iter__"):
            list(once)


def test_a_shard_that_is_always_empty_is_fine():
    batches = loader([stream, lambda: iter([])], batch_size=4)
    assert flat(numbers(batches)) == flat(numbers(batches)) == list(range(40))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=80),
    st.integers(30, 200),
    st.none() | st.integers(1, 9),
    st.sampled_from([0, 0.05, 1]),
)
def test_a_samplers_epochs_are_equally_long_whole_and_within_the_budget(
    lengths, max_tokens, batch_size, noise
):
    sampler = tf.BucketSampler(lengths, max_tokens=max_tokens, batch_size=batch_size, noise=noise)
    count = len(sampler)
    for epoch in range(6):
        sampler.set_epoch(epoch)
        batches = list(sampler)
        assert len(batches) == len(sampler) == count and flat(batches) == list(range(len(lengths)))
        for rows in batches:
            assert 0 < len(rows) <= (batch_size or 80)
            assert len(rows) * max(max(lengths[row]) for row in rows) <= max_tokens


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("bucket", [False, True])
@pytest.mark.parametrize(
    ("data", "options"),
    [(ROWS, TEXT), (ROWS, LIST), (PARTS, TEXT | SHARES), (PARTS, LIST | SHARES)],
    ids=["texts", "lists", "mixed texts", "mixed lists"],
)
def test_a_loaders_epochs_are_equally_long(data, options, bucket, world_size):
    ranks = [
        loader(data, bucket=bucket, noise=0.5, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    count = len(ranks[0])
    epochs = [[numbers(rank) for rank in ranks] for _ in range(8)]
    assert {len(own) for epoch in epochs for own in epoch} == {count}
    assert len(set(map(str, epochs))) == 8
    if data is ROWS:
        assert all(set(flat(itertools.chain(*epoch))) == set(range(40)) for epoch in epochs)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("data", [ROWS, SCHEMA.cache(ROWS), stream], ids=["raw", "cache", "stream"])
def test_lists_keep_to_the_budget(data, shuffle):
    batches = loader(data, shuffle=shuffle, **LIST)
    for _ in range(3):
        epoch = list(batches)
        assert 60 < max(batch["list"].ids.numel() for batch in epoch) <= 70
        assert flat(numbers(epoch)) == list(range(40))


def test_empty_lists_count_with_their_padding():
    field = built(tf.ListField(tf.Field(min_width=5)), ["a"])
    assert [batch.ids.numel() for batch in tf.Loader([[]] * 4, field, max_tokens=10)] == [10, 10]


def test_given_lengths_that_understate_a_batch_of_lists_warn():
    rows = [{"n": 0, "list": ["w"] * 30}, {"n": 1, "list": ["w " * 30]}]
    with pytest.warns(UserWarning, match="1,800 cells, over max_tokens=70"):
        list(loader(rows, lengths=[30, 30], **LIST))


# Each state is from the release of format 2, after the first batch of epoch 3.
OLD_STATES = json.loads((ROOT / "tests/formats/2/loader_states.json").read_text())
OLD_LOADERS = {
    "budget": (ROWS, TEXT | {"bucket": False}),
    "mixture": (PARTS, TEXT | SHARES),
    "lists": (ROWS, LIST),
    "lists in order": (ROWS, LIST | {"shuffle": False}),
    "mixed lists": (PARTS, LIST | SHARES | {"steps_per_epoch": 6}),
    "stream of lists": (stream, LIST),
    "stream": (stream, {"only": ["n"], "batch_size": 2, "steps_per_epoch": 5, "pool_size": 10}),
}


@pytest.mark.parametrize("name", OLD_LOADERS)
def test_an_old_state_finishes_its_epoch_and_later_ones_are_right(name):
    (data, options), old = OLD_LOADERS[name], OLD_STATES[name]
    resumed, again = loader(data, **options), loader(data, **options)
    resumed.load_state_dict(old["state"])
    batches = iter(resumed)
    assert next(batches)["n"].tolist() == old["rest"][0]
    again.load_state_dict(json.loads(json.dumps(resumed.state_dict())))
    assert numbers(batches) == numbers(again) == old["rest"][1:]

    later = [list(resumed) for _ in range(3)]
    assert [*map(numbers, later)] == [numbers(again) for _ in range(3)]
    if "lists" in name:
        assert max(batch["list"].ids.numel() for epoch in later for batch in epoch) <= 70
    else:
        assert set(map(len, later)) == {1 + len(old["rest"])}
    if name == "stream":
        assert flat(numbers(itertools.chain(*later))) == list(range(10, 40))


def test_damaged_progress_is_refused():
    batches = loader(**TEXT)
    with pytest.raises(tf.StateError, match="damaged"):
        batches.load_state_dict(batches.state_dict() | {"progress": {"old_epoch": "3"}})


class Dataset:
    def __init__(self, make_text):
        self.make_text = make_text

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return {"text": self.make_text(index)}


WINDOWS = built(tf.Schema(text=tf.Field(max_length=2, overlap=1)), {"text": "a b c"})


def windows(batches):
    return [row for batch in batches for row in batch["text"].ids.tolist()]


@pytest.mark.parametrize(
    "wrap",
    [lambda rows: Dataset(lambda n: rows[n]["text"]), lambda rows: tf.split(rows, [5, 1])[0]],
)
def test_with_windows_an_edit_inside_a_dataset_shows(wrap):
    data = wrap(rows := [{"text": "a a a"} for _ in range(6)])
    before = windows(batches := tf.Loader(data, WINDOWS, batch_size=4))
    rows[2]["text"] = rows[3]["text"] = "a b c"
    assert windows(batches) == windows(tf.Loader(data, WINDOWS, batch_size=4)) != before


def test_with_windows_augmentation_differs_by_epoch_and_resumes():
    def make():
        data = Dataset(lambda _: " ".join(tf.row_rng().permutation(list("abc"))))
        return tf.Loader(data, WINDOWS, batch_size=4, bucket=True)

    batches, resumed = make(), make()
    first, second = windows(batches), windows(batches)
    resumed.load_state_dict(batches.state_dict())
    assert first != second and windows(resumed) == windows(batches)


def test_augmentation_that_changes_the_number_of_windows_needs_a_cache():
    data = Dataset(lambda _: "a " * tf.row_rng().integers(1, 50))
    batches, cached = (tf.Loader(d, WINDOWS, batch_size=99) for d in (data, WINDOWS.cache(data)))
    assert np.array_equal(windows(cached), windows(cached)) and windows(batches)
    with pytest.raises(tf.UsageError, match=r"windows, and now has.*schema.cache\(rows\)"):
        list(batches)

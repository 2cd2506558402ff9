"""BucketSampler, and Loader on rows that have numbers."""

import itertools
import json
import multiprocessing

import hypothesis.strategies as st
import numpy as np
import own
import pandas as pd
import pytest
import torch
from helpers import built, plain
from hypothesis import given
from torch.utils.data import DataLoader

import textfields as tf
from textfields import BucketSampler, Loader

TWO_TEXTS = [{"a": "w " * (1 + n % 10), "b": "w " * (1 + n // 10)} for n in range(100)]


ROWS = [{"text": "w " * (1 + n * 7 % 11), "n": n} for n in range(30)]
SCHEMA = built(tf.Schema(text=tf.Field(), n=tf.NumberField(dtype="int64")), *ROWS)


def loader(rows=ROWS, **options):
    return Loader(rows, SCHEMA, **{"batch_size": 3, "shuffle": True} | options)


def indices(batches):
    return [batch.indices for batch in batches]


def flat(batches):
    return sorted(itertools.chain(*batches))


def test_bucketed_by_default():
    rows = [{"text": "w " * (20 if n % 2 else 1), "n": n} for n in range(100)]
    assert sum(batch["text"].ids.numel() for batch in loader(rows, batch_size=10)) == 1050
    assert (
        sum(batch["text"].ids.numel() for batch in loader(rows, batch_size=10, shuffle=False))
        == 2000
    )


def test_batches_hold_the_rows_that_they_name():
    for batch in loader():
        assert batch["n"].tolist() == batch.indices
        assert plain(dict(batch)) == plain(dict(SCHEMA.process([ROWS[i] for i in batch.indices])))


def test_an_oversized_row_goes_alone_with_one_warning():
    sampler = BucketSampler([9, 2], max_tokens=5)
    with pytest.warns(UserWarning, match="1 row.* longer than max_tokens=5") as caught:
        for epoch in range(3):
            sampler.set_epoch(epoch)
            assert sorted(sampler) == [[0], [1]]
    assert len(caught) == 1
    assert list(BucketSampler([1, 1, 6], max_tokens=8, shuffle=False)) == [[0, 1], [2]]


@pytest.mark.parametrize("sort_by", [None, "src"])
def test_the_budget_holds_on_both_sides_with_markers_and_padding(sort_by):
    rows = [{"src": "a " * (n % 3), "trg": "b " * (n % 13)} for n in range(80)]
    schema = tf.Schema(
        src=tf.Field(min_width=6), trg=tf.Field(eos_token="<eos>", pad_to_multiple_of=4)
    )
    batches = list(Loader(rows, built(schema, *rows), max_tokens=40, shuffle=True, sort_by=sort_by))
    assert max(batch[side].ids.numel() for batch in batches for side in schema) == 40
    assert flat(indices(batches)) == list(range(80))


@pytest.mark.filterwarnings("ignore:.*longer than max_tokens")
@given(
    st.lists(st.integers(0, 30), max_size=300), st.integers(1, 400), st.none() | st.integers(1, 200)
)
def test_the_batcher_equals_a_plain_one(lengths, max_tokens, batch_size):
    expected = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        size = len(expected[-1]) + 1 if expected else None
        if size and size * max(lengths[row], 1) <= max_tokens and size <= (batch_size or size):
            expected[-1].append(row)
        else:
            expected.append([row])
    assert (
        list(BucketSampler(lengths, max_tokens=max_tokens, batch_size=batch_size, shuffle=False))
        == expected
    )


def test_plans_never_change():
    lengths = [[n * 7 % 11, n * 5 % 13] for n in range(12)]
    sampler = BucketSampler(lengths, batch_size=4, seed=5)
    sampler.set_epoch(2)
    assert list(sampler) == [[1, 9, 6, 3], [0, 11, 8, 5], [2, 10, 7, 4]]


def test_epochs_and_seeds_differ_even_where_no_lengths_are_equal():
    def batches(seed, epoch):
        sampler = BucketSampler(range(1000, 1200), batch_size=10, seed=seed)
        sampler.sampler.set_epoch(epoch)
        return {frozenset(batch) for batch in sampler}

    assert batches(0, 1) == batches(0, 1)
    assert not batches(0, 1) & batches(1, 0) and not batches(0, 0) & batches(0, 1)


def test_drop_last_does_not_always_drop_the_longest():
    sampler, dropped = BucketSampler(range(10), batch_size=3, drop_last=True), set()
    for epoch in range(9):
        sampler.set_epoch(epoch)
        assert [len(batch) for batch in sampler] == [3, 3, 3]
        dropped |= set(range(10)) - set(flat(sampler))
    assert len(dropped) > 3


def test_five_batches_over_two_ranks():
    def ranks(**options):
        loaders = [loader(batch_size=6, rank=rank, world_size=2, **options) for rank in (0, 1)]
        lengths = [len(each) for each in loaders]
        batches = [indices(each) for each in loaders]
        assert lengths == [len(each) for each in batches]
        return batches

    whole = indices(loader(batch_size=6))
    assert ranks() == [whole[0::2], [*whole[1::2], whole[0]]]
    assert ranks(drop_last=True) == [whole[0:4:2], whole[1::2]]
    first, second = ranks(shuffle=False)
    assert (len(first), len(second), flat(first + second)) == (3, 2, list(range(30)))


def test_file_order_without_shuffling_unless_bucketed():
    assert list(itertools.chain(*indices(loader(shuffle=False)))) == list(range(30))
    lengths = torch.cat(
        [batch["text"].lengths for batch in loader(shuffle=False, bucket=True)]
    ).tolist()
    assert lengths == sorted(lengths) and len(lengths) == 30


def test_a_full_pass_moves_to_the_next_epoch_and_a_peek_does_not():
    unbroken = loader()
    epochs = [indices(unbroken) for _ in range(3)]
    assert epochs[0] != epochs[1] and unbroken.epoch == 3
    other = loader()
    next(iter(other))
    assert indices(itertools.islice(other, len(other))) == epochs[0]
    assert indices(other) == epochs[1]
    other.set_epoch(0)
    assert indices(other) == epochs[0]


def train(loader, epochs, stop_after=None):
    """Batches and the state after each, as a training loop would see them."""
    seen = []
    for epoch in range(loader.epoch, epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            seen.append((plain(batch), json.loads(json.dumps(loader.state_dict()))))
            if len(seen) == stop_after:
                return seen
    return seen


@pytest.mark.parametrize(
    "options", [{}, {"max_tokens": 24, "batch_size": None}, {"rank": 1, "world_size": 3}]
)
def test_resume_at_every_step(options):
    unbroken = train(loader(**options), 2)
    for step, (_, state) in enumerate(unbroken, 1):
        resumed = loader(**options)
        resumed.load_state_dict(state)
        assert train(resumed, 2) == unbroken[step:]


def test_stop_and_resume_twice_with_other_workers():
    seen = []
    for workers, stop_after in [(2, 3), (1, 4), (0, 3), (2, None)]:
        resumed = loader(num_workers=workers, prefetch_factor=4)
        if seen:
            resumed.load_state_dict(seen[-1][1])
        seen += train(resumed, 2, stop_after)
    assert seen == train(loader(), 2)


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1), (1, 4)])
def test_resume_with_another_number_of_ranks(before, after):
    old = [loader(rank=rank, world_size=before) for rank in range(before)]
    seen = [rows for each in old for rows in indices(itertools.islice(each, 2))]
    assert all(each.state_dict() == old[0].state_dict() for each in old)
    counts = set()
    for rank in range(after):
        new = loader(rank=rank, world_size=after)
        new.load_state_dict(old[0].state_dict())
        seen += (rest := indices(new))
        counts.add(len(rest))
    assert set(flat(seen)) == set(range(30)) and len(seen) < 10 + after and len(counts) == 1


def test_a_state_of_other_data_or_options_is_refused():
    state = loader().state_dict()
    with pytest.raises(tf.StateError, match=r"'seed' is 0 \(saved\) and 1 \(now\)"):
        loader(seed=1).load_state_dict(state)
    with pytest.raises(tf.StateError, match="'lengths'"):
        loader(ROWS[::-1]).load_state_dict(state)


def test_given_lengths_spare_the_dataset():
    class Counting:
        reads = 0

        def __len__(self):
            return len(ROWS)

        def __getitem__(self, index):
            self.reads += 1
            return ROWS[index]

    data = Counting()
    batches = loader(data, lengths=np.arange(30), num_workers=1)
    assert (len(batches), flat(indices(batches)), data.reads) == (10, list(range(30)), 0)
    alone = loader(data, lengths=np.arange(30))
    next(iter(alone))
    assert data.reads == 3


def test_row_rng_differs_by_row_and_epoch_but_not_by_workers():
    def epochs(**options):
        batches = Loader(
            own.Augmented(), tf.Schema(x=tf.ArrayField()), batch_size=4, shuffle=True, **options
        )
        return [
            torch.cat([batch["x"].values for batch in batches]).flatten().tolist() for _ in range(2)
        ]

    first, second = epochs()
    assert len(set(first + second)) == 48
    assert (
        epochs(num_workers=2) == epochs(num_workers=1, persistent_workers=True) == [first, second]
    )


def test_the_global_generator_is_left_alone():
    before = torch.get_rng_state()
    list(loader())
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (None, tf.DataError, "row 5: .*missing"),
        ("stop", tf.DataError, "row 5: .*StopIteration"),
        ("die", RuntimeError, "DataLoader worker"),
        ("hang", tf.TextFieldsError, "rows 4, 5.*timed out"),
    ],
)
def test_trouble_in_a_worker_raises(text, error, message):
    field = built(tf.Field(own.fussy), "a")
    with pytest.raises(error, match=message):
        list(Loader(["a"] * 5 + [text], field, batch_size=2, num_workers=1, timeout=3))


@pytest.mark.parametrize("persistent", [False, True])
def test_a_bad_row_leaves_no_workers_and_the_loader_serves_again(persistent):
    texts, others = ["a"] * 5 + [None] + ["a"] * 20, set(multiprocessing.active_children())
    batches = Loader(
        texts, built(tf.Field(), "a"), batch_size=2, num_workers=2, persistent_workers=persistent
    )
    with pytest.raises(tf.DataError, match="row 5"):
        list(batches)
    assert set(multiprocessing.active_children()) <= others
    texts[5] = "a"
    assert len(list(batches)) == 13


def test_one_field_a_dataframe_and_only():
    assert [p.lengths.tolist() for p in Loader(["w", "w w"], SCHEMA["text"], batch_size=2)] == [
        [1, 2]
    ]
    assert plain(list(loader(pd.DataFrame(ROWS, index=range(60, 30, -1))))) == plain(list(loader()))
    assert list(next(iter(loader([{"text": "w"}], only=["text"])))) == ["text"]
    assert list(loader([])) == []


def test_the_sampler_serves_a_stock_dataloader():
    data = SCHEMA.cache(ROWS)
    stock = DataLoader(
        data, batch_sampler=BucketSampler(data.lengths, batch_size=3), collate_fn=SCHEMA.collator()
    )
    assert [batch["n"].tolist() for batch in stock] == indices(loader())


def test_one_block_of_options_serves_training_and_validation():
    config = json.loads(
        '{"batch_size": 4, "shuffle": true, "steps_per_epoch": 2, "prefetch_factor": 3}'
    )
    assert len(list(Loader.from_config(lambda: iter(ROWS), SCHEMA, config))) == 2
    assert indices(Loader.from_config(ROWS, SCHEMA, config, shuffle=False))[-1] == [28, 29]
    with pytest.raises(tf.UsageError, match="Did you mean 'batch_size'"):
        Loader.from_config(ROWS, SCHEMA, {"batchsize": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": None}, "batch_size, max_tokens"),
        ({"lengths": [1, 2]}, "2 lengths for 30 rows"),
        ({"lengths": [-1] * 30}, "whole numbers"),
        ({"sort_by": "n"}, "sequences 'text'"),
        ({"rank": 1}, "together"),
        ({"rank": 2, "world_size": 2}, "at most 1"),
        ({"collate_fn": list}, "no option 'collate_fn'"),
        ({"repeat": True}, "for streams"),
        ({"noise": 5}, "from 0 to 1"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(tf.UsageError, match=message):
        loader(**options)


def test_validation_from_a_training_block_gets_every_row_once():
    config = {
        "batch_size": 7,
        "shuffle": True,
        "repeat": True,
        "steps_per_epoch": 9,
        "drop_last": True,
    }
    for data in (ROWS, lambda: iter(ROWS)):
        assert flat(indices(Loader.from_config(data, SCHEMA, config, shuffle=False))) == list(
            range(30)
        )


def test_a_state_of_other_rows_is_refused_without_lengths_too():
    with pytest.raises(tf.StateError, match="the rows are not the same"):
        loader(ROWS[::-1], bucket=False).load_state_dict(loader(bucket=False).state_dict())


def test_a_pass_within_a_pass_and_rows_that_change_are_refused():
    batches = loader(rows := list(ROWS))
    with pytest.raises(tf.UsageError, match="Another pass"):
        for _ in batches:
            next(iter(batches))
    rows.append(ROWS[0])
    with pytest.raises(tf.UsageError, match="had 30 rows, and now has 31"):
        list(batches)


def test_a_batch_that_outgrows_its_plan_warns_once():
    with pytest.warns(UserWarning, match="over max_tokens=12") as caught:
        list(loader(max_tokens=12, lengths=[1] * 30))
    assert len(caught) == 1


def test_bucketing_on_an_output_whose_lengths_were_not_cached():
    rows = [{"words": "a b"}, {"words": "c"}]
    schema = built(tf.Schema(words=tf.Field(), chars=tf.CharField(follows="words")), *rows)
    options = {"batch_size": 2, "shuffle": True, "only": ["chars"]}
    assert len(list(tf.Loader(schema.cache(rows), schema, **options))) == 1
    assert len(list(tf.Loader(schema.cache(rows, only=["chars"]), schema, **options))) == 1
    assert len(list(tf.Loader(schema.cache(rows), schema, lengths=[2, 1], **options))) == 1


TWO_FIELDS = built(tf.Schema(a=tf.Field(), b=tf.Field()), *TWO_TEXTS)


@pytest.mark.parametrize(("sort_by", "unpadded"), [(None, "a"), ("a", "a"), ("b", "b")])
def test_sort_by_chooses_the_output_that_is_bucketed(sort_by, unpadded):
    loader = tf.Loader(TWO_TEXTS, TWO_FIELDS, batch_size=10, bucket=True, sort_by=sort_by)
    assert all(batch[unpadded].mask.all() for batch in loader)


def test_the_default_noise():
    def plan(**options):
        return list(tf.BucketSampler(range(1000, 1200), batch_size=10, **options))

    assert plan() == plan(noise=0.05) != plan(noise=0)


def test_a_state_is_small_whatever_the_data():
    assert len(json.dumps(tf.Loader(TWO_TEXTS * 50, TWO_FIELDS, max_tokens=99).state_dict())) < 1000


def test_a_state_is_refused_after_a_files_bytes_changed(tmp_path):
    def loader(content):
        (tmp_path / content).write_text(content)
        return tf.Loader(tf.read_lines(tmp_path / content), TWO_FIELDS["a"], batch_size=1)

    with pytest.raises(tf.StateError, match="rows are not the same"):
        loader("unknown").load_state_dict(loader("strange").state_dict())


def test_a_sampler_stays_in_its_epoch():
    sampler = tf.BucketSampler(range(50), batch_size=5)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first

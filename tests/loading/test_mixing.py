"""`Loader(shares=)` and `Loader(balance=)`."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from helpers import COPIES, built, plain
from hypothesis import given, settings
from hypothesis import strategies as st

import textfields as tf

A = [{"text": "a " * (1 + n % 7), "label": "x" if n % 5 else "y"} for n in range(23)]
B = [{"text": "b " * (1 + n % 3), "label": "z"} for n in range(4)]
SCHEMA = built(tf.Schema(text=tf.Field(), label=tf.LabelField()), *A, *B)
SHAPES = [
    {"batch_size": 4},
    {"batch_size": 4, "steps_per_epoch": 3},
    {"max_tokens": 14},
    {"max_tokens": 14, "steps_per_epoch": 4},
]


def mix(data=(A, B), shares=(0.6, 0.4), **options):
    return tf.Loader(list(data), SCHEMA, shares=shares, shuffle=True, **options)


def drawn(batches):
    return [index for batch in batches for index in batch.indices]


def run(loader, epochs):
    return [batch.indices for _ in range(loader.epoch, epochs) for batch in loader]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(1, 11), st.integers(0, 9)), min_size=1, max_size=4).filter(
        lambda sources: any(weight for _, weight in sources)
    ),
    st.sampled_from(SHAPES),
    st.booleans(),
    st.integers(0, 9),
)
def test_shares_are_met_and_no_row_repeats_before_its_dataset_is_through(
    sources, shape, bucket, seed
):
    sizes, weights = map(np.array, zip(*sources, strict=True))
    shares, edges = weights / weights.sum(), np.cumsum([0, *sizes])
    loader = mix([A[:size] for size in sizes], shares, bucket=bucket, seed=seed, **shape)
    everything, count = [], len(loader)
    for epoch in range(4):
        batches = list(loader)
        everything += (rows := drawn(batches))
        if "steps_per_epoch" in shape:
            assert len(batches) == shape["steps_per_epoch"]
        elif epoch and "max_tokens" in shape:
            assert len(rows) <= sizes.sum() and len(batches) == count
        else:
            assert len(rows) == sizes.sum()
        assert all(batch["text"].ids.numel() <= shape.get("max_tokens", 99) for batch in batches)
        assert np.abs(np.histogram(rows, edges - 0.5)[0] - shares * len(rows)).max() < 1
        for counts in np.split(np.bincount(everything, minlength=edges[-1]), edges[1:-1]):
            assert counts.max() - counts.min() <= 1
    for start, end in itertools.pairwise(edges) if not bucket else ():
        own, size = [row for row in everything if start <= row < end], end - start
        passes = [own[at : at + size] for at in range(0, len(own), size)]
        assert all(len(set(rows)) == len(rows) for rows in passes)


def test_a_share_of_less_than_a_row_an_epoch_is_met_over_several():
    loader = mix(shares=[0.98, 0.02], batch_size=5, steps_per_epoch=1)
    assert sum(index >= len(A) for rows in run(loader, 50) for index in rows) == 5


def test_each_pass_has_a_new_order_and_each_batch_is_near_the_shares():
    loader = mix([A, A], [0.5, 0.5], batch_size=4, bucket=False, steps_per_epoch=23)
    batches = [batch.indices for batch in loader]
    assert {sum(index < 23 for index in rows) for rows in batches} == {2}
    a, b = ([i % 23 for rows in batches for i in rows if i // 23 == n] for n in (0, 1))
    assert len({tuple(a[:23]), tuple(a[23:]), tuple(b[:23]), tuple(range(23))}) == 4


def test_the_order_for_a_seed_never_changes():
    expected = [[9, 25, 3, 17], [26, 21, 22, 24], [26, 23, 0, 15], [24, 10, 11, 20]]
    assert run(mix(batch_size=4, steps_per_epoch=2, seed=1), 2) == expected


def test_drop_last_skips_no_row_of_a_pass():
    loader = mix([A], [1], batch_size=5, drop_last=True, bucket=False)
    assert sorted((drawn(loader) + drawn(loader))[:23]) == list(range(23))


@pytest.mark.parametrize("kind", ["lists", "readers", "caches"])
def test_indices_count_rows_as_if_the_datasets_were_joined(kind, tmp_path):
    data = [A, B]
    if kind == "readers":
        for number, rows in enumerate(data):
            (tmp_path / f"{number}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        data = [tf.read_jsonl(tmp_path / f"{number}.jsonl") for number in (0, 1)]
    elif kind == "caches":
        data = map(SCHEMA.cache, data)
    batches = list(mix(data, max_tokens=20))
    assert drawn(batches) == drawn(mix(max_tokens=20))
    for batch in batches:
        assert plain(dict(batch)) == plain(
            dict(SCHEMA.process([(A + B)[i] for i in batch.indices]))
        )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_resuming_at_every_step_gives_the_unbroken_run(shape):
    loader, batches, states = mix(**shape), [], []
    for batch in (batch for _ in range(2) for batch in loader):
        batches.append(batch.indices)
        states.append(json.dumps(loader.state_dict()))
    for step, state in enumerate(states, 1):
        (resumed := mix(**shape)).load_state_dict(json.loads(state))
        assert run(resumed, 2) == batches[step:]
    (jumped := mix(**shape)).set_epoch(2)
    assert drawn(jumped) == drawn(loader)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2), (2, 3)])
def test_resuming_at_another_number_of_ranks_loses_no_row(shape, before, after):
    def start(count):
        return [mix([A * 9, A * 7], rank=r, world_size=count, **shape) for r in range(count)]

    earlier, seen, loaders = [], [], start(before)
    for loader in loaders:
        earlier += drawn(loader)
        seen += drawn(itertools.islice(loader, 1))
    state = loaders[0].state_dict()
    assert all(loader.state_dict() == state for loader in loaders)
    whole_epoch = {index for loader in loaders for index in drawn(loader)}
    for loader in (resumed := start(after)):
        loader.load_state_dict(state)
        seen += drawn(loader)
    assert whole_epoch == set(seen)
    if steps := shape.get("steps_per_epoch"):  # later epochs go on where that one ended
        assert [len(loader) for loader in resumed] == [steps] * after
        later = [index for loader in resumed for index in drawn(loader)]
        assert len(set(later)) == len(later) and set(later).isdisjoint(earlier + seen)
        alone = mix([A * 9, A * 7], batch_size=999, bucket=False)
        order = [index for index in drawn(alone) if index < 23 * 9]
        first = {index for index in earlier + seen + later if index < 23 * 9}
        assert first == set(order[: len(first)])


@pytest.mark.parametrize("how", COPIES)
def test_a_mixture_pickles_where_it_is(how):
    loader = mix([SCHEMA.cache(A), SCHEMA.cache(B)], max_tokens=14, steps_per_epoch=3)
    list(loader)
    assert run(COPIES[how](loader, None), 3) == run(loader, 3)


def test_a_state_is_refused_for_another_mixture():
    state = mix(batch_size=4).state_dict()
    for other, cause in [
        (mix(shares=[0.5, 0.5], batch_size=4), "shares"),
        (mix([A + B[:1], B[1:]], batch_size=4), "dataset_rows"),
        (mix([A, [row | {"label": "x"} for row in B]], batch_size=4), "rows are not the same"),
        (mix(batch_size=4, steps_per_epoch=2), "steps_per_epoch"),
        (tf.Loader(A + B, SCHEMA, batch_size=4, shuffle=True), "shares"),
        (tf.Loader(A + B, SCHEMA, batch_size=4, shuffle=True, balance="label"), "balance"),
    ]:
        with pytest.raises(tf.StateError, match=cause):
            other.load_state_dict(state)
    loader = mix(batch_size=4, steps_per_epoch=2)
    with pytest.raises(tf.StateError, match="damaged"):
        loader.load_state_dict(loader.state_dict() | {"progress": {"drawn": [1], "batches": 2}})


@pytest.mark.parametrize("cached", [False, True])
def test_balance_draws_each_class_equally_often(cached):
    rows = A + B
    data = SCHEMA.cache(rows) if cached else rows
    loader = tf.Loader(data, SCHEMA, only=["text"], balance="label", batch_size=4, shuffle=True)
    first, second = drawn(loader), drawn(loader)
    assert Counter(rows[index]["label"] for index in first) == {"x": 9, "y": 9, "z": 9}
    common = [index for index, row in enumerate(rows) if row["label"] == "x"]
    assert sorted(index for index in first + second if index in common) == common


@pytest.mark.filterwarnings("error::UserWarning")
def test_balance_never_draws_a_label_that_is_ignored():
    schema = tf.Schema(label=tf.LabelField(["x", "y", "unused"], on_unknown="ignore"))
    loader = tf.Loader(
        A + B, schema, balance="label", batch_size=8, shuffle=True, steps_per_epoch=5
    )
    assert Counter((A + B)[index]["label"] for index in drawn(loader)) == {"x": 20, "y": 20}


def test_with_windows_draws_count_windows_and_indices_count_rows():
    schema = built(tf.Schema(text=tf.Field(max_length=2, overlap=1), label=tf.LabelField()), *A, *B)
    options = {"batch_size": 6, "shuffle": True, "steps_per_epoch": 5, "only": ["text"]}
    for data in ([A, B], [schema.cache(A), schema.cache(B)]):
        pairs = [
            (index, schema["text"].decode(ids)[0])
            for batch in tf.Loader(data, schema, shares=[0.5, 0.5], **options)
            for index, ids in zip(batch.indices, batch["text"].ids, strict=True)
        ]
        assert Counter((index < 23, word) for index, word in pairs) == {(1, "a"): 15, (0, "b"): 15}
    for data in (A + B, schema.cache(A + B)):
        loader = tf.Loader(data, schema, balance="label", **options)
        assert Counter((A + B)[i]["label"] for i in drawn(loader)) == {"x": 10, "y": 10, "z": 10}


def test_one_config_serves_for_training_and_validation():
    config = {"batch_size": 4, "shuffle": True, "steps_per_epoch": 2, "repeat": True}
    for data, more in (([A, B], {"shares": [0.5, 0.5]}), (A + B, {"balance": "label"})):
        assert len(tf.Loader.from_config(data, SCHEMA, config | more)) == 2
        assert len(tf.Loader.from_config(data, SCHEMA, config, **more)) == 2
        for valid in (data, A + B):
            loader = tf.Loader.from_config(valid, SCHEMA, config | more, shuffle=False)
            assert drawn(loader) == list(range(27))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([A, B], {"shares": [4, 1]}, "add up to 1"),
        ([A, B], {"shares": [1.5, -0.5]}, "a fraction for each"),
        ([A, B], {"shares": [float("nan"), 1]}, "a fraction for each"),
        ([A, B], {"shares": 0.5}, "a fraction for each"),
        ([A, B], {"shares": [1]}, "list of 1 map-style"),
        (A[:2], {"shares": [0.5, 0.5]}, "list of 2 map-style"),
        ([A, lambda: iter(B)], {"shares": [0.5, 0.5]}, "list of 2 map-style"),
        ([A, []], {"shares": [0.5, 0.5]}, "Dataset 1 is empty"),
        ([A, SCHEMA.cache(B)], {"shares": [0.5, 0.5]}, "all raw, all cached"),
        ([A, B], {"shares": [0.5, 0.5], "shuffle": False}, "shuffle=True"),
        ([A, B], {"shares": [0.5, 0.5], "balance": "label"}, "cannot be combined"),
        ([A, B], {"shares": [0.5, 0.5], "steps_per_epoch": 2**40}, "at most"),
        (A, {"balance": "label", "shuffle": False}, "shuffle=True"),
        (A, {"balance": "text"}, "takes a LabelField"),
        (A, {"balance": "lable"}, "Did you mean 'label'"),
        (A, {"balance": True}, "the name of"),
        (lambda: iter(A), {"balance": "label"}, "map-style"),
    ],
)
def test_wrong_mixtures_are_refused(data, options, message):
    with pytest.raises(tf.TextFieldsError, match=message):
        len(tf.Loader(data, SCHEMA, **{"batch_size": 4, "shuffle": True} | options))


def test_a_bad_row_is_named_by_its_dataset():
    with pytest.raises(tf.DataError, match="dataset 1, row 4, column 'label'"):
        list(mix([A, [*B, {"text": "b", "label": "w"}]], batch_size=4))

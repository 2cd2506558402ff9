"""Side columns stay with their rows, and old caches' squeezed values convert both ways."""

import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

import textfields as tf
from textfields._arrays.ragged import concatenate, gather, to_lists
from textfields._arrays.sides import nest, unnest
from textfields._schema.old_layouts import join_sides, split_sides


@tf.register("tests.Vowels")
class Vowels(tf.BaseField):
    """A text's bytes, with a side for each byte and a side for each word."""

    is_sequence = True

    def __init__(self):
        super().__init__()

    def to_ragged(self, values):
        text = tf.Ragged.from_rows([value.encode() for value in values], "int32")
        sides = {
            "is_vowel": tf.Ragged(np.isin(text.values, list(b"aeiou")), text.offsets),
            "words": tf.Ragged.from_rows([list(map(len, v.split())) for v in values], "int32"),
        }
        return tf.Ragged(text.values, text.offsets, sides)

    def from_ragged(self, ragged):
        return np.column_stack([side.pad(0)[0].sum(axis=1) for side in ragged.sides.values()])


TEXTS = ["to be", "", "or not to", "a"]
COUNTS = [[2, 4], [0, 0], [3, 7], [1, 1]]


def listed(ragged):
    return to_lists(ragged), {name: to_lists(side) for name, side in ragged.sides.items()}


def test_sides_follow_their_rows():
    ragged = Vowels().to_ragged(TEXTS)
    joined = concatenate([gather(ragged, np.array([2, 1])), pickle.loads(pickle.dumps(ragged))])
    assert listed(joined) == listed(Vowels().to_ragged([TEXTS[2], TEXTS[1], *TEXTS]))


def test_a_users_sides_survive_a_cache(tmp_path):
    schema = tf.Schema(text=Vowels())
    for path in (None, tmp_path / "rows.cache"):
        cached = pickle.loads(pickle.dumps(schema.cache(TEXTS * 100, path)))
        for loader in (
            tf.Loader(cached, schema, batch_size=400),
            DataLoader(cached, batch_size=400, collate_fn=schema.collator()),
        ):
            assert [batch["text"].tolist() for batch in loader] == [COUNTS * 100]


@pytest.mark.parametrize(
    "side",
    [
        [1],
        tf.Ragged([1, 2], [0, 1, 2]),
        tf.Ragged([None], [0, 1]),
        tf.Ragged([1], [0, 1], {"inner": tf.Ragged([1], [0, 1])}),
    ],
)
def test_a_side_that_does_not_fit_is_refused(side):
    with pytest.raises(tf.UsageError, match="1 rows as its owner has.*'odd' is not"):
        tf.Ragged([7], [0, 1], {"odd": side})


@pytest.mark.parametrize("lengths", [[2, 2], [4, -1], [1, 2]])
def test_item_lengths_that_do_not_add_up_are_refused(lengths):
    rows = nest(tf.Ragged.from_rows([[1, 2], [3]], "int32"), np.array([0, 1, 2]), "items")
    assert to_lists(unnest(rows, "items")[0]) == [[1, 2], [3]]
    rows.sides["items"].values[:] = lengths
    with pytest.raises(tf.DataError, match="cache again"):
        unnest(rows, "items")


B = 1 << 24


@pytest.mark.parametrize(
    ("old", "dtype", "values", "sides"),
    [
        ([[5, B + 6], []], "uint32", [[5, 6], []], {"type_ids": [[0, 1], []]}),
        ([[5, 2**30 + 6]], "int32", [[5, 6]], {"loss_mask": [[0, 1]]}),
        ([[1, 2, 9], [0, 0, 4]], "int32", [[1, 2], [0, 0]], {"window_length": [[9], [4]]}),
        (
            [[-1, 5, 6, -1], [], [7, -1]],
            "int32",
            [[5, 6], [], [7]],
            {"word_lengths": [[0, 2], [], [1]]},
        ),
        (
            [[0], [2, 0, 2, 5, B + 6], [0], [1, 1, 7]],
            "uint32",
            [[], [5, 6], [], [7]],
            {"type_ids": [[], [0, 1], [], [0]], "item_lengths": [[], [0, 2], [], [1]]},
        ),
    ],
)
def test_old_layouts_convert_both_ways(old, dtype, values, sides):
    old = tf.Ragged.from_rows(old, dtype)
    new = split_sides(old, list(sides))
    assert listed(new) == (values, sides) and new.values.dtype == np.int32
    assert join_sides(new).tobytes() == old.values.tobytes()

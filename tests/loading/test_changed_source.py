"""A Loader or a collator refuses to go on if its source now has other ids."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
from helpers import built

from textfields import Field, LabelField, Loader, Schema, StateError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS = [("a", "x"), ("b", "y")]


def make_loader(schema):
    loader = Loader(ROWS, schema, batch_size=2)
    return lambda: next(iter(loader))


def make_collator(schema):
    collate = schema.collator()
    return lambda: collate(ROWS)


@pytest.mark.parametrize("make", [make_loader, make_collator])
@pytest.mark.parametrize(
    "change",
    [
        lambda schema: schema.build_vocab([("b b a", "x"), ("", "y")]),
        lambda schema: schema["label"].build_vocab(["w", "x", "y"]),
        lambda schema: schema["text"].extend_vocab(["c"]),
        lambda schema: schema.extend_vocab([("a", "z")]),
        lambda schema: schema["text"].load_state_dict(built(Field(), "b b a").state_dict()),
        lambda schema: schema.load_state_dict(
            built(Schema(text=Field(), label=LabelField()), ("c", "z")).state_dict()
        ),
    ],
)
def test_it_is_refused_and_one_on_a_copy_keeps_its_ids(make, change):
    schema = built(Schema(text=Field(), label=LabelField()), *ROWS)
    next_batch, from_copy = make(schema), make(copy.deepcopy(schema))
    schema.build_vocab(ROWS)
    schema.extend_vocab(ROWS)  # which adds to the counts alone
    next_batch()
    change(schema)
    for _ in range(2):
        with pytest.raises(StateError, match="built or loaded again.*Make a new"):
            next_batch()
    batch = from_copy()
    assert (batch["text"].ids.tolist(), batch["label"].tolist()) == ([[2], [3]], [0, 1])


def test_a_stale_collator_is_not_sent_to_a_spawned_worker():
    collate = (field := built(Field(), "a")).collator()
    assert pickle.loads(ForkingPickler.dumps(collate))(["a"]).ids.tolist() == [[2]]
    field.build_vocab(["b"])
    with pytest.raises(StateError, match="Make a new collator"):
        ForkingPickler.dumps(collate)


def test_an_output_that_is_left_out_may_change_and_copies_do_not_watch():
    schema = built(Schema(text=Field(), label=LabelField()), *ROWS)
    loader, collate = Loader(ROWS, schema, batch_size=2, only=["text"]), schema.collator(["text"])
    copied = pickle.loads(pickle.dumps(schema.collator()))
    schema["label"].build_vocab(["w"])
    assert len([*loader, collate(ROWS), copied(ROWS)]) == 3

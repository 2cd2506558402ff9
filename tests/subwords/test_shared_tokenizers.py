"""Fields with one tokenizer share it, in memory and in a file."""

import gc
import weakref

import pytest
from helpers import COPIES, SAVES, built, plain
from safetensors.numpy import load_file

from textfields import ListField, Schema, SubwordField

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def field():
    return built(SubwordField(vocab_size=9, model_type="bpe", specials=["[MASK]"]), "a b ab ba")


@pytest.mark.parametrize("trip", (COPIES | SAVES).values(), ids=COPIES | SAVES)
def test_three_columns_hold_one_tokenizer(field, trip, tmp_path):
    short, items = field.replace(max_length=1), ListField(field.replace(max_length=2))
    schema, rows = Schema(a=field, b=short, c=items), [("a b ab", "a b ab", ["a b ab"])]
    again = trip(schema, tmp_path)
    assert again.fingerprint == schema.fingerprint
    assert plain(again.process(rows)) == plain(schema.process(rows))
    held = (short, items.field, again["a"], again["b"], again["c"].field)
    assert all(other._learned.engine is field._learned.engine for other in held)


def test_a_file_has_each_tokenizer_once(field, tmp_path):
    other = built(SubwordField(vocab_size=6, model_type="bpe"), "x y")
    schema = Schema(a=field, b=other, c=field.replace(max_length=1), d=ListField(other.replace()))
    schema.save(path := tmp_path / "schema.safetensors")
    assert sum(key.endswith("sentencepiece") for key in load_file(path)) == 2
    assert Schema.load(path)["d"].field.vocab.itos == other.vocab.itos
    engine = weakref.ref(other._learned.engine)
    del schema, other
    gc.collect()
    assert engine() is None


def test_allowing_a_special_token_leaves_the_other_fields_alone(field):
    mask = field.vocab["[MASK]"]
    assert mask in field.replace(allow_special=["[MASK]"]).numericalize("a [MASK]")
    assert mask not in field.replace(allow_special=[]).numericalize("a [MASK]")

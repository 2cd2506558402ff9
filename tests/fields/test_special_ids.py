"""The ids that a model needs to know of its text field."""

import pytest
from helpers import built

from textfields import Field, SubwordField, UsageError

NAMES = ("unk_id", "pad_id", "bos_id", "eos_id", "num_ids")


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (Field(), [0, 1, None, None, 4]),
        (Field(bos_token="<s>", eos_token="</s>", hash_buckets=3), [0, 1, 2, 3, 9]),
        (Field(unk_token=None, pad_token=None), [None, None, None, None, 2]),
        (SubwordField(vocab_size=7, model_type="bpe", eos_token="</s>"), [0, 1, None, 2, 7]),
    ],
)
def test_a_built_field_names_its_special_ids(field, expected):
    for name in NAMES:
        with pytest.raises(UsageError, match="build_vocab"):
            getattr(field, name)
    built(field, "a b")
    assert [getattr(field, name) for name in NAMES] == expected
    assert field.embedding(2).num_embeddings == field.num_ids

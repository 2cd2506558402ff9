import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import built, plain

from textfields import (
    DataError,
    Field,
    LabelField,
    Step,
    TextFieldsError,
    UsageError,
    Vectors,
    Vocab,
    register,
)


def test_a_text_is_words_not_letters():
    field = built(Field(), "hi there")
    assert field.vocab.itos == ("<unk>", "<pad>", "hi", "there")
    assert field.process(["hi there"]).ids.tolist() == [[2, 3]]


def test_order_of_ids_and_max_size():
    field = Field(bos_token="<s>", eos_token="</s>")
    field.build_vocab(["c b b"], iter(["a d d d <sep>"]), max_size=3, specials=["<sep>"])
    assert field.vocab.itos == ("<unk>", "<pad>", "<s>", "</s>", "<sep>", "d", "b", "a")
    assert (field.vocab.counts["d"], field.vocab.counts["<sep>"]) == (3, 1)


def test_a_look_up_changes_nothing_and_extending_moves_no_id():
    field = built(Field(), "b a a")
    assert field.numericalize("z").tolist() == [field.vocab["z"]] == [0]
    assert "z" not in field.vocab
    field.extend_vocab(["z z z b b b y"], max_size=1, specials=["<x>"])
    assert field.vocab.itos == ("<unk>", "<pad>", "a", "b", "<x>", "z")
    assert field.numericalize("z b y").tolist() == [5, 3, 0]
    assert field.vocab.counts["b"] == 4


def test_a_loaded_field_can_be_extended():
    field = Field.from_state_dict(built(Field(), "a").state_dict())
    field.extend_vocab(["b"])
    assert field.numericalize("a b").tolist() == [2, 3]


def test_a_given_vocabulary():
    field = Field(unk_token="[UNK]", vocab=["a", "<pad>", "[UNK]"])
    assert field.process(["a new", ""]).ids.tolist() == [[0, 2], [1, 1]]
    with pytest.raises(UsageError, match="no '<s>'.*bos_token"):
        Field(bos_token="<s>", vocab=Vocab(["<unk>", "<pad>"]))


def test_text_that_spells_a_marker_is_unknown():
    field = built(Field(eos_token="<eos>"), "a <pad> b <eos>")
    ids, lengths, mask = field.process(["a <pad> b <eos>"])
    assert (ids.tolist(), lengths.tolist(), bool(mask.all())) == ([[3, 0, 4, 0, 2]], [5], True)


@pytest.mark.parametrize(("side", "kept"), [("right", "a b <eos>"), ("left", "c d <eos>")])
def test_markers_survive_truncation(side, kept):
    field = built(Field(max_length=3, eos_token="<eos>", truncation_side=side), "a b c d")
    assert field.vocab.decode(field.numericalize("a b c d")) == kept.split()


@pytest.mark.parametrize(
    ("texts", "on_empty", "ids", "lengths"),
    [
        (["a", ""], "keep", [[2], [1]], [1, 0]),
        (["a", ""], "unk", [[2], [0]], [1, 1]),
        ([""], "keep", [[1]], [0]),
        ([], "error", [], []),
    ],
)
def test_empty_texts_and_batches(texts, on_empty, ids, lengths):
    padded = built(Field(on_empty=on_empty), "a").process(texts)
    assert (padded.ids.tolist(), padded.lengths.tolist()) == (ids, lengths)
    assert padded.ids.shape == padded.mask.shape == (len(texts), 1)


def test_a_narrow_dtype():
    field = built(Field(dtype=torch.int8), "a")
    ids, lengths, _ = field.process(["a " * 300])
    assert (ids.dtype, lengths.dtype, lengths.item()) == (torch.int8, torch.int64, 300)
    with pytest.raises(UsageError, match="202 ids do not fit int8"):
        field.build_vocab(map(str, range(200)))
    assert len(field.vocab) == 3


def test_pad_is_the_rest_of_process():
    field = built(Field(eos_token="<eos>", min_width=5, padding_side="left"), "a b")
    texts = ["a b", "", "c"]
    assert plain(field.pad(map(field.numericalize, texts))) == plain(field.process(texts))
    with pytest.raises(DataError, match="The id 9"):
        field.pad([[9]])


@pytest.mark.parametrize("options", [{}, {"batch_first": False}, {"padding_side": "left"}])
def test_decode(options):
    field = built(Field(bos_token="<s>", eos_token="</s>", **options), "a b")
    padded = field.process(["a b new", "b"])
    assert field.decode(padded.ids) == field.decode(padded) == ["a b <unk>", "b"]
    assert field.decode([2, 4, 3, 5]) == "a"
    assert field.decode([[4, 5], [5]]) == ["a b", "b"]
    with pytest.raises(UsageError, match="argmax"):
        field.decode(torch.zeros(2, 3))


def test_decode_joins_as_the_tokenizer_split():
    for tokenize in ("chars", Step("split", sep="|")):
        field = built(Field(tokenize), "a b|c")
        assert field.decode(field.numericalize("a b|c")) == "a b|c"


def test_values_that_are_tokens_already():
    field = built(Field(None, lower=True), ["New York", "a\nb", "", "a\0"])
    assert field.vocab.decode(field.numericalize(("new york", "", "a\0"))) == [
        "new york",
        "",
        "a\0",
    ]


def test_pandas_and_numpy_serve_as_batches():
    field = built(Field(), "a b")
    for batch in (pd.Series(["a", "b"], index=[7, 3]), np.array(["a", "b"]), ("a", "b")):
        assert field.process(batch).ids.tolist() == [[2], [3]]


def test_options_are_read_only_and_replace_copies():
    field = built(Field(), "a b c")
    with pytest.raises(AttributeError, match=r"replace\(max_length"):
        field.max_length = 2
    assert field.replace(max_length=2).numericalize("a b c").tolist() == [2, 3]
    assert field.numericalize("a b c").tolist() == [2, 3, 4]
    with pytest.raises(UsageError, match="no '<s>'"):
        field.replace(bos_token="<s>")


def test_a_collator_is_a_light_snapshot():
    field = built(Field(), "a", vectors=Vectors(["a"], np.ones((1, 10_000))))
    collator = field.collator()
    field.extend_vocab(["b"])
    assert pickle.loads(sent := pickle.dumps(collator))(["a b"]).ids.tolist() == [[2, 0]]
    assert len(sent) < 5000


def test_embedding():
    field = built(Field(), "a b", vectors=Vectors(["b", "z"], [[1, 2], [3, 4]]))
    layer = field.embedding()
    assert (layer.weight.tolist(), layer.padding_idx) == ([[0, 0], [0, 0], [0, 0], [1, 2]], 1)
    layer.weight.data += 1
    assert field.vectors["b"].tolist() == [1, 2]
    assert not field.embedding(freeze=True).weight.requires_grad
    assert built(Field(), "a").embedding(7).weight.shape == (3, 7)


def test_extending_keeps_the_old_vectors():
    field = built(Field(), "a b", vectors=Vectors(["a"], [[1, 2]]), unk_init="normal")
    before = field.vectors.matrix.copy()
    field.extend_vocab(["c"], vectors=Vectors(["a", "c"], [[9, 9], [3, 4]]))
    assert field.vectors.matrix.tolist() == [*before.tolist(), [3, 4]]


def test_hash_buckets_follow_the_vocabulary_and_are_stable():
    field = built(Field(hash_buckets=1000), "a")
    # CRC-32 of "123456789" is the standard check value 0xCBF43926.
    assert field.numericalize("a 123456789").tolist() == [2, 3 + 0xCBF43926 % 1000]
    assert field.embedding(2).num_embeddings == 1003
    assert field.decode(field.numericalize("a \ud800")) == "a <unk>"
    with pytest.raises(UsageError, match="hash buckets"):
        field.extend_vocab(["b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.process("a b"), "many values.*single 'a b'"),
        (lambda f: f.build_vocab("a b"), "many values"),
        (lambda f: f.build_vocab(iter([])), "no rows"),
        (lambda f: f.build_vocab(["a"] * 70 + [None]), "row 70: .*missing"),
        (lambda f: f.build_vocab(pd.DataFrame({"text": ["a"]})), "row 0: .*use a schema"),
        (lambda f: f.numericalize(["a", "b"]), "process.*got list"),
        (lambda f: f.process(["a", None]), r"item 1 of the batch \(None\)"),
        (lambda f: f.process(["a", float("nan")]), "item 1.*missing"),
        (lambda f: f.process([b"a"]), "Decode bytes"),
        (
            lambda f: f.collator()([("a", 1)]),
            r"(?s)item 0.*Schema\(text=field, label=LabelField\(\)\)",
        ),
        (lambda f: f.process(["a"], return_tensors="tf"), "'pt', 'np'"),
        (
            lambda f: f.replace(on_unknown="error").process(["a", "a \x1b[2J"]),
            r"item 1.*'\\x1b\[2J' is not",
        ),
        (lambda f: f.replace(unk_token=None).process(["z"]), "'z' is not in the vocabulary"),
        (lambda f: f.replace(on_empty="error").process(["a", " "]), "item 1.*no tokens"),
        (lambda f: f.replace(pad_token=None).process(["a", "a a"]), "pad_token is None"),
        (lambda f: f.replace(tokenize=None).process(["a b"]), "list of tokens"),
        (lambda f: f.embedding(), "give a width"),
        (lambda f: f.build_vocab(["a"], unk_init=torch.Tensor.normal_), '"normal"'),
        (lambda f: f.build_vocab(["a"], max_tokens=5), "Use max_size"),
        (lambda f: f.build_vocab(["a"], specials="<x>"), "list of strings"),
        (lambda _: Field().process(["a"]), "build_vocab first"),
        (lambda _: Field().collator(), "build_vocab first"),
        (lambda _: Field(fix_length=5), "Use max_length"),
        (lambda _: Field(init_token="<s>"), "Use bos_token"),
        (lambda _: Field(max_lenght=5), "Did you mean 'max_length'"),
        (lambda _: Field(lower="false"), "True or False"),
        (lambda _: Field("nfc"), "belongs in normalize="),
        (lambda _: Field(max_length=1, bos_token="<s>", eos_token="</s>"), "at least 2"),
    ],
)
def test_nothing_is_guessed(call, message):
    with pytest.raises(TextFieldsError, match=message):
        call(built(Field(), "a b"))


def test_vocab_alone():
    vocab = Vocab.build(
        {"b": 2, "a": 2, "c": 1}, min_freq=2, specials=["<pad>", "?"], unk_token="?"
    )
    assert (list(vocab), vocab["new"], vocab.decode([2])) == (["<pad>", "?", "a", "b"], 1, ["a"])
    with pytest.raises(TypeError):
        vocab.stoi["x"] = 9
    with pytest.raises(KeyError, match="no unk_token"):
        Vocab(["a"])["b"]
    with pytest.raises(DataError):
        vocab.decode([-1])
    with pytest.raises(UsageError, match="twice"):
        Vocab(["a", "a"])
    with pytest.raises(UsageError, match="Row 0 must be a list"):
        Vocab.build(["a text"])


def test_a_dict_of_ids_keeps_them_and_a_set_has_none():
    assert Field(vocab={"<pad>": 0, "<unk>": 1, "cat": 3, "dog": 2}).numericalize(
        "cat"
    ).tolist() == [3]
    assert LabelField({"pos": 1, "neg": 0}).classes == ("neg", "pos")
    for tokens in ({"a", "b"}, {"a": 0, "b": 2}):
        with pytest.raises(UsageError, match="whose order sets the ids"):
            Vocab(tokens)


def test_a_subclass_has_its_stages_on_every_path():
    @register("tests.Doubled")
    class Doubled(Field):
        def to_ragged(self, values):
            return super().to_ragged([f"{text} {text}" for text in values])

    field = built(Doubled(), "a")
    assert field.process(["a"]).ids.tolist() == [field.numericalize("a").tolist()] == [[2, 2]]


@pytest.mark.parametrize("side", ["right", "left"])
def test_decode_where_eos_also_pads(side):
    field = built(Field(pad_token="</s>", eos_token="</s>", padding_side=side), "a")
    assert field.decode([[1, 2, 1, 2], [1, 1, 1, 1]]) == ["a", ""]


def test_learning_from_counts():
    field = Field()
    field.learn({"a": 1, "b": 2})
    assert field.vocab.itos[2:] == ("b", "a")

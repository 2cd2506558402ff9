"""A transformers model that gains classes or special tokens, from the folder that it was saved in."""

import pytest
import torch
from helpers import built
from safetensors.torch import load_file
from tiny import tiny
from tokenizers import Tokenizer, models, pre_tokenizers

from textfields import LabelField, Schema, StateError, SubwordField, attach, warm_start

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [("a b", "y"), ("b c", "z")]


def make_field(folder, words="abc", **options):
    vocab = {word: index for index, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "words.json"))
    return SubwordField.from_pretrained(folder / "words.json", **options)


def test_a_classifier_gains_a_class(tmp_path):
    schema = built(Schema(text=make_field(tmp_path), label=LabelField()), *ROWS)
    old = tiny("bert", "SequenceClassification", num_labels=2).eval()
    old.save_pretrained(tmp_path / "v1")
    schema.save_pretrained(tmp_path / "v1")

    grown = Schema.load(tmp_path / "v1")
    grown.extend_vocab([("c", "x")])
    model = attach(tiny("bert", "SequenceClassification", num_labels=3).eval(), grown)
    weights = type(old).from_pretrained(tmp_path / "v1").state_dict()
    for weight in model.parameters():
        weight.data += 1  # both were made from one seed
    warm_start(model, weights, trained_with=Schema.load(tmp_path / "v1"))
    batch = grown.collator(inputs="text", labels="label", model=model)(ROWS)
    torch.testing.assert_close(model(**batch).logits[:, :2], old(**batch).logits)
    assert model.config.id2label == {0: "y", 1: "z", 2: "x"}


def test_a_language_model_with_tied_weights_gains_special_tokens(tmp_path):
    def make(field):
        return attach(tiny("llama", vocab_size=field.num_ids, tie_word_embeddings=True), field)

    old = make(field := make_field(tmp_path))
    for weight in old.parameters():
        weight.data *= 2
    old.save_pretrained(tmp_path / "v1")
    weights = load_file(tmp_path / "v1/model.safetensors")
    assert "lm_head.weight" not in weights

    added = {"specials": ["<x>", "[PAD]"], "pad_token": "[PAD]", "allow_special": ["<x>"]}
    model = warm_start(make(grown := make_field(tmp_path, **added)), weights)
    ids = grown.process(["a b c"]).ids
    assert ids.equal(field.process(["a b c"]).ids) and grown.num_ids == 6
    torch.testing.assert_close(model(ids).logits[..., :4], old(ids).logits)
    assert model.lm_head.weight is model.get_input_embeddings().weight

    for other in ({"words": "bac"}, {"eos_token": "<x>"}):
        with pytest.raises(StateError, match="other preprocessing"):
            warm_start(make(make_field(tmp_path, **added, **other)), weights)
    with pytest.raises(StateError, match="still has the old size"):
        warm_start(attach(old, grown), weights)

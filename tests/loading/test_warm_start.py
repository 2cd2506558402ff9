import copy

import pytest
import torch
from helpers import built
from safetensors.torch import load_file, save_file, save_model
from torch import nn

from textfields import (
    CharField,
    EntityField,
    Field,
    LabelField,
    MultiLabelField,
    Schema,
    StateError,
    TagField,
    UsageError,
    Vectors,
    attach,
    warm_start,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OLD, NEW = [("b b c", "y"), ("c", "z")], [("a a c", "x"), ("d e", "y")]


class Classifier(nn.Module):
    def __init__(self, schema, hidden=8):
        super().__init__()
        self.words = schema["text"].embedding(hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.head = nn.Linear(hidden, len(schema["label"].classes))

    def forward(self, batch):
        return self.head(self.mix(self.words(batch["text"].ids).sum(1)))


def make_schema(rows=OLD, label=LabelField, **options):
    return built(Schema(text=Field(**options), label=label()), *rows)


def extended(schema, rows=NEW, **options):
    schema = copy.deepcopy(schema)
    schema.extend_vocab(rows, **options)
    return schema


def layers(schema, **modules):
    return attach(nn.ModuleDict(modules), schema)


def assert_refused(model, weights, message, load=warm_start):
    before = [weight.clone() for weight in model.parameters()]
    with pytest.raises(StateError, match=message):
        load(model, weights)
    assert all(map(torch.equal, before, model.parameters()))


@pytest.mark.parametrize("label", [LabelField, lambda: MultiLabelField(",")])
@pytest.mark.parametrize("hidden", [8, 4, 2, 7, 3])  # also each old count, and each new one
def test_old_logits_stay_and_new_rows_keep_their_start(label, hidden, tmp_path):
    schema = make_schema(label=label)
    old = attach(Classifier(schema, hidden), schema)
    save_file(old.state_dict(), path := tmp_path / "model.safetensors")
    grown = Schema.load(path)
    grown.extend_vocab(NEW)
    model = attach(Classifier(grown, hidden), grown)
    fresh = copy.deepcopy(model)
    assert warm_start(model, load_file(path)) is model
    torch.testing.assert_close(model(grown.process(OLD))[:, :2], old(schema.process(OLD)))
    assert model.words.weight[4:].equal(fresh.words.weight[4:])
    assert model.head.bias[2:].equal(fresh.head.bias[2:])
    assert Schema.from_state_dict(model.state_dict()).fingerprint == grown.fingerprint


def test_a_tagger_with_characters_and_a_crf():
    def make(schema, extra=0):
        size = len(schema["entities"].classes)
        crf = nn.ParameterDict({"transitions": torch.randn(size + extra, size + extra)})
        embeddings = {name: schema[name].embedding(3) for name in ("words", "chars")}
        return layers(schema, **embeddings, head=nn.Linear(3, size), crf=crf)

    schema = Schema(words=Field(None), chars=CharField("words"), entities=EntityField("words"))
    schema.build_vocab([{"words": ["b", "c"], "entities": ["B-PER", "O"]}])  # both have 4 ids
    grown = extended(schema, [{"words": ["xyz"], "entities": ["B-LOC"]}])
    old = make(schema)
    model = warm_start(make(grown), old.state_dict())
    assert [len(model[name].weight) for name in ("words", "chars", "head")] == [5, 7, 5]
    for before, after in zip(old.parameters(), model.parameters(), strict=True):
        assert after[tuple(map(slice, before.shape))].equal(before)

    weights = make(schema, extra=2).state_dict()
    assert_refused(model := make(grown, extra=2), weights, r"\(5, 5\), and has \(7, 7\).*CRF")
    weights["crf.transitions"] = torch.ones(7, 7)
    assert warm_start(model, weights).crf["transitions"].sum() == 49


def test_a_crf_with_extra_states_does_not_pass_for_another_field():
    def make(schema):
        size = len(schema["tags"].classes) + 2
        return layers(schema, words=schema["words"].embedding(3), crf=nn.Linear(size, size))

    schema = built(Schema(words=Field(), tags=TagField("words")), ("a", ["A"]))
    grown = extended(schema, [("b", ["B"])])
    assert (schema["words"].num_ids, grown["words"].num_ids) == (3, 4)
    assert_refused(make(grown), make(schema).state_dict(), "CRF")


def test_a_field_that_did_not_grow_may_have_the_same_count():
    def make(schema):
        return layers(schema, **{name: field.embedding(2) for name, field in schema.items()})

    schema = built(Schema(a=Field(), b=Field()), ("p", "q"))
    old = make(schema)
    model = warm_start(make(extended(schema, [("r", "q")])), old.state_dict())
    assert model.a.weight[:3].equal(old.a.weight) and model.b.weight.equal(old.b.weight)


def test_new_words_get_their_pretrained_vectors_and_old_ones_stay_trained():
    vectors = Vectors(["a", "b"], [[1, 2], [3, 4]])
    field = Field()
    field.build_vocab(["b"], vectors=vectors)
    old = attach(field.embedding(), field)
    old.weight.data[2] += 1
    grown = Field.from_state_dict(old.state_dict())
    grown.extend_vocab(["a"], vectors=vectors)
    model = warm_start(attach(grown.embedding(freeze=True), grown), old.state_dict())
    assert model.weight[2:].tolist() == [[4, 5], [1, 2]] and not model.weight.requires_grad


def test_tied_weights_stay_tied_and_one_of_them_is_enough(tmp_path):
    def make(field):
        model = layers(field, words=field.embedding(3), head=nn.Linear(3, field.num_ids))
        model.head.weight = model.words.weight
        return model

    old = make(field := built(Field(), "a"))
    save_model(old, str(path := tmp_path / "model.safetensors"))
    assert len(load_file(path)) < len(old.state_dict())
    for weights in (old.state_dict(), load_file(path)):
        model = warm_start(make(extended(field, ["b"])), weights)
        assert model.head.weight is model.words.weight
        assert model.words.weight[:3].equal(old.words.weight)


@pytest.mark.parametrize(
    ("make", "hidden", "message"),
    [
        (lambda: make_schema(OLD + NEW), 8, "moved to another id"),
        (lambda: make_schema([*OLD, ("b c", "a")]), 8, "'classes' had 'y' at place 0"),
        (lambda: extended(make_schema(lower=True)), 8, "'lower'"),
        (lambda: make_schema([("b", "y"), ("b", "z")]), 8, "1 are gone"),
        (lambda: make_schema(OLD[:1]), 8, "had 2 entries, and has 1"),
        (lambda: extended(make_schema()), 9, r"\(4, 8\), and has \(7, 9\)"),
        (make_schema, 9, "No field has grown"),
    ],
)
def test_any_other_difference_is_refused_and_changes_nothing(make, hidden, message):
    weights = attach(Classifier(schema := make_schema()), schema).state_dict()
    assert_refused(attach(Classifier(other := make(), hidden), other), weights, message)


def test_wrong_keys_are_refused_and_change_nothing():
    weights = attach(Classifier(schema := make_schema()), schema).state_dict()
    model = attach(Classifier(grown := extended(schema)), grown)
    assert_refused(model, weights | {"other": torch.ones(1)}, "unlike the model, 'other'")
    assert_refused(model, {"model": weights}, "own state dict")
    del weights["head.bias"]
    assert_refused(model, weights, "lack 'head.bias'")
    with pytest.raises(UsageError, match="attach"):
        warm_start(Classifier(grown), weights)


def test_weights_that_were_saved_apart_from_their_schema():
    old = Classifier(schema := make_schema())
    model = attach(Classifier(grown := extended(schema)), grown)
    assert_refused(model, old.state_dict(), "trained_with=")
    with pytest.raises(StateError, match="moved"):
        warm_start(model, old.state_dict(), trained_with=make_schema(NEW + OLD))
    warm_start(model, old.state_dict(), trained_with=schema)
    assert model.head.weight[:2].equal(old.head.weight)


def test_a_model_inside_another():
    old = nn.Sequential(attach(Classifier(schema := make_schema()), schema))
    model = nn.Sequential(attach(Classifier(grown := extended(schema)), grown))
    assert warm_start(model, old.state_dict())[0].head.weight[:2].equal(old[0].head.weight)


@pytest.mark.parametrize(("grows", "layer"), [("text", "words"), ("label", "head")])
def test_a_model_that_was_not_resized_is_refused_and_warns_when_saved(grows, layer):
    model = attach(Classifier(schema := make_schema()), schema)
    weights = copy.deepcopy(model.state_dict())
    schema.extend_vocab(NEW, only=[grows])
    message = f"'{grows}' has grown.*'{layer}' still has the old size.*warm_start"
    with pytest.warns(UserWarning, match=message):
        model.state_dict()
    for load in (warm_start, nn.Module.load_state_dict):
        assert_refused(model, weights, message, load)
    resized = attach(Classifier(schema), schema)
    assert_refused(resized, weights, "another shape.*warm_start", nn.Module.load_state_dict)
    model.words, model.head = resized.words, resized.head
    model.load_state_dict(model.state_dict())


def test_an_embedding_with_room_and_a_hidden_size_of_the_old_count_load_as_they_are():
    field = built(Field(), "a b")
    model = layers(field, words=nn.Embedding(16, 4), mix=nn.Linear(4, 4))
    weights = model.state_dict()
    field.extend_vocab(["c"])
    model.load_state_dict(weights)
    warm_start(model, weights).state_dict()

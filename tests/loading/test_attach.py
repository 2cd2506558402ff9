import copy

import pytest
import torch
from helpers import built
from safetensors.torch import load_file, save_file

from textfields import Field, LabelField, Loader, Schema, StateError, attach


def schema(text="a a b", labels="xy", **options):
    return built(
        Schema(text=Field(**options), label=LabelField()), *[(text, label) for label in labels]
    )


def model(preprocessing, **options):
    return attach(torch.nn.Sequential(torch.nn.Linear(2, 2)), preprocessing, **options)


def test_the_checkpoint_knows_its_schema(tmp_path):
    trained = model(schema())
    save_file(trained.state_dict(), tmp_path / "m.safetensors")
    served = model(Schema.load(tmp_path / "m.safetensors"))
    served.load_state_dict(load_file(tmp_path / "m.safetensors"))
    assert torch.equal(served(torch.ones(2)), trained(torch.ones(2)))
    assert len(list(served.children())) == 1 and not list(served.buffers())


def test_it_is_found_nested_and_after_a_cast(tmp_path):
    outer = torch.nn.ModuleDict({"inner": model(schema())})
    halved = {key: value.half() for key, value in outer.state_dict().items()}
    torch.save({"epoch": 1, "model": halved, "average": outer.state_dict()}, tmp_path / "c.pt")
    assert Schema.load(tmp_path / "c.pt").fingerprint == schema().fingerprint
    assert not outer.load_state_dict(halved).unexpected_keys


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: schema("a b b"), r"2 moved to another id.*'a' was 2, and is 3"),
        (lambda: schema("a a"), "1 are gone"),
        (lambda: schema(labels="xz"), "'classes' had 'y' at place 1, and has 'z'"),
        (lambda: schema(lower=True), "'lower' was the default, and is True"),
        (lambda: schema(tokenize="words"), "'tokenize'.*'words'"),
        (lambda: schema()["text"], "'Schema' became 'Field'"),
    ],
)
def test_other_ids_are_refused_before_anything_is_copied(other, message):
    weights, target = model(schema()).state_dict(), model(other())
    before = target[0].weight.clone()
    with pytest.raises(StateError, match=message):
        target.load_state_dict(weights, strict=False)
    assert torch.equal(target[0].weight, before)
    attach(target, other(), check=False).load_state_dict(weights)
    assert torch.equal(target[0].weight, weights["0.weight"])


def test_an_extended_vocabulary_and_other_lengths_pass():
    weights, grown = model(schema()).state_dict(), schema(max_length=5)
    target = model(grown)
    grown["text"].extend_vocab(["new"])
    target.load_state_dict(weights)
    assert "new" in Schema.from_state_dict(target.state_dict())["text"].vocab


def test_growth_that_moves_hash_buckets_does_not_pass():
    weights = model(schema(hash_buckets=4)).state_dict()
    with pytest.raises(StateError, match="appended"):
        model(schema("a a b c", hash_buckets=4)).load_state_dict(weights)


def test_weights_without_a_schema_are_a_missing_key():
    weights = torch.nn.Sequential(torch.nn.Linear(2, 2)).state_dict()
    assert model(schema()).load_state_dict(weights, strict=False).missing_keys == [
        "textfields_state"
    ]


def test_copies_and_averages_of_a_model_stay_attached():
    original = model(schema())
    averaged = torch.optim.swa_utils.AveragedModel(original, use_buffers=True)
    averaged.update_parameters(original)
    for twin in (copy.deepcopy(original).half(), averaged):
        assert Schema.from_state_dict(twin.state_dict()).fingerprint == schema().fingerprint


def test_an_average_over_whole_state_dicts():
    weights = model(schema()).state_dict()
    for count in range(2, 13):
        averaged = {key: sum([value / count] * count) for key, value in weights.items()}
        assert Schema.from_state_dict(averaged).fingerprint == schema().fingerprint


def test_a_compiled_model():
    compiled = attach(torch.compile(model(schema()), backend="eager"), schema())
    assert not compiled.load_state_dict(compiled.state_dict()).missing_keys


def test_a_checkpoint_that_also_holds_a_loader(tmp_path):
    loader = Loader([("a", "x")], schema(), batch_size=1)
    torch.save({"model": model(schema()).state_dict(), "loader": loader}, tmp_path / "c.pt")
    assert Schema.load(tmp_path / "c.pt").fingerprint == schema().fingerprint

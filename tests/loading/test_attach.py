import copy
import pickle

import pytest
import torch
from helpers import built
from safetensors.torch import load_file, save_file

from textfields import (
    CharField,
    Field,
    LabelField,
    ListField,
    Loader,
    Schema,
    StateError,
    StepError,
    Vectors,
    attach,
    register,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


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
    weights, grown = model(schema(max_length=3)).state_dict(), schema(max_length=5)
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


def define(behaviour):
    @register("tests.attached")
    def step(text):
        return behaviour(text)

    return Field(step, vocab=["<unk>", "<pad>", "a"])


@pytest.mark.parametrize("wrap", [lambda f: f, ListField, lambda f: Schema(a=f, b=ListField(f))])
def test_an_edited_step_is_refused_before_anything_is_copied(wrap):
    old = wrap(define(str.split))
    weights, target = model(old).state_dict(), model(wrap(define(lambda t: t.lower().split())))
    before = target[0].weight.clone()
    with pytest.raises(StepError, match=r"'tests.attached' has changed.*check=False"):
        target.load_state_dict(weights, strict=False)
    assert torch.equal(target[0].weight, before)
    attach(target, old).load_state_dict(weights)  # it keeps its code, whatever is registered now


@pytest.mark.parametrize(
    "options",
    [
        {"on_unknown": "drop"},
        {"on_empty": "unk"},
        {"padding_side": "left"},
        {"truncation_side": "left"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_options_load_with_a_warning_that_names_them(options):
    for saved, attached in [(schema(), schema(**options)), (schema(**options), schema())]:
        weights, target = model(saved).state_dict(), model(attached)
        with pytest.warns(UserWarning, match=f"'field.text': '{next(iter(options))}' was"):
            target.load_state_dict(weights)
        assert torch.equal(target[0].weight, weights["0.weight"])


def test_only_a_smaller_limit_warns():
    weights = model(schema(max_length=3)).state_dict()
    model(schema()).load_state_dict(weights)
    with pytest.warns(UserWarning, match="'max_length' was 3, and is 2"):
        model(schema(max_length=2)).load_state_dict(weights)
    words = built(Field(), "a")
    model(ListField(words, 3)).load_state_dict(model(ListField(words, 2)).state_dict())
    chars = built(CharField(), ["a"])  # its default is a limit too
    with pytest.warns(UserWarning, match="'max_length' was 99"):
        model(chars).load_state_dict(model(chars.replace(max_length=99)).state_dict())


def pairs(key):
    return Schema(text=(key, built(Field(join=" "), "a")))


def translation(source, target):
    return Schema(source=(source, words := built(Field(), "a")), target=(target, words))


@pytest.mark.parametrize(
    ("saved", "attached", "option"),
    [
        (schema(), schema(batch_first=False), "batch_first"),
        (schema(batch_first=False)["text"], schema()["text"], "batch_first"),
        (pairs(("question", "passage")), pairs(("passage", "question")), "columns"),
        (pairs(("question", "passage")), pairs(("passage", "query")), "columns"),
        (translation("de", "en"), translation("en", "de"), "columns"),
        (translation(0, 1), translation(1, 0), "columns"),
    ],
)
def test_flipped_axes_and_swapped_columns_are_refused(saved, attached, option):
    weights = model(saved).state_dict()
    with pytest.raises(StateError, match=f"(?s)'{option}'.*check=False"):
        model(attached).load_state_dict(weights)
    model(attached, check=False).load_state_dict(weights)
    model(copy.deepcopy(saved)).load_state_dict(weights)


def test_other_columns_warn_and_harmless_options_do_not():
    weights, fields = model(schema()).state_dict(), schema()
    with pytest.warns(UserWarning, match="'columns' had.*'title'"):
        model(Schema(text=("title", fields["text"]), label=fields["label"])).load_state_dict(
            weights
        )
    model(schema(dtype="int32", pad_to_multiple_of=8)).load_state_dict(weights)


@pytest.mark.parametrize("wrap", [lambda f: f, ListField, lambda f: Schema(text=f)])
@pytest.mark.parametrize(
    "change",
    [
        lambda field: field.build_vocab(["b b a"]),
        lambda field: field.load_state_dict(built(Field(), "b b a").state_dict()),
        lambda field: setattr(field, "vocab", ["<unk>", "<pad>", "b", "a"]),
    ],
)
def test_moving_the_ids_of_an_attached_field_is_refused_and_undone(wrap, change):
    attached = wrap(field := built(Field(), "a a b"))
    trained = model(attached)
    field.build_vocab(["a a b"])
    field.extend_vocab(["c"])
    fingerprint = attached.fingerprint
    with pytest.raises(StateError, match=r"(?s)attached to a model.*moved to another id.*check=F"):
        change(field)
    with pytest.raises(StateError, match="1 are gone"):
        field.build_vocab(["a a b d"])  # the model may have learned "c" by now
    assert attached.fingerprint == fingerprint and field.numericalize("a c").tolist() == [2, 4]
    trained.state_dict()
    attach(trained, attached, check=False)
    change(field)
    attach(trained, attached).state_dict()
    assert field.numericalize("a").tolist() == [3]


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.build_vocab([("a a b c", "w"), ("", "x")]),
        lambda it: it.load_state_dict(schema("a a b c", "wx").state_dict()),
    ],
)
def test_a_schema_that_is_refused_keeps_every_field(change):
    trained = model(attached := schema())
    with pytest.raises(StateError, match="'label': 'classes' had 'x'"):
        change(attached)
    assert Schema.from_state_dict(trained.state_dict()).fingerprint == schema().fingerprint


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_of_a_model_guards_its_own_field(duplicate):
    original = model(field := built(Field(), "a a b"))
    original.field = field
    twin = duplicate(original)
    with pytest.raises(StateError, match="attached to a model"):
        twin.field.build_vocab(["b b a"])


def test_a_field_is_free_once_its_model_is_gone():
    trained = model(field := built(Field(), "a a b"))
    trained.cycle = [trained]
    field.replace(max_length=3).build_vocab(["b b a"])
    del trained
    field.build_vocab(["b b a"])
    assert field.numericalize("a").tolist() == [3]


def test_restoring_the_schema_and_then_the_weights_does_not_warn():
    weights, other = model(schema()).state_dict(), schema("b b a")
    target = model(other)
    other.load_state_dict(weights)
    with pytest.raises(StateError, match="Load the weights that go with it"):
        target.state_dict()
    target.load_state_dict(weights)
    assert Schema.from_state_dict(target.state_dict()).fingerprint == schema().fingerprint


def test_a_field_may_be_built_after_it_is_attached():
    target = model(field := Field())
    field.build_vocab(["a a b"])
    with pytest.raises(StateError, match="moved to another id"):
        field.build_vocab(["b b a"])
    assert Field.from_state_dict(target.state_dict()).numericalize("a").tolist() == [2]


def test_an_average_that_overflows_names_its_cause_and_the_fix(tmp_path):
    a, b, c = (model(schema()).state_dict() for _ in range(3))
    averaged = {key: (a[key] + b[key] + c[key]) / 3 for key in a}
    torch.save(averaged, tmp_path / "mean.pt")
    save_file(averaged, tmp_path / "mean.safetensors")
    for use in (
        lambda: model(schema()).load_state_dict(averaged),
        lambda: Schema.load(tmp_path / "mean.pt"),
        lambda: Schema.load(tmp_path / "mean.safetensors"),
    ):
        with pytest.raises(StateError, match=r"averaged\['textfields_state'\] = first"):
            use()
    averaged["textfields_state"] = a["textfields_state"]
    model(schema()).load_state_dict(averaged)


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_file_of_bfloat16_weights(tmp_path, save):
    save({k: v.bfloat16() for k, v in model(schema()).state_dict().items()}, tmp_path / "weights")
    assert Schema.load(tmp_path / "weights").fingerprint == schema().fingerprint


def test_vectors_are_left_out():
    field = built(Field(), "a", vectors=Vectors(["a"], [[1.0, 2.0]]))
    assert Field.from_state_dict(model(field).state_dict()).vectors is None

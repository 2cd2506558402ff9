"""What every kind of field must do. A new built-in kind fails here until it is listed in `KINDS`."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import chats
import numpy as np
import own
import pytest
import torch
from helpers import COPIES, SAVES, plain

import textfields as tf
from textfields._fields.pretrained import TRAINING, PretrainedOptions
from textfields._utils.registry import list_names, look_up

TEXTS = ["the cat sat", "a dog ran to the mat", "cats", "the end of a tale"]
WORDS = [text.split() for text in TEXTS]
TAGS = [["B-X", *["O"] * (len(words) - 1)] for words in WORDS]


class Kind(NamedTuple):
    """How to make a field, values for it, and for one that learns, values that give other ids."""

    make: Callable[[], Any]
    values: list[Any]
    others: list[Any] | None = None


def reverse(rows):
    return [[word[::-1].upper() for word in row] for row in rows]


OTHER_TEXTS = list(map(" ".join, reverse(WORDS)))
OTHER_TAGS = [["B-A", *tags[1:]] for tags in TAGS]
KINDS = {
    "ArrayField": Kind(lambda: tf.ArrayField(pad_value=-1), [np.full((n, 2), n) for n in range(4)]),
    "BagField": Kind(lambda: tf.BagField(weighting="tfidf", hash_buckets=3), TEXTS, OTHER_TEXTS),
    "CharField": Kind(lambda: tf.CharField(bos_token="<w>"), WORDS, reverse(WORDS)),
    "ChatField": Kind(lambda: chats.chat_field(train_on="last"), [(text, "yes") for text in TEXTS]),
    "CompletionField": Kind(
        lambda: tf.CompletionField(tf.Field(eos_token="<eos>", max_length=8)),
        [(text, "yes") for text in TEXTS],
        [(text, "no") for text in OTHER_TEXTS],
    ),
    "EntityField": Kind(lambda: tf.EntityField("text", subwords="all"), TAGS, OTHER_TAGS),
    "Field": Kind(lambda: tf.Field("words", eos_token="<eos>", max_length=4), TEXTS, OTHER_TEXTS),
    "LabelField": Kind(tf.LabelField, list("bcbd"), list("abcd")),
    "ListField": Kind(lambda: tf.ListField(tf.Field(), max_items=3), WORDS, reverse(WORDS)),
    "MultiLabelField": Kind(lambda: tf.MultiLabelField(" "), TEXTS, OTHER_TEXTS),
    "NumberField": Kind(lambda: tf.NumberField(missing=0), [1, "2.5", None, 4]),
    "RawField": Kind(tf.RawField, [{"id": [1]}, "a", 2, [3]]),
    "SpanField": Kind(
        lambda: tf.SpanField("text", allow_none=True), [(0, 3), (2, 5), (0, 4), (4, 7)]
    ),
    "SubwordField": Kind(lambda: tf.SubwordField(vocab_size=19), TEXTS, OTHER_TEXTS),
    "TagField": Kind(lambda: tf.TagField("text"), TAGS, OTHER_TAGS),
    "tests.Centered": Kind(lambda: own.Centered(scale=2), [1, 2, 3, 4], [5, 6, 7, 8]),
}
every_kind = pytest.mark.parametrize("name", KINDS)
every_learner = pytest.mark.parametrize("name", [n for n, kind in KINDS.items() if kind.others])


def rows_of(values):
    return [{"text": text, "value": value} for text, value in zip(TEXTS, values, strict=True)]


def make_schema(name):
    """The field is the output "value", beside a text that it may follow."""
    return tf.Schema(text=tf.Field(bos_token="<s>"), value=KINDS[name].make())


def build(name):
    schema, rows = make_schema(name), rows_of(KINDS[name].values)
    schema.build_vocab(rows)
    return schema, rows


def in_place_of(field, schema):
    return tf.Schema(text=schema["text"], value=field)


def test_every_built_in_kind_is_listed():
    entries = [entry for entry in map(look_up, list_names()) if entry.built_in]
    classes = [entry for entry in entries if isinstance(entry.target, type)]
    kinds = {entry.name for entry in classes if issubclass(entry.target, tf.BaseField)}
    assert kinds == KINDS.keys() - {"tests.Centered"}


def explained(thing):
    return re.findall(r"^    (\w+): ", inspect.getdoc(thing), re.M)


def list_options(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"tests.Centered"}))
def test_help_explains_each_option_once(name):
    kind = look_up(name).target
    assert explained(kind) == list_options(kind.__init__)[1:]
    for method in ("from_pretrained", "from_sentencepiece"):
        if hasattr(kind, method):
            listed = list_options(getattr(kind, method))
            assert explained(getattr(kind, method)) == listed
            assert set(explained(kind)) - set(TRAINING) <= set(listed)


def test_type_checkers_see_the_options_that_a_pretrained_field_takes():
    parameters = inspect.signature(tf.SubwordField.__init__).parameters
    expected = {n: p.annotation for n, p in parameters.items() if n not in ("self", *TRAINING)}
    assert PretrainedOptions.__annotations__ == expected
    own = ["name_or_path", "specials", "revision", "subfolder", "token", "local_files_only"]
    assert list_options(tf.SubwordField.from_pretrained) == [*own, *expected]


@every_kind
def test_options_are_checked_and_read_only(name):
    field = KINDS[name].make()
    with pytest.raises(tf.UsageError, match="no option 'colour'"):
        field.replace(colour=1)
    for option in list_options(type(field).__init__)[1:]:
        with pytest.raises(tf.TextFieldsError):
            field.replace(**{option: object})
        if option != "vocab":  # which can be assigned, to share it
            with pytest.raises(AttributeError):
                setattr(field, option, getattr(field, option))


@every_kind
def test_every_copy_gives_the_same(name, tmp_path):
    schema, rows = build(name)
    field, loaded = schema["value"], KINDS[name].make()
    loaded.load_state_dict(field.state_dict())
    trips = (COPIES | SAVES).values()
    for twin in (field.replace(), loaded, *(trip(field, tmp_path) for trip in trips)):
        assert type(twin) is type(field) and repr(twin) == repr(field)
        assert twin.fingerprint == field.fingerprint
        assert plain(in_place_of(twin, schema).process(rows)) == plain(schema.process(rows))


@every_kind
def test_every_route_gives_the_same(name, tmp_path):
    schema, rows = build(name)
    expected, cache = plain(schema.process(rows)["value"]), schema.cache(rows, tmp_path / "cache")
    batches = [
        schema.collator()(rows),
        schema.process(list(cache)),
        *tf.Loader(rows, schema, batch_size=4),
        *tf.Loader(cache, schema, batch_size=4),
    ]
    assert [plain(batch["value"]) for batch in batches] == [expected] * 4
    assert tf.report(schema, rows).to_dict()["rows"] == 4
    schema.process([])


def test_all_kinds_go_through_a_worker(tmp_path):
    fields = {name: kind.make() for name, kind in KINDS.items()}
    schema = tf.Schema(fields, text=tf.Field(bos_token="<s>"), chars=tf.CharField("text"))
    rows = [{"text": t} | {n: k.values[i] for n, k in KINDS.items()} for i, t in enumerate(TEXTS)]
    schema.build_vocab(rows)
    expected = plain(list(tf.Loader(rows, schema, max_tokens=120, shuffle=True)))
    assert 1 < len(expected[1]) < len(rows)
    for data in (rows, schema.cache(rows, tmp_path / "cache")):
        workers = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
        assert (
            plain(list(tf.Loader(data, schema, max_tokens=120, shuffle=True, **workers)))
            == expected
        )


@every_learner
def test_it_must_be_built_first(name):
    schema, rows = build(name)
    with pytest.raises(tf.UsageError, match="build_vocab"):
        in_place_of(KINDS[name].make(), schema).process(rows)


@every_learner
def test_a_snapshot_keeps_its_ids_and_notices_others(name, recwarn):
    schema, rows = build(name)
    collate, model = schema.collator(), tf.attach(torch.nn.Linear(1, 1), schema)
    expected, fingerprint = plain(collate(rows)), schema.fingerprint
    schema.build_vocab(rows)
    assert plain(collate(rows)) == expected and model.state_dict() and not recwarn
    with pytest.raises(tf.StateError, match="attached to a model"):
        schema.build_vocab(rows_of(KINDS[name].others))
    assert schema.fingerprint == fingerprint and plain(schema.process(rows)) == expected
    del model
    schema.build_vocab(rows_of(KINDS[name].others))
    assert schema.fingerprint != fingerprint
    with pytest.raises(tf.StateError, match="built or loaded again"):
        collate(rows)


def test_a_change_that_learn_makes_in_place_is_noticed():
    @tf.register("tests.Running")
    class Running(own.Centered):
        mean = None

        def learn(self, tally):
            self.mean = np.zeros(()) if self.mean is None else self.mean
            self.mean += tally["total"]

    field = Running()
    field.build_vocab([1])
    collate = field.collator()
    field.build_vocab([1])
    with pytest.raises(tf.StateError, match="built or loaded again"):
        collate([1])
    model = tf.attach(torch.nn.Linear(1, 1), field)
    with pytest.raises(tf.StateError, match="attached to a model"):
        field.build_vocab([1])
    assert field.mean == 2 and model.state_dict()

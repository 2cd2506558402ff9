import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import built

from textfields import (
    BagField,
    CharField,
    DataError,
    EntityField,
    Field,
    LabelField,
    ListField,
    Loader,
    MultiLabelField,
    Schema,
    StateError,
    SubwordField,
    TagField,
    TextFieldsError,
    UsageError,
)
from textfields._cli import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OLD, NEW = [("b b c", "y"), ("c", "z")], [("a a c", "x"), ("d", "y")]


def classifier(**options):
    return built(Schema(text=Field(**options), label=LabelField()), *OLD)


@pytest.mark.parametrize("given", [None, ["y", "z"]])
def test_classes_are_appended_counted_and_saved(given):
    field = built(LabelField(given), "y", "z", "z")
    field.extend_vocab(["z", "x"], ["a"])
    for each in (field, LabelField.from_state_dict(field.state_dict()), field.replace()):
        assert each.classes == ("y", "z", "a", "x")
        assert each.class_weights().tolist() == [1.5, 0.5, 1.5, 1.5]
        with pytest.raises(DataError, match="not a known class.*extend_vocab"):
            each.process(["q"])


def test_no_new_class_keeps_the_fingerprint_and_a_number_as_text_is_its_class():
    field = built(LabelField(), 0, 1)
    before = field.fingerprint
    field.extend_vocab(["1", 1, 0])
    assert field.fingerprint == before and field._learned.counts.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("field", "labels", "message"),
    [
        (built(LabelField(), "No", "Yes"), ["no"], "differ only in"),
        (LabelField(["No", "Yes"]), ["no"], "'No' is a class"),
        (built(LabelField(), 0, 1), [-1], "marks rows without a label"),
        (built(LabelField(), "a"), ["['a', 'b']"], "saved as text"),
        (built(LabelField(), "a"), [" "], "blank"),
        (LabelField(["a"], on_unknown="ignore"), ["b"], "left out of the given classes"),
        (LabelField(), ["a"], "build_vocab first"),
        (built(LabelField(), "a"), [], "extend_vocab got no rows"),
    ],
)
def test_faulty_labels_are_refused(field, labels, message):
    before = field.fingerprint
    with pytest.raises(TextFieldsError, match=message):
        field.extend_vocab(labels)
    assert field.fingerprint == before


def test_deliberate_classes_do_not_stand_in_the_way():
    field = LabelField([-1, 0, 1, "No", "no"])
    field.extend_vocab([2, "no"])
    assert field.classes == (-1, 0, 1, "No", "no", 2)


def test_several_labels_a_row():
    field = built(MultiLabelField(","), "y,z", "y")
    field.extend_vocab(["x,y", ""])
    assert field.process(["x,z"]).tolist() == [[0, 1, 1]]
    assert field.class_weights().tolist() == pytest.approx([1 / 3, 3, 3])
    flags = built(MultiLabelField(indicators=True, classes=["a", "b"]), [1, 0])
    flags.extend_vocab([[1, 1], [0, 0]])
    assert flags.class_weights().tolist() == [0.5, 2]
    with pytest.raises(DataError, match="each of 2 classes"):
        flags.extend_vocab([[1, 1, 0]])


@pytest.mark.parametrize("threads", [False, True])
def test_a_schema_extends_every_kind_in_one_pass_and_leaves_tokenizers_alone(threads):
    schema = Schema(
        words=Field(None),
        chars=CharField("words"),
        tags=TagField("words"),
        entities=EntityField("words"),
        choices=ListField(Field()),
        pieces=("words", SubwordField(vocab_size=6, model_type="bpe", pretokenize="words")),
    )
    row = {"words": ["b", "c"], "tags": ["N", "V"], "entities": ["S-PER", "O"], "choices": ["p"]}
    schema.build_vocab([row])
    before, tokenizer = schema.process([row], return_tensors="np"), schema["pieces"].fingerprint
    new = {"words": ["ab"], "tags": ["A"], "entities": [(0, 1, "LOC")], "choices": ["o o"]}
    with ThreadPoolExecutor(1) as pool:
        schema.extend_vocab(iter([new]), executor=pool if threads else None)
    after = schema.process([row], return_tensors="np")
    assert all((before[name].ids == after[name].ids).all() for name in schema)
    assert [schema["words"].vocab.itos[-1], schema["chars"].vocab.itos[-1]] == ["ab", "a"]
    assert schema["tags"].classes == ("N", "V", "A") and "o" in schema["choices"].field.vocab
    assert schema["entities"].classes == ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
    assert schema["pieces"].fingerprint == tokenizer
    with pytest.raises(UsageError, match="in a Schema"):
        schema["entities"].extend_vocab([["O"]])


def test_options_reach_the_words_and_counts_are_filled_without_losing_any():
    schema = Schema(text=built(Field(), "p q r"), label=LabelField(["y", "z"]))
    schema.extend_vocab(NEW, min_freq=2)
    assert schema["text"].vocab.itos[2:] == ("p", "q", "r", "a")
    assert schema["label"].class_weights().tolist() == [1, 0, 1]
    schema.extend_vocab(NEW, per_field={"text": {"max_size": 1}}, only=["text"])
    assert schema["text"].vocab.itos[6:] == ("c",)


@pytest.mark.parametrize("same_object", [False, True])
def test_a_shared_vocabulary_stays_shared(same_object):
    first = built(Field(), "a")
    schema = Schema(first=first, second=first if same_object else Field(vocab=first.vocab))
    schema = Schema.from_state_dict(schema.state_dict())
    schema.extend_vocab([("b d", "c d")])
    assert [field.vocab.itos[2:] for field in schema.values()] == [("a", "d", "b", "c")] * 2


@pytest.mark.parametrize(
    ("last", "value", "message"),
    [
        (Field(hash_buckets=2), "e", "hash buckets"),
        (BagField(weighting="tfidf"), "e", "other weights"),
        (Field(dtype="int8"), " ".join(map(str, range(200))), "do not fit int8"),
        (LabelField(), "K", "differ only in"),
    ],
)
def test_a_schema_changes_nothing_if_one_field_refuses(last, value, message):
    schema = built(Schema(text=Field(), label=LabelField(["y"]), last=last), ("b", "y", "k"))
    before = schema.fingerprint
    with pytest.raises(TextFieldsError, match=f"output 'last'.*{message}.*only="):
        schema.extend_vocab([("a", "x", value)])
    assert schema.fingerprint == before
    schema.extend_vocab([("a", "x", value)], only=["text", "label"])
    assert schema["label"].classes == ("y", "x")


def test_loaders_and_collators_from_before_keep_their_ids():
    schema = classifier()
    loader, collate = Loader(OLD, schema, batch_size=2), schema.collator()
    schema.extend_vocab(NEW)
    for use in (lambda: list(loader), lambda: collate(NEW)):  # they would give unk for new words
        with pytest.raises(StateError, match="extended.*appended.*Make a new"):
            use()
    assert schema.collator()(OLD)["label"].tolist() == [0, 1]


@pytest.mark.parametrize("grows", ["text", "label"])
def test_caches_and_loader_states_from_before_are_refused(grows, tmp_path):
    schema = built(Schema(text=Field(), label=LabelField(on_unknown="ignore")), *OLD)
    cache = schema.cache(NEW, tmp_path / "cache")  # which has unk and -100 for what is new
    state = Loader(NEW, schema, batch_size=1).state_dict()
    schema.extend_vocab(NEW, only=[grows])
    with pytest.raises(TextFieldsError, match="cache"):
        next(iter(Loader(cache, schema, batch_size=1)))
    with pytest.raises(TextFieldsError, match="cache"):
        schema.process([cache[0]])
    with pytest.raises(StateError, match="vocabulary"):
        Loader(NEW, schema, batch_size=1).load_state_dict(state)
    again, raw = schema.process([schema.cache(NEW, tmp_path / "cache")[0]]), schema.process(NEW[:1])
    assert again["label"].equal(raw["label"]) and again["text"].ids.equal(raw["text"].ids)


def test_diff_tells_growth_from_a_change(tmp_path, capsys):
    paths = [str(tmp_path / f"{name}.safetensors") for name in ("old", "grown", "rebuilt")]
    schema = classifier()
    schema.save(paths[0])
    schema.extend_vocab(NEW)
    schema.save(paths[1])
    schema.build_vocab(OLD + NEW)
    schema.save(paths[2])
    assert main(["diff", *paths[:2]]) == 1
    said = capsys.readouterr().out
    assert "1 classes were appended to 2; no id moved" in said and "only growth" in said
    for old, new, expected in [(0, 1, True), (0, 2, False), (1, 0, False), (0, 0, False)]:
        main(["diff", paths[old], paths[new], "--json"])
        assert json.loads(capsys.readouterr().out)["only_growth"] is expected

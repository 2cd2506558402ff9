"""Entities, answers, and `Schema.decode` as the inverse of `process`."""

import collections
import functools
import re

import numpy as np
import pytest
import torch
from helpers import built
from hypothesis import given
from hypothesis import strategies as st

from textfields import (
    DataError,
    EntityField,
    Field,
    LabelField,
    MultiLabelField,
    NumberField,
    Schema,
    Span,
    SpanField,
    SubwordField,
    TagField,
    UsageError,
)

CLASSES = ["O", "B-A", "I-A", "B-B", "I-B"]
WORDS = st.lists(st.text("abé.,😀語", min_size=1, max_size=5), max_size=12)
pytestmark = pytest.mark.filterwarnings("error")


@functools.cache
def subwords():
    field = SubwordField(vocab_size=13, pretokenize="words", bos_token="<s>", eos_token="</s>")
    return built(field, "ab ba abba, é. aé bé", "a b ab")


@st.composite
def leaders(draw, pairs=False):
    """A text field of either kind, with any window size, overlap and padding."""
    room = draw(st.integers(1, 8))
    options = {
        "max_length": room + 2 + 3 * pairs,
        "overlap": draw(st.integers(0, room - 1)),
        "padding_side": draw(st.sampled_from(["left", "right"])),
        "pad_to_multiple_of": draw(st.sampled_from([1, 4])),
    }
    if pairs or draw(st.booleans()):
        return subwords().replace(pairs=pairs, **options)
    return built(Field("words", bos_token="<s>", eos_token="</s>", **options), "a b")


@st.composite
def texts(draw):
    words = draw(WORDS)
    gaps = st.sampled_from([" ", "  ", "\n", "\u00a0", ""])
    text = draw(gaps) + "".join(word + draw(gaps) for word in words)
    return text, [match.span() for match in re.finditer(r"\w+|\S", text)]


@st.composite
def entities(draw, count):
    """Spans of words that do not overlap, and may touch."""
    found, start = [], 0
    while (start := start + draw(st.integers(0, 3))) < count:
        end = min(start + draw(st.integers(1, 3)), count)
        found.append((start, end, draw(st.sampled_from("AB"))))
        start = end
    return found


def as_ids(ids, leader):
    """Integers for one batch. With left padding, only a list of rows says that they are."""
    return ids.tolist() if leader.padding_side == "left" else ids


def as_logits(ids, classes):
    return torch.nn.functional.one_hot(ids.clamp(0), classes).float()


@given(leaders(), st.lists(texts(), max_size=3), st.sampled_from(["first", "all"]), st.data())
def test_entities_come_back(leader, drawn, which, data):
    rows = [
        (text, [(at[a][0], at[b - 1][1], kind) for a, b, kind in data.draw(entities(len(at)))])
        for text, at in drawn
    ]
    schema = Schema(text=leader, tags=EntityField("text", CLASSES, subwords=which))
    targets = schema.process(rows)["tags"]
    for prediction in (targets, as_ids(targets.ids.numpy(), leader), as_logits(targets.ids, 5)):
        found = schema.decode([{"text": text} for text, _ in rows], "tags", prediction)
        assert [[span[:3] for span in spans] for spans in found] == [row[1] for row in rows]
        for (text, _), spans in zip(rows, found, strict=True):
            assert [text[s.start : s.end] for s in spans] == [s.text for s in spans]


@given(leaders(), st.lists(WORDS, max_size=3), st.data())
def test_tags_come_back(leader, sentences, data):
    if isinstance(leader, Field):
        leader = leader.replace(tokenize=None)
    rows = [(words, [data.draw(st.sampled_from("xyz")) for _ in words]) for words in sentences]
    schema = Schema(text=leader, tags=TagField("text", classes=list("xyz")))
    targets = schema.process(rows)["tags"]
    unpadded = [ids[mask].tolist() for ids, mask in zip(targets.ids, targets.mask, strict=True)]
    for prediction in (as_ids(targets.ids, leader), unpadded, as_logits(targets.ids, 3)):
        assert schema.decode(rows, "tags", prediction) == [tags for _, tags in rows]


@given(st.booleans().flatmap(leaders), st.lists(texts(), max_size=3), st.data())
def test_answers_come_back(leader, drawn, data):
    rows, expected = [], []
    for text, at in drawn:
        spans = data.draw(entities(len(at)))
        answer = (at[spans[0][0]][0], at[spans[0][1] - 1][1]) if spans else None
        value = ("a", text) if getattr(leader, "pairs", False) else text
        rows.append((value, answer))
        offsets = leader.alignment([value]).offsets.tolist()
        holds = answer and any(
            any(a == answer[0] < b for a, b in window)
            and any(a < b == answer[1] for a, b in window)
            for window in offsets
        )
        expected.append(Span(*answer, None, text[slice(*answer)]) if holds else None)
    schema = Schema(
        text=leader, answer=SpanField("text", 100, allow_none=True, on_truncated="none")
    )
    batch = schema.process(rows)
    if leader.padding_side == "right":
        assert schema.decode(rows, "answer", batch["answer"]) == expected
    width = batch["text"].ids.shape[1]
    logits = tuple(as_logits(batch["answer"][:, side], width) for side in (0, 1))
    found = schema.decode(rows, "answer", logits)
    assert [span and span[:4] for span in found] == [span and span[:4] for span in expected]


def tagger(**options):
    return Schema(words=built(Field(None), ["w"]), tags=EntityField("words", **options))


@pytest.mark.parametrize(
    "value",
    [
        ["B-A", "I-A", "B-A", "O", "B-B"],
        ["I-A", "I-A", "B-A", "O", "I-B"],
        ["B-A", "E-A", "S-A", "O", "S-B"],
        ["B-A", "L-A", "U-A", "O", "U-B"],
        np.array([1, 2, 1, 0, 3]),
        [(4.0, np.float32(5), "B"), (0.0, 2.0, "A"), (2, 3, "A"), (0, 2, "A")],
        [Span(0, 2, "A", "v w"), Span(2, 3, "A", "x"), Span(4, 5, "B", "z")],
        [(4, 5, "B"), (0, 2, "A"), (2, 3, "A")],
        {"start": np.array([0, 2, 4]), "end": [2, 3, 5], "label": ["A", "A", "B"]},
        [{"start": a, "end": b, "label": c} for a, b, c in [(0, 2, "A"), (2, 3, "A"), (4, 5, "B")]],
    ],
)
def test_every_way_of_giving_entities_has_the_same_ids(value):
    batch = tagger(classes=CLASSES).process([(list("vwxyz"), value), (["w"], [])])
    assert batch["tags"].ids.tolist() == [[1, 2, 1, 0, 3], [0, -100, -100, -100, -100]]


def test_learned_classes_have_both_tags_of_each_type():
    schema = tagger()
    schema.build_vocab([(["a", "b"], ["S-PER", "I-LOC"])])
    assert schema["tags"].classes == ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")


def test_each_part_of_a_given_word_takes_its_tag():
    words, tags = ["a.b", "ab"], ["B-A", "O"]
    schema = Schema(
        text=subwords(), e=EntityField("text", CLASSES), t=TagField("text", classes=tags)
    )
    batch = schema.process([{"text": words, "e": tags, "t": tags}])
    assert batch["text"].ids.equal(subwords().process(["a.b ab"]).ids)
    assert [i for i in batch["e"].ids[0].tolist() if i != -100] == [1, 2, 2, 0]
    assert [i for i in batch["t"].ids[0].tolist() if i != -100] == [0, 0, 0, 1]
    assert schema.decode([{"text": words}], "e", batch["e"]) == [tags]


def test_followers_are_built_in_the_same_pass_as_their_tokenizer():
    for pretokenize in ("words", None):
        field = SubwordField(vocab_size=7, pretokenize=pretokenize)
        schema, rows = Schema(text=field, e=EntityField("text")), [("ab ba cab", [(3, 9, "X")])]
        schema.build_vocab(rows)
        assert schema.decode(rows, "e", schema.process(rows)["e"]) == [[Span(3, 9, "X", "ba cab")]]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([(0, 5, "A"), (3, 8, "B")], "overlap, at word 1"),
        ([(0, 4, "A")], "'ab c' starts or ends inside a word, in 'ab cd'.*expand"),
        ([(2, 3, "A")], "holds no word"),
        ([(0, 9, "A")], "outside the row's 8 characters"),
        ([(0, 2, "A ")], "type 'A ' has white space"),
        (["B-A ", "O", "O"], "'B-A ' has white space"),
        ([(0, 2.5, "A")], "expected a span"),
        ([(0, 2)], "expected a span"),
        (["B-A", "O"], "2 tags for the 3 tokens"),
        (["NOUN", "O", "O"], "no entity tag"),
        ([0, 0, 7], "no index into the 5 given classes"),
        (["B-C", "O", "O"], "'B-C' is not a known class"),
        (None, "missing"),
    ],
)
def test_wrong_entities_name_the_row_and_the_cause(value, message):
    schema = Schema(text=built(Field(), "ab"), tags=EntityField("text", CLASSES))
    with pytest.raises(DataError, match=f"item 1.*column 'tags'.*{message}"):
        schema.process([("ab", []), ("ab cd ef", value)])


def test_a_misaligned_span_can_be_expanded():
    schema = Schema(
        text=built(Field(), "a"), e=EntityField("text", CLASSES, on_misaligned="expand")
    )
    assert schema.process([("ab cd ef", [(1, 4, "A")])])["e"].ids.tolist() == [[1, 2, 0]]


def test_a_word_takes_its_tag_from_the_window_where_it_has_most_context():
    field = built(Field(max_length=5, overlap=3), "a")
    schema = Schema(text=field, tags=TagField("text", classes=["first", "second"]))
    found = schema.decode([{"text": "a b c d e f g"}], "tags", [[0] * 5, [1] * 5])
    assert found == [["first"] * 4 + ["second"] * 3]


def test_truncated_words_have_no_tag_and_extra_padding_is_ignored():
    field = built(Field(max_length=2, padding_side="left"), "a")
    schema = Schema(text=field, tags=TagField("text", classes=["x", "y"]))
    as_a_trainer_pads = torch.tensor([[[9, 0], [0, 1], [1, 0], [-100, -100]]]).float()
    assert schema.decode([{"text": "a b c"}], "tags", as_a_trainer_pads) == [["y", "x", None]]
    with pytest.raises(UsageError, match="integer id, or 2 logits"):
        schema.decode([{"text": "a b c"}], "tags", torch.zeros(1, 2, 3))
    with pytest.raises(UsageError, match="its input has 2 tokens"):
        schema.decode([{"text": "a b c"}], "tags", [[0]])


def test_labels_and_numbers_take_the_mean_of_their_windows():
    schema = Schema(
        text=built(Field(max_length=1, overlap=0), "a"),
        label=LabelField(["no", "yes"]),
        many=MultiLabelField(classes=["no", "yes"]),
        number=NumberField(),
    )
    rows, logits = [{"text": "a b c"}, {"text": "d"}], [[1.0, 0], [1, 0], [-5, 3], [2, 1]]
    assert schema.decode(rows, "label", logits) == ["yes", "no"]
    assert schema.decode(rows, "label", [1, 0, 0, 1]) == ["no", "yes"]
    assert schema.decode(rows, "many", logits) == [["yes"], ["no", "yes"]]
    assert schema.decode(rows, "number", torch.tensor([[1.0], [2], [6], [7]])) == [3, 7]


def reader(**options):
    return Schema(text=built(Field(bos_token="<s>"), "a"), answer=SpanField("text", **options))


def test_the_best_answer_is_the_best_sum_within_the_length_limit():
    rows = [{"text": "a b c d"}]
    logits = torch.tensor([[9.0, 5, 0, 1, 0]]), torch.tensor([[9.0, 0, 1, 0, 4]])
    [span] = reader().decode(rows, "answer", logits)
    assert span.text == "a b c d"
    assert span.score == pytest.approx(logits[0].softmax(1)[0, 1] * logits[1].softmax(1)[0, 4])
    assert reader(max_answer_length=3).decode(rows, "answer", logits)[0].text == "a b"
    assert reader(allow_none=True).decode(rows, "answer", logits) == [None]


def test_answers_as_squad_has_them():
    values = [
        {"text": ["b c", "c"], "answer_start": [2, 4]},
        [{"text": "b c", "answer_start": 2}],
        {"text": [], "answer_start": []},
    ]
    batch = reader().process([("a b c", value) for value in values])
    assert batch["answer"].tolist() == [[2, 3], [2, 3], [0, 0]]
    with pytest.raises(DataError, match="text is 'b', and the text at 0 is 'a'.*UTF-16"):
        reader().process([("a b", {"text": ["b"], "answer_start": [0]})])
    with pytest.raises(UsageError, match="no special token"):
        Schema(text=Field(), answer=SpanField("text"))


def test_integers_with_left_padding_are_refused_and_joined_logits_are_exact():
    text = built(Field(bos_token="<s>", padding_side="left"), "a")
    schema = Schema(text=text, tags=TagField("text", classes=list("xy")), answer=SpanField("text"))
    rows = [("a", ["y"], (0, 1)), ("a b c", list("xyx"), (2, 3))]
    batch = schema.process(rows)
    for name, prediction in (("tags", batch["tags"].ids), ("answer", batch["answer"])):
        with pytest.raises(UsageError, match="joined from several batches"):
            schema.decode(rows, name, prediction)
    logits = [as_logits(schema.process([row])["tags"].ids[0], 2) for row in rows]
    joined = torch.nn.utils.rnn.pad_sequence(logits, batch_first=True, padding_value=-100)
    for prediction in (joined, batch["tags"], batch["tags"].ids.tolist()):
        assert schema.decode(rows, "tags", prediction) == [row[1] for row in rows]
    fixed = Schema({**schema, "text": text.replace(min_width=4)})  # every batch has this width
    found = fixed.decode(rows, "answer", fixed.process(rows)["answer"])
    assert [span.text for span in found] == ["a", "b"]


def test_a_list_of_starts_and_ends_is_not_taken_for_two_spans():
    rows, starts, ends = [{"text": "a b c d"}] * 2, torch.tensor([1, 3]), torch.tensor([2, 4])
    for prediction in ([starts, ends], [starts.tolist(), ends.tolist()]):
        with pytest.raises(UsageError, match=r"tuple \(starts, ends\)"):
            reader().decode(rows, "answer", prediction)
    for prediction in ((starts, ends), torch.stack([starts, ends], 1)):
        assert [span.text for span in reader().decode(rows, "answer", prediction)] == ["a b", "c d"]


def test_probabilities_give_their_own_score_or_are_refused():
    rows, logits = [{"text": "a " * 20}], torch.arange(21.0)[None]
    with pytest.raises(UsageError, match="before the softmax"):
        reader().decode(rows, "answer", (logits.softmax(1), logits.softmax(1)))
    assert reader().decode(rows, "answer", (logits / 21, logits / 21))[0].start == 38
    schema = Schema(text=built(Field(), "a"), e=EntityField("text", CLASSES))
    scores = torch.tensor([[[0.0, 3, 0, 0, 0]]])
    [[span]], [[same]] = (schema.decode([("a", [])], "e", x) for x in (scores, scores.softmax(2)))
    assert same.score == pytest.approx(span.score)


@pytest.mark.parametrize("overlap", [None, 0])
def test_an_answer_that_no_window_holds_is_refused(overlap):
    text, rows = built(Field(bos_token="<s>"), "a"), [("a", None), ("a b c d e f", (4, 9))]

    def positions(overlap, **options):
        leader = text.replace(max_length=4, overlap=overlap)
        schema = Schema(text=leader, answer=SpanField("text", **options))
        return Schema.from_state_dict(schema.state_dict()).process(rows)["answer"]

    with pytest.raises(DataError, match="item 1.*overlap=2.*on_truncated="):
        positions(overlap)
    assert not positions(overlap, on_truncated="none").any()
    assert [1, 3] in positions(2).tolist()


def test_a_span_must_cover_the_text_that_it_states():
    text = "🙂🙂🙂🙂 Tom met Ann"
    leader = built(Field(bos_token="<s>"), "a")
    schema = Schema(text=leader, e=EntityField("text", CLASSES), answer=SpanField("text"))

    def forms(start):
        span = {"start": start, "end": start + 3, "label": "A", "text": "Tom"}
        yield from (("e", [span]), ("e", {key: [value] for key, value in span.items()}))
        yield from (("e", [Span(**span)]), ("answer", Span(**span)))
        yield "answer", {"text": ["Tom"], "answer_start": [float(start)]}

    for name, value in forms(9):
        with pytest.raises(DataError, match="'Tom', and the text at 9 is 'met'.*UTF-16"):
            schema.process([{"text": text, name: value}], only=[name])
    for name, value in [*forms(5), ("answer", (5.0, 8.0))]:
        rows = [{"text": text, name: value}]
        [found] = schema.decode(rows, name, schema.process(rows, only=[name])[name])
        assert (found[0] if name == "e" else found).text == "Tom"


def test_entity_types_that_differ_only_in_case_are_refused():
    rows = [(["a", "b"], ["B-PER", "I-per"])]
    with pytest.raises(DataError, match="'PER' and 'per'.*classes="):
        tagger().build_vocab(rows)
    schema = built(tagger(classes=["O", "B-PER", "B-per"]), *rows)
    assert schema.process(rows)["tags"].ids.tolist() == [[1, 2]]


def test_a_span_before_punctuation_names_the_option_that_splits_it_off():
    rows, entities = [("a ab.", [(2, 4, "A")])], EntityField("text", CLASSES)
    with pytest.raises(DataError, match="'ab.'.*at punctuation.*pretokenize=\"words\""):
        Schema(text=subwords().replace(pretokenize=None), e=entities).process(rows)
    schema = Schema(text=subwords(), e=entities)
    assert schema.decode(rows, "e", schema.process(rows)["e"]) == [[Span(2, 4, "A", "ab")]]


def test_a_span_has_no_spaces_at_its_ends():
    text = built(Field("chars", bos_token="<s>"), "a")
    schema = Schema(text=text, tags=EntityField("text", CLASSES), answer=SpanField("text"))
    rows = [{"text": "a  b c"}]
    assert schema.decode(rows, "tags", [[0, 0, 1, 2, 2, 2, 0]]) == [[Span(3, 4, "A", "b")]]
    assert schema.decode(rows, "tags", [[0, 0, 1, 2, 0, 0, 0]]) == [[]]
    assert schema.decode(rows, "answer", [[2, 3]]) == [None]
    logits = torch.tensor([[0.0, 0, 9, 0, 0, 0, 0]]), torch.tensor([[0.0, 0, 9, 0, 1, 0, 0]])
    assert schema.decode(rows, "answer", logits)[0][:4] == (3, 4, None, "b")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("label", (1, 2)), ("many", (1, 2)), ("tags", (1, 2, 5)), ("answer", (2, 1, 2))],
)
def test_nan_and_whole_outputs_are_no_predictions(name, shape):
    schema = Schema(
        text=built(Field(bos_token="<s>"), "a"),
        label=LabelField(["no", "yes"]),
        many=MultiLabelField(classes=["no", "yes"]),
        tags=EntityField("text", CLASSES),
        answer=SpanField("text"),
    )
    rows, logits = [{"text": "a"}], torch.full(shape, torch.nan)
    with pytest.raises(DataError, match="logits hold NaN"):
        schema.decode(rows, name, logits)
    of_trainer = collections.namedtuple("Output", "predictions label_ids metrics")(logits, None, {})
    for whole in (of_trainer, {"logits": logits}):
        with pytest.raises(UsageError, match="of a Trainer's, the predictions"):
            schema.decode(rows, name, whole)

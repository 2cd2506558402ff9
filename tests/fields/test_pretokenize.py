import numpy as np
import pytest
from helpers import built, python
from hypothesis import given, settings
from hypothesis import strategies as st

from textfields import (
    CharField,
    DataError,
    EntityField,
    Field,
    Schema,
    Step,
    TagField,
    UsageError,
    read_conll,
)

WORDS = st.lists(st.text("aB.'é ", max_size=3), max_size=4)
OPTIONS = [{}, {"lower": True, "max_length": 3}, {"normalize": "nfd"}, {"transform": "word_ngrams"}]


@pytest.mark.parametrize("step", ["words", "whitespace"])
@pytest.mark.parametrize("options", OPTIONS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(rows=st.lists(WORDS, min_size=1, max_size=3))
def test_words_get_the_ids_of_their_text(step, options, rows):
    texts = list(map(" ".join, rows))
    field, plain = built(Field(pretokenize=step, **options), *rows), Field(step, **options)
    assert field.vocab == built(plain, *texts).vocab
    for values in (rows, texts, [texts[0], *map(tuple, rows[1:])]):
        assert field.process(values).ids.equal(plain.process(texts).ids)


@pytest.mark.parametrize("options", [{}, {"on_empty": "unk", "bos_token": "<s>"}])
def test_followers_give_words_what_they_give_the_text(options):
    schema = Schema(
        words=Field(pretokenize="words", **options),
        chars=CharField("words"),
        entities=EntityField("words"),
    )
    split = [([], []), (["at", "St.", "Ives", "!"], ["O", "B-LOC", "I-LOC", "O"])]
    raw = [("", []), ("at  St. Ives!", [(4, 12, "LOC")])]
    schema = Schema.from_state_dict(built(schema, *split).state_dict())
    batch = schema.process(raw)
    for rows in (split, [raw[0], split[1]], [split[0], raw[1]]):
        assert all(schema.process(rows)[name].ids.equal(batch[name].ids) for name in schema)
    again = Schema({name: field.replace() for name, field in schema.items()})
    cached = again.process(list(again.build_and_cache(split)))
    assert all(cached[name].ids.equal(batch[name].ids) for name in schema)
    predicted = batch["entities"].ids.clamp(min=0)
    assert schema.decode(split, "entities", predicted) == [tags for _, tags in split]
    assert [span.text for span in schema.decode(raw, "entities", predicted)[1]] == ["St. Ives"]


def test_each_part_of_a_word_has_its_tag_and_its_place():
    rows = [(["don't", "go"], ["AUX", "VERB"])]
    schema = built(Schema(words=Field(pretokenize="words"), tags=TagField("words")), *rows)
    assert schema.process(rows)["tags"].ids.tolist() == [[0, 0, 0, 1]]
    found = schema["words"].alignment([rows[0][0]])
    assert found.word_ids.tolist() == [[0, 0, 0, 1]]
    assert found.offsets.tolist() == [[[0, 3], [3, 4], [4, 5], [0, 2]]]


def test_options_and_bad_values():
    field = built(Field(pretokenize="words"), "a.")
    assert repr(field) == "Field(pretokenize='words')"
    assert field.replace(pretokenize="whitespace").tokenize(["a."]) == ["a."]
    assert field.replace(missing="a").process([None, ["a"]]).ids.tolist() == [[3], [3]]
    with pytest.raises(DataError, match="item 1.*a list of tokens"):
        field.process([["a"], ["a", 2]])
    for tokenize in ("words", None):
        with pytest.raises(UsageError, match="takes the place of tokenize"):
            Field(tokenize, pretokenize="words")


SERVE = """
import numpy, textfields
schema, rows = textfields.Schema.load("tagger.safetensors"), [{"tokens": %r}]
ids = schema.process(rows, ["tokens"], return_tensors="np")["tokens"].ids
for span in schema.decode(rows, "tags", numpy.load("weights.npy")[ids])[0]:
    print(span.start, span.end, span.label)
"""


def test_a_tagger_trained_on_wnut_finds_entities_in_raw_text(data, tmp_path):
    rows = read_conll(data / "wnut17/wnut17train.conll")
    schema = Schema(tokens=Field(pretokenize="words"), tags=EntityField("tokens"))
    schema.build_vocab(rows)
    batch = schema.process(rows, return_tensors="np")
    counts = np.zeros((schema["tokens"].num_ids, len(schema["tags"].classes)), np.float32)
    mask = batch["tags"].ids >= 0
    np.add.at(counts, (batch["tokens"].ids[mask], batch["tags"].ids[mask]), 1)
    np.save(tmp_path / "weights.npy", counts)  # each token's commonest tag
    schema.save(tmp_path / "tagger.safetensors")
    text = "I saw  Justin Bieber, in (London)!"
    lines = python("-c", SERVE % text, cwd=tmp_path).splitlines()
    found = [(text[int(start) : int(end)], label) for start, end, label in map(str.split, lines)]
    assert found == [("Justin Bieber", "person"), ("London", "location")]


def test_words_are_cleaned_in_transform_where_a_normalizer_would_lose_their_offsets():
    rows = [{"tokens": ["Ada", "in", "2017"], "tags": ["B-PER", "O", "O"]}]

    def find(**steps):
        words = Field(pretokenize="words", **steps)
        schema = Schema(tokens=words, tags=EntityField("tokens", on_unknown="ignore"))
        schema.build_vocab(rows)
        unseen = {"tokens": ["Acme"], "tags": ["B-ORG"]}
        assert schema.process([unseen])["tags"].ids.tolist() == [[-100]]
        [spans] = schema.decode([{"tokens": " Ada in 2017"}], "tags", [[1, 0, 0]])
        return [(span.start, span.text) for span in spans]

    assert find(transform="lower") == [(1, "Ada")]
    with pytest.raises(DataError, match="transform="):
        find(normalize=Step("replace", pattern=r"\d", replacement="0"))

import pytest
import torch
from helpers import built, plain

from textfields import (
    CharField,
    DataError,
    Field,
    LabelField,
    Loader,
    RawField,
    Schema,
    SubwordField,
    TagField,
    UsageError,
)

TEXTS = ["a b c d e f g", "h", "", "i j k l"]
ROWS = [
    {"text": text, "tags": text.upper().split(), "label": index % 2, "id": f"r{index}"}
    for index, text in enumerate(TEXTS)
]
WINDOWS = ["a b c", "c d e", "e f g", "h", "", "i j k", "k l"]
SOURCES = [0, 0, 0, 1, 2, 3, 3]


def field():
    return built(Field(max_length=4, overlap=1, eos_token="<eos>"), *TEXTS)


def schema():
    made = Schema(
        label=LabelField(),
        tags=TagField(follows="text"),
        text=field(),
        chars=CharField(follows="text"),
        id=RawField(),
    )
    made.build_vocab(ROWS)
    return made


def test_a_field_gives_windows_with_their_special_tokens():
    out = field().process(TEXTS)
    assert field().decode(out) == WINDOWS
    assert out.lengths.tolist() == [4, 4, 4, 2, 1, 4, 3]
    assert field().alignment(TEXTS).rows.tolist() == SOURCES
    assert field().fingerprint == field().replace(overlap=None).fingerprint


def test_followers_are_windowed_and_other_outputs_repeated():
    batch = schema().process(ROWS)
    assert batch.indices == SOURCES
    assert batch["label"].tolist() == [0, 0, 0, 1, 0, 1, 1]
    assert batch["id"] == [f"r{row}" for row in SOURCES]
    assert schema()["tags"].decode(batch["tags"]) == [w.upper().split() for w in WINDOWS]
    assert batch["chars"].lengths.equal(batch["text"].lengths)
    assert schema().process(ROWS, only=["tags"]).indices == SOURCES
    assert schema().process(ROWS, only=["label"])["label"].tolist() == [0, 1, 0, 1]


def test_the_items_of_a_cache_are_windows(tmp_path):
    cached = schema().cache(ROWS * 50, tmp_path / "rows.cache")  # in several chunks
    assert len(cached) == 350 and set(cached[0]) == set(schema())
    expected = plain(schema().process(ROWS * 50))
    assert plain(schema().process(list(cached))) == expected
    assert plain(schema().process(list(schema().cache(cached)))) == expected


@pytest.mark.parametrize("source", [list, lambda rows: schema().cache(rows), lambda r: r.__iter__])
def test_a_loader_counts_windows(source):
    loader = Loader(source(ROWS), schema(), max_tokens=8, shuffle=True, pool_size=2)
    batches = list(loader)
    assert max(batch["text"].ids.numel() for batch in batches) <= 8
    found = [zip(b.indices, field().decode(b["text"]), strict=True) for b in batches]
    assert sorted(pair for batch in found for pair in batch) == list(
        zip(SOURCES, WINDOWS, strict=True)
    )


def test_a_loader_resumes_between_the_windows_of_a_row():
    whole = [plain(batch) for batch in Loader(ROWS, schema(), batch_size=2)]
    first, second = (Loader(ROWS, schema(), batch_size=2) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert len(first) == 4 and [plain(batch) for batch in second] == whole[1:]


def test_a_lone_field_in_a_loader():
    for data in (TEXTS, TEXTS.__iter__):
        batches = Loader(data, field(), batch_size=2)
        assert [text for batch in batches for text in field().decode(batch)] == WINDOWS


def test_the_first_text_of_a_pair_is_kept_whole():
    pairs = SubwordField(vocab_size=12, model_type="bpe", eos_token="</s>", pairs=True)
    pairs = built(pairs, ("a b c d", "a b c d")).replace(max_length=6, overlap=1)
    assert pairs.decode(pairs.process([("a", "a b c d")])) == ["a a b c", "a c d"]
    with pytest.raises(DataError, match="item 1.*first text has 3 tokens.*overlap=1"):
        pairs.process([("a", "b"), ("a b c", "d")])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Field(overlap=1), "needs max_length"),
        (lambda: Field(max_length=4, overlap=1, truncation_side="left"), "right"),
        (lambda: Field(max_length=4, overlap=3, eos_token="e"), "less than 3"),
        (lambda: Schema(a=field(), b=field()), "Only one output"),
        (lambda: field().numericalize(TEXTS[0]), "3 windows"),
        (lambda: Loader(ROWS, schema(), batch_size=2, lengths=[1] * 4), "lengths="),
        (lambda: Loader(ROWS.__iter__, schema(), batch_size=2, drop_last=True), "drop_last"),
        (lambda: schema().decode(ROWS, "label", torch.zeros(4, 2)), "4 rows, which make 7 windows"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()


@pytest.mark.filterwarnings("error")
def test_windows_that_repeat_a_text_thousands_of_times_are_refused():
    field, text = built(Field(max_length=4096, overlap=4095), "a"), "a " * 20_000
    with pytest.raises(DataError, match="item 1.*15,905 windows.*limit is 16,777,216.*overlap="):
        field.process(["a", text])
    assert field.replace(overlap=2048).process([text]).ids.shape == (9, 4096)
    assert field.replace(max_length=8, overlap=7).process([text]).ids.shape == (19_993, 8)

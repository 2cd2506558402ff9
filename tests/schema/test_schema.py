import collections

import pandas as pd
import pytest
import torch
from helpers import built, plain

from textfields import (
    Batch,
    CharField,
    DataError,
    Field,
    LabelField,
    RawField,
    Schema,
    StateError,
    TagField,
    TextFieldsError,
    Vectors,
    read_csv,
    register,
)

ROWS = [{"text": "a a b", "label": "yes"}, {"text": "a c", "label": "no"}]


def sample():
    return built(Schema(text=Field(), label=LabelField()), *ROWS)


def test_rows_of_any_sort():
    expected = plain(sample().process(ROWS))
    swapped = collections.namedtuple("Row", "label text")
    for rows in (
        [tuple(r.values()) for r in ROWS],
        pd.DataFrame(ROWS),
        [swapped(**r) for r in ROWS],
    ):
        assert plain(sample().process(rows)) == expected


def test_only_needs_no_other_column():
    for row in ({"text": "b"}, ("b",), ("b", None)):
        assert plain(sample().process([row], only=["text"])) == plain(
            Batch(text=sample()["text"].process(["b"]))
        )


def test_a_shared_field_counts_both_columns():
    shared = Field()
    schema = built(
        Schema({"src": shared}, trg=("en", shared)), {"src": "a b", "en": "b c"}, min_freq=2
    )
    assert schema["trg"].vocab.itos == ("<unk>", "<pad>", "b")


def test_one_field_can_read_two_columns():
    schema = Schema.from_state_dict(Schema(both=(("label", "text"), RawField())).state_dict())
    assert schema.process(ROWS)["both"] == [("yes", "a a b"), ("no", "a c")]


def test_shared_options_reach_word_vocabularies_only():
    schema = Schema(text=Field(), other=("text", Field()), label=LabelField())
    schema.build_vocab(iter(ROWS), min_freq=2, per_field={"other": {"min_freq": 1, "max_size": 2}})
    assert [list(schema[name].vocab)[2:] for name in ("text", "other")] == [["a"], ["a", "b"]]
    assert schema["label"].classes == ("no", "yes")


def test_a_given_vocabulary_is_kept():
    schema = Schema(text=Field(vocab=["<unk>", "<pad>", "z"]), label=LabelField())
    for twin in (schema, Schema.from_state_dict(schema.state_dict())):
        assert built(twin, *ROWS)["text"].vocab.itos == ("<unk>", "<pad>", "z")


def test_load_state_dict_keeps_the_field_objects():
    text = Field()
    schema = Schema(text=text, label=LabelField())
    schema.load_state_dict(sample().state_dict())
    assert schema["text"] is text and text.vocab == sample()["text"].vocab
    with pytest.raises(StateError, match="other outputs"):
        Schema(text=text).load_state_dict(sample().state_dict())


def test_a_batch_moves_but_for_lengths():
    batch = sample().process(ROWS)
    batch.indices = [4, 2]
    moved = batch.to("meta")
    devices = [tensor.device.type for tensor in (*moved["text"], moved["label"])]
    assert (devices, moved.indices) == (["meta", "cpu", "meta", "meta"], [4, 2])
    assert batch["text"].to(torch.device("meta")).lengths.tolist() == [3, 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pinning_and_cuda():
    batch = sample().process(ROWS).pin_memory()
    assert batch["text"].ids.is_pinned()
    assert batch.to("cuda", non_blocking=True)["label"].is_cuda


def test_an_error_names_file_line_column_and_fix(tmp_path):
    (tmp_path / "r.csv").write_text('text,label\n"two\nlines",yes\nb,yess\n')
    with pytest.raises(
        DataError, match=r"r\.csv, line 4, column 'label': 'yess'.*Did you mean 'yes'"
    ):
        sample().cache(read_csv(tmp_path / "r.csv"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.process(ROWS[0]), "one mapping"),
        (lambda s: s.process(["a"]), "mapping or a tuple"),
        (lambda s: s.process([{"text": "a"}]), r"no column 'label'.*only="),
        (lambda s: s.process([("a", "no", 3)]), "3 values.*2 columns"),
        (lambda s: s.process([*ROWS, {"text": None, "label": "no"}]), "item 2.*column 'text'"),
        (lambda s: s.process(ROWS, only="text"), "list of names"),
        (lambda s: s["txet"], "Did you mean 'text'"),
        (lambda s: s.build_vocab(ROWS, min_frq=2), "Did you mean 'min_freq'"),
        (
            lambda s: s.build_vocab(ROWS, per_field={"label": {"min_freq": 2}}),
            "LabelField.*no option",
        ),
        (lambda _: Schema(text=Field()).collator(), "column 'text'.*build_vocab"),
        (lambda _: Schema(text=Field), "maps a name to a field"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(TextFieldsError, match=message):
        call(sample())


def test_a_given_vocabulary_still_gets_vectors():
    schema = Schema(text=Field(vocab=["<unk>", "<pad>", "z"]))
    schema.build_vocab(ROWS, vectors=Vectors(["z"], [[7]]))
    assert schema["text"].vectors.matrix.tolist() == [[0], [0], [7]]


def test_words_with_characters_and_tags_are_tokenized_once():
    seen = []

    @register("tests.counted")
    def counted(text):
        seen.append(text)
        return text.split()

    schema = Schema(
        tags=TagField(follows="words"),
        words=Field(counted, lower=True, max_length=3, eos_token="<eos>"),
        chars=CharField(follows="words"),
    )
    rows = [{"words": "Birds sing at dawn", "tags": ["N", "V", "P", "N"]}]
    schema.build_vocab(rows)
    assert seen.count("Birds sing at dawn") == 1  # the other texts show that the step is not random
    seen.clear()
    batch = schema.process(rows)
    assert seen == ["Birds sing at dawn"]
    assert batch["tags"].ids.tolist() == [[0, 2, -100]]
    assert batch["chars"].char_lengths.tolist() == [[5, 4, 0]]


def test_process_follows_a_field_that_is_loaded_with_other_options():
    schema, rows = Schema(text=Field(vocab=["<unk>", "<pad>", "a"])), [{"text": "a a a"}]
    assert schema.process(rows)["text"].ids.tolist() == [[2, 2, 2]]
    schema["text"].load_state_dict(schema["text"].replace(max_length=2, overlap=0).state_dict())
    assert schema.process(rows)["text"].ids.tolist() == [[2, 2], [2, 1]]

"""Batches for transformers. tests/transformers compares them with that library's own."""

import pytest
import torch
from helpers import built, plain
from safetensors.torch import save_file

from textfields import (
    DataError,
    Field,
    LabelField,
    Loader,
    Padded,
    RawField,
    Schema,
    SpanField,
    StateError,
    SubwordField,
    TagField,
    UsageError,
    attach,
    pack,
)

ROWS = [
    {"text": "a b", "label": "y", "tags": ["p", "q"], "span": (2, 3), "target": "b"},
    {"text": "c", "label": "x", "tags": ["q"], "span": None, "target": "a c"},
]


def schema():
    text = Field(bos_token="<s>", eos_token="<pad>")  # pad is eos, as is usual for GPT-2
    made = Schema(
        text=text, target=text, label=LabelField(), tags=TagField("text"), span=SpanField("text")
    )
    made.build_vocab(ROWS, specials=["[MASK]"])
    return made


@pytest.mark.parametrize(
    ("labels", "added"),
    [
        (None, {}),
        ("label", {"labels": [1, 0]}),
        ("tags", {"labels": [[-100, 0, 1, -100], [-100, 1, -100, -100]]}),
        ("span", {"start_positions": [2, 0], "end_positions": [2, 0]}),
        ("target", {"labels": [[2, 5, 1, -100], [2, 4, 6, 1]]}),
        ("text", {"labels": [[2, 4, 5, 1], [2, 6, 1, -100]]}),
    ],
)
def test_the_keys_of_a_flat_batch(labels, added):
    rows = [{name: row[name] for name in ("text", labels or "text")} for row in ROWS]
    batch = schema().collator(inputs="text", labels=labels)(rows)
    inputs = {"input_ids": [[2, 4, 5, 1], [2, 6, 1, 1]], "attention_mask": [[1] * 4, [1, 1, 1, 0]]}
    assert {name: value.tolist() for name, value in batch.items()} == inputs | added
    assert {value.dtype for value in batch.values()} == {torch.int64}


def test_pairs_have_type_ids():
    pairs = built(SubwordField(vocab_size=7, model_type="bpe", pairs=True), ("a", "b"))
    batch = Schema(text=pairs).collator(inputs="text")([{"text": ("a", "b")}])
    assert batch["token_type_ids"].tolist() == [[0, 1]]


def masker(share=0.15):
    field = Field(bos_token="<s>")
    field.build_vocab(map(str, range(1000)), specials=["[MASK]"])
    return field, Schema(text=field).collator(inputs="text", labels="text", mask_probability=share)


def test_masking_has_berts_shares_and_spares_special_tokens():
    field, collate = masker()
    rows = [{"text": "? " + " ".join(map(str, range(n % 400)))} for n in range(1000)]
    ids = field.process([row["text"] for row in rows]).ids
    torch.manual_seed(0)
    batch = collate(rows)
    chosen, after = batch["labels"] != -100, batch["input_ids"]
    assert after[~chosen].equal(ids[~chosen]) and batch["labels"][chosen].equal(ids[chosen])
    assert ids[chosen].min() > 3 and after[chosen].min() == field.vocab["[MASK]"] == 3
    assert chosen.sum() / (ids > 3).sum() == pytest.approx(0.15, abs=0.005)
    assert (after[chosen] == 3).float().mean() == pytest.approx(0.8, abs=0.01)
    assert (after[chosen] == ids[chosen]).float().mean() == pytest.approx(0.1, abs=0.01)
    assert plain(collate(rows)) != plain(batch)
    torch.manual_seed(0)
    assert plain(collate(rows)) == plain(batch)


@pytest.mark.parametrize("is_iterable", [False, True])
def test_a_loader_repeats_its_masks_on_resuming(is_iterable):
    rows, collate = [{"text": " ".join(map(str, range(30)))}] * 6, masker(0.5)[1]

    def make(collate=collate, **options):
        return Loader(rows.__iter__ if is_iterable else rows, collate, batch_size=2, **options)

    unbroken = make()
    epochs = [[batch["labels"].tolist() for batch in unbroken] for _ in range(2)]
    assert len({tuple(row) for epoch in epochs for batch in epoch for row in batch}) == 12
    first, second = make(), make()
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert [batch["labels"].tolist() for batch in second] == epochs[0][1:]
    assert next(iter(make(seed=1)))["labels"].tolist() != epochs[0][0]
    with pytest.raises(StateError, match="mask_probability"):
        make(masker(0.2)[1]).load_state_dict(first.state_dict())


def test_a_loader_takes_any_collator():
    field = built(Field(), "a b")
    for source, options in ((field, {}), (schema(), {"only": ["label"]})):
        rows = ["a", "b a"] if source is field else ROWS
        [expected] = Loader(rows, source, batch_size=2, **options)
        [batch] = Loader(rows, source.collator(**options), batch_size=2)
        assert plain(batch) == plain(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.collator(["text"], inputs="text"), "no only="),
        (lambda s: s.collator(labels="label"), "needs inputs="),
        (lambda s: s.collator(inputs="label"), "padded text"),
        (lambda s: s.collator(inputs="target", labels="tags"), "pass inputs='text'"),
        (lambda s: s.collator(inputs="text", mask_probability=0.1), "labels='text'"),
        (lambda s: s.collator(inputs="text", labels="text", mask_probability=15), "from 0 to 1"),
        (lambda s: Loader(ROWS, s.collator(), batch_size=1, only=["text"]), "only="),
        (lambda s: Schema(t=s["text"].replace(batch_first=False)).collator(inputs="t"), "batch_f"),
        (
            lambda s: Schema(t=s["text"], r=RawField()).collator(inputs="t", labels="r"),
            "'r' is not",
        ),
        (
            lambda s: Schema(t=built(Field(), "a")).collator(
                inputs="t", labels="t", mask_probability=0.1
            ),
            "specials=",
        ),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call(schema())


def test_packed_rows_need_a_trial_and_carry_their_edges():
    made = schema()
    rows = pack(made.cache(ROWS, only=["text"]), 8)
    line = r"schema\.collator\(inputs='text', labels='text', model=model, packed=True\)"
    collate = made.collator(inputs="text", labels="text")
    for call in (
        lambda: collate(rows),
        lambda: list(Loader(rows, collate, batch_size=1)),
        lambda: made.collator(inputs="text", labels="text", packed=True),
    ):
        with pytest.raises(UsageError, match=line):
            call()
    batch = made.collator(inputs="text", packed=True, check=False)([rows[0], rows[0]])
    assert batch["position_ids"].tolist() == [[0, 1, 2, 3, 0, 1, 2, 0]] * 2
    assert batch["cu_seq_lens_q"].tolist() == [0, 4, 7, 8, 12, 15, 16]
    assert (batch["cu_seq_lens_k"].dtype, batch["max_length_q"]) == (torch.int32, 4)


def test_raw_rows_that_become_several_are_refused_only_where_some_could_be_lost():
    made = built(Schema(text=Field(max_length=1, overlap=0), label=LabelField()), *ROWS)
    collate = made.collator(inputs="text", labels="label")
    with pytest.raises(
        UsageError, match=r"2 raw rows become 3.*schema\.cache\(rows\).*check=False"
    ):
        collate(ROWS)
    batches = [
        collate(made.cache(ROWS)),
        made.collator(inputs="text")(ROWS),
        made.collator(inputs="text", labels="label", check=False)(ROWS),
        *Loader(ROWS, collate, batch_size=3),
    ]
    assert [len(batch["input_ids"]) for batch in batches] == [3] * 4
    assert len(collate(ROWS[1:])["labels"]) == 1


def test_a_loaders_state_does_not_depend_on_what_is_checked():
    first, second = (
        Loader(ROWS, schema().collator(inputs="text", check=check), batch_size=1)
        for check in (True, False)
    )
    assert first.state_dict() == second.state_dict()


def test_rows_that_a_trainer_emptied_are_explained():
    with pytest.raises(DataError, match="remove_unused_columns=False"):
        schema().collator(inputs="text", labels="label")([{"label": "x"}])


def test_outputs_can_be_rebuilt_from_a_generator():
    out = schema()["text"].process(["a"])
    assert plain(type(out)(member for member in out)) == plain(out)
    with pytest.raises(TypeError):
        Padded(out.ids)


def test_loading_from_a_folder(tmp_path):
    with pytest.raises(StateError, match="save_pretrained"):
        Schema.load(tmp_path)
    weights = attach(torch.nn.Linear(1, 1), schema()).state_dict()
    for number, name in enumerate(weights):
        save_file({name: weights[name]}, tmp_path / f"model-0000{number}-of-00003.safetensors")
    assert Schema.load(tmp_path).fingerprint == schema().fingerprint
    other = Schema(text=built(Field(), "other"))
    other.save_pretrained(tmp_path)
    assert Schema.load(tmp_path).fingerprint == other.fingerprint

"""`pack`, its output, and packed rows in a Loader."""

import json

import chats
import numpy as np
import pytest
import torch
from helpers import COPIES, built, plain
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader

import textfields as tf

WORDS = [f"w{n:03}" for n in range(400)]
TEXTS = [" ".join(WORDS[9 * n : 9 * n + 1 + n * 5 % 9]) for n in range(20)]


def make_schema(**options):
    return built(tf.Schema(text=tf.Field(**options)), " ".join(WORDS), specials=["[MASK]"])


SCHEMA = make_schema()
CACHE = SCHEMA.cache(TEXTS)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 30), max_size=12), st.integers(1, 20), st.booleans())
def test_every_token_is_in_exactly_one_packed_row(lengths, length, keep_whole):
    edges = np.cumsum([0, *lengths])
    texts = [" ".join(WORDS[start : start + n]) for start, n in zip(edges, lengths, strict=False)]
    cache = SCHEMA.cache(texts)
    packed = tf.pack(cache, length, keep_whole=keep_whole)
    found = []
    if lengths:
        out = SCHEMA.process(packed, return_tensors="np")["text"]
        assert out.ids.shape == (len(packed), length)
        assert out.lengths.tolist() == out.mask.sum(1).tolist() == packed.lengths.tolist()
        assert [row["text"].tolist() for row in packed] == [
            ids[mask].tolist() for ids, mask in zip(out.ids, out.mask, strict=True)
        ]
        continues = out.mask & (np.diff(out.document_ids, prepend=-2) == 0)
        assert (out.loss_mask == continues).all()
        assert (out.position_ids == (np.roll(out.position_ids, 1, 1) + 1) * continues).all()
        assert (np.diff(out.ids, prepend=0)[continues] == 1).all()  # words were counted in order
        assert (out.document_ids[~out.mask] == -1).all()
        found = zip(out.document_ids[out.mask].tolist(), out.ids[out.mask].tolist(), strict=True)
    assert sorted(found) == [(n, i) for n, row in enumerate(cache) for i in row["text"].tolist()]


def test_the_rows_for_a_seed_never_change():
    for keep_whole, expected in [
        (True, [[5, 0], [1, 4], [3, 2]]),
        (False, [[4, 1], [3, 2], [0, 5]]),
    ]:
        rows = tf.pack(SCHEMA.cache(TEXTS[:6]), 9, keep_whole=keep_whole, seed=1)
        documents = SCHEMA.process(rows)["text"].document_ids.tolist()
        assert [list(dict.fromkeys(row)) for row in documents] == expected


def test_the_field_pads_as_it_would_without_packing():
    packed = tf.pack(SCHEMA.cache(["w001 w002", "w003"]), 5, keep_whole=False)
    right = SCHEMA.process(packed)["text"]
    schema = make_schema(padding_side="left", batch_first=False, dtype="int32")
    left = schema.process(tf.pack(schema.cache(["w001 w002", "w003"]), 5, keep_whole=False))["text"]
    assert right.ids[0, 3:].tolist() == [SCHEMA["text"].vocab["<pad>"]] * 2
    assert left.ids.dtype == torch.int32
    for name in ("ids", "mask", "position_ids", "document_ids", "loss_mask"):
        assert getattr(left, name).T.roll(3).tolist() == getattr(right, name).tolist()


def test_the_flat_form_has_positions_and_no_attention_mask():
    packed = tf.pack(CACHE, 12)
    rows, batch = (
        SCHEMA.process(packed)["text"],
        SCHEMA.collator(inputs="text", labels="text", check=False)(packed),
    )
    flash = ["cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"]
    assert list(batch) == ["input_ids", "position_ids", "use_cache", *flash, "labels"]
    assert batch.to("cpu")["use_cache"] is False
    assert batch["position_ids"].equal(rows.position_ids) and batch["input_ids"].equal(rows.ids)
    assert batch["labels"].equal(rows.ids.masked_fill(rows.position_ids == 0, -100))
    assert list(SCHEMA.collator(inputs="text", check=False)(packed)) == list(batch)[:-1]


def test_chats_keep_their_ids_and_loss_mask():
    pytest.importorskip("tokenizers")
    pytest.importorskip("jinja2")
    schema, rows = tf.Schema(x=chats.chat_field()), [{"x": chat} for chat in chats.CHATS]
    padded = schema.process(rows)["x"]
    packed = schema.process(tf.pack(schema.cache(rows), 2 * padded.ids.shape[1]))["x"]
    assert len(packed.ids) < len(rows) and 0 < packed.loss_mask.sum() < packed.mask.sum()
    for number, (ids, _, mask, loss_mask) in enumerate(zip(*padded, strict=True)):
        assert packed.ids[packed.document_ids == number].equal(ids[mask])
        assert packed.loss_mask[packed.document_ids == number].equal(loss_mask[mask])


def test_a_cache_that_is_written_into_is_refused(tmp_path):
    packed = tf.pack(SCHEMA.cache(TEXTS, tmp_path / "a"), 12)
    SCHEMA.cache(TEXTS[::-1], tmp_path / "b")
    with open(tmp_path / "a", "r+b") as file:
        file.write((tmp_path / "b").read_bytes())
    with pytest.raises(tf.StateError, match="rewritten"):
        SCHEMA.process(packed)


def test_every_way_to_batch_keeps_the_documents_apart():
    packed, collate = tf.pack(CACHE, 12), SCHEMA.collator()
    expected = [plain(collate(packed[at : at + 2])["text"]) for at in range(0, len(packed), 2)]
    for batches in (
        DataLoader(packed, batch_size=2, collate_fn=collate),
        DataLoader(ConcatDataset([packed]), batch_size=2, collate_fn=collate),
        tf.Loader(packed, SCHEMA, max_tokens=35),
        tf.Loader(lambda: iter(packed), SCHEMA, max_tokens=35),
        tf.Loader(tf.split(packed, [1])[0], SCHEMA, max_tokens=35),
    ):
        assert [plain(batch["text"]) for batch in batches] == expected


@pytest.mark.parametrize("how", COPIES)
def test_it_pickles_as_its_cache_and_options(how, tmp_path):
    for path in (None, tmp_path / "cache"):
        packed = tf.pack(SCHEMA.cache(TEXTS, path), 7, keep_whole=False, seed=3)
        assert plain(SCHEMA.process(COPIES[how](packed, None))) == plain(SCHEMA.process(packed))


def test_a_state_is_refused_for_another_packing():
    def loader(*arguments, texts=TEXTS, **options):
        packed = tf.pack(SCHEMA.cache(texts), *arguments, **options)
        return tf.Loader([packed], SCHEMA, shares=[1], batch_size=2, shuffle=True, bucket=False)

    state = loader(50).state_dict()
    loader(50).load_state_dict(state)
    for other in (
        loader(49),
        loader(50, seed=1),
        loader(50, keep_whole=False),
        loader(50, texts=[text.replace("w1", "w2") for text in TEXTS]),
    ):
        with pytest.raises(tf.StateError, match="rows are not the same"):
            other.load_state_dict(state)


@pytest.mark.parametrize("masking", [{}, {"mask_probability": 0.4}], ids=["causal", "masked"])
def test_with_workers_a_packed_mixture_resumes_at_every_step(masking):
    data = [tf.pack(CACHE, 12), tf.pack(SCHEMA.cache(TEXTS[:5]), 12, keep_whole=False)]
    collate = SCHEMA.collator(inputs="text", labels="text", check=False, **masking)

    def start(**options):
        return tf.Loader(data, collate, shares=[0.7, 0.3], batch_size=3, shuffle=True, **options)

    def run(loader):
        return (plain(batch) for _ in range(loader.epoch, 2) for batch in loader)

    loader, batches, states = start(num_workers=2), [], []
    for batch in run(loader):
        batches.append(batch)
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert len(batches) == 8 and batches[:4] != batches[4:]
    resumed = start(num_workers=1, persistent_workers=True)
    for step, state in enumerate(states, 1):
        resumed.load_state_dict(state)
        assert list(run(resumed)) == batches[step:]

    ranks = [start(rank=rank, world_size=3, num_workers=rank % 2) for rank in range(3)]
    for rank in ranks:
        rank.load_state_dict(states[4])
    assert [plain(batch) for rank in ranks for batch in rank] == batches[5:]


def cache_of(field, *values):
    return built(tf.Schema(x=field), *({"x": v} for v in values)).cache([{"x": v} for v in values])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tf.pack(TEXTS, 8), "takes a cache"),
        (lambda: tf.pack(tf.pack(CACHE, 8), 8), "packed already"),
        (lambda: tf.pack(CACHE, 0), "length"),
        (lambda: tf.pack(CACHE, 2**30), "at most"),
        (lambda: tf.pack(CACHE, 8, keep_whole="no"), "keep_whole"),
        (lambda: tf.pack(cache_of(tf.LabelField(), "a"), 8), "a text or a chat"),
        (lambda: tf.pack(cache_of(tf.Field(max_length=2, overlap=1), "a b c"), 8), "windows"),
        (
            lambda: tf.pack(tf.Schema(a=SCHEMA["text"], b=tf.RawField()).cache([("a", 1)]), 8),
            "only=",
        ),
        (lambda: make_schema(max_length=3).process(tf.pack(CACHE, 8)), "cached with another"),
        (lambda: SCHEMA.process([tf.pack(CACHE, 8)[0], CACHE[0]]), "packed rows with"),
        (lambda: SCHEMA.cache(tf.pack(CACHE, 8)), "packed"),
        (
            lambda: tf.Loader([CACHE, tf.pack(CACHE, 8)], SCHEMA, shares=[0.5] * 2, batch_size=1),
            "all packed",
        ),
    ],
)
def test_what_cannot_be_packed_is_refused(make, message):
    with pytest.raises(tf.TextFieldsError, match=message):
        make()


def test_pairs_and_other_sequences_are_refused():
    pytest.importorskip("sentencepiece")
    pairs = tf.SubwordField(vocab_size=12, model_type="bpe", pairs=True)
    with pytest.raises(tf.UsageError, match="has pairs"):
        tf.pack(cache_of(pairs, ("a cat", "a tac")), 8)
    schema = tf.Schema(x=tf.ArrayField(dtype="int64"))
    with pytest.raises(tf.UsageError, match="a text or a chat"):
        schema.process(tf.pack(schema.cache([{"x": [1, 2]}]), 8))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_chat_is_cut_only_if_all_of_it_is_learned():
    pytest.importorskip("tokenizers")
    pytest.importorskip("jinja2")

    def cache(**options):
        return tf.Schema(x=chats.chat_field(**options)).cache([{"x": chat} for chat in chats.CHATS])

    longest, tokens = int(cache().lengths.max()), cache().lengths.sum()
    with pytest.raises(tf.UsageError, match=f"has {longest} tokens.*max_length={longest - 1}"):
        tf.pack(cache(), longest - 1)
    with pytest.raises(tf.UsageError, match="keep_whole=False would cut a chat"):
        tf.pack(cache(), 2 * longest, keep_whole=False)
    assert tf.pack(cache(), longest).lengths.sum() == tokens
    assert tf.pack(cache(train_on="all"), 9, keep_whole=False).lengths.sum() == tokens


@pytest.mark.parametrize("items", [["a b", "c"], ["a"]])
def test_lists_are_refused_at_once(items):
    with pytest.raises(tf.UsageError, match="a text or a chat"):
        tf.pack(cache_of(tf.ListField(tf.Field()), items), 8)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("options", [{"pad_to_multiple_of": 8}, {"min_width": 8}])
def test_a_length_that_padding_would_widen_is_refused(options):
    schema = make_schema(**options)
    for use in (schema.process, lambda rows: next(iter(tf.Loader(rows, schema, batch_size=2)))):
        with pytest.raises(tf.UsageError, match="Pack with length=8"):
            use(tf.pack(CACHE, 7))
        assert use(tf.pack(CACHE, 8))["text"].ids.shape[1] == 8

"""Subword fields that train sentencepiece, or are given a model of it."""

import copy
import io
import multiprocessing
import pickle
import random
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
import sentencepiece
import torch
from hypothesis import given
from hypothesis import strategies as st

from textfields import (
    DataError,
    Field,
    PaddedPair,
    Schema,
    StateError,
    SubwordField,
    UsageError,
    attach,
)
from textfields._subwords import Sample, SentencePiece

SYLLABLES = ["ka", "lo", "mi", "ne", "ru", "sta", "tor", "vin", "é"]


def corpus(count, seed=0):
    rng = random.Random(seed)
    words = ["".join(rng.choices(SYLLABLES, k=rng.randint(1, 3))) for _ in range(200)]
    return [" ".join(rng.choices(words, k=rng.randint(1, 8))) for _ in range(count)]


TEXTS = corpus(400)


def trained(texts=TEXTS, **options):
    field = SubwordField(**{"vocab_size": 60} | options)
    field.build_vocab(texts)
    return field


@pytest.fixture(scope="module")
def field():
    return trained(bos_token="<s>", eos_token="</s>")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """A model with the library's defaults, which have no pad token."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=model, vocab_size=60
    )
    path = tmp_path_factory.mktemp("model") / "pieces.model"
    path.write_bytes(model.getvalue())
    return path


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_text_comes_back_from_padded_ids(model_type, side, capfd):
    field = trained(model_type=model_type, eos_token="[END]", padding_side=side, batch_first=False)
    assert capfd.readouterr() == ("", "")
    assert (len(field.vocab), field.vocab.itos[:3]) == (60, ("<unk>", "<pad>", "[END]"))
    texts = [*TEXTS[:20], ""]
    padded = field.process(texts)
    assert field.decode(padded) == field.decode(padded.ids) == texts
    assert torch.equal(field.pad(map(field.numericalize, texts)).ids, padded.ids)
    assert (
        field.vocab.encode(field.tokenize(texts[0])) == field.numericalize(texts[0])[:-1].tolist()
    )


def test_training_is_repeatable_in_another_process_and_leaves_its_log_alone(field, tmp_path):
    program = """
import io, sys, sentencepiece
from textfields import SubwordField
texts = sys.stdin.buffer.read().decode().split("\\n")
sentencepiece.set_random_generator_seed(7)
field = SubwordField(vocab_size=60, bos_token="<s>", eos_token="</s>")
field.build_vocab(texts)
field.save(sys.argv[1])
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(texts), model_writer=io.BytesIO(), vocab_size=60)
"""
    command = [sys.executable, "-c", program, tmp_path / "theirs.safetensors"]
    texts = "\n".join(reversed(TEXTS)).encode()
    done = subprocess.run(command, input=texts, capture_output=True, check=True)
    assert b"trainer" in done.stderr
    field.save(tmp_path / "ours.safetensors")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_one_field_under_two_names_trains_alike_on_an_executor(tmp_path):
    rows = list(zip(corpus(500, 1), corpus(500, 2), strict=True))

    def build(rows, seed=0, **options):
        pieces = SubwordField(vocab_size=60, sample_size=150, seed=seed, eos_token="</s>")
        schema = Schema(src=pieces, trg=pieces)
        schema.build_vocab(rows, min_freq=2, **options)
        return schema

    schema = build(rows)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert pickle.dumps(build(rows[::-1], executor=executor)) == pickle.dumps(schema)
    assert build(rows, seed=1).fingerprint != schema.fingerprint
    schema.save(tmp_path / "schema.pt")
    loaded = Schema.load(tmp_path / "schema.pt")
    assert loaded["src"] is loaded["trg"]
    assert loaded["trg"].decode(loaded.process(rows[:2])["trg"]) == [rows[0][1], rows[1][1]]


@given(st.lists(st.text("abc", min_size=1, max_size=3)), st.integers(1, 6), st.integers(1, 9))
def test_the_sample_is_bounded_and_ignores_chunks(lines, size, step):
    whole, merged = Sample(size, 0), Sample(size, 0)
    whole.add(lines)
    for start in reversed(range(0, len(lines), step)):
        part = Sample(size, 0)
        part.add(lines[start : start + step])
        merged.update(pickle.loads(pickle.dumps(part)))
        assert len(merged.counts) <= size * 1.5
    assert merged.lines() == whole.lines()
    assert len(whole.lines()) == min(size, len(set(lines)))
    assert all(count == lines.count(line) for line, count in whole.lines())


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_duplicates_count(model_type):
    lines = ["ka xyzzy lo", "mi xyzzy ru"]
    once, often = (trained(TEXTS + lines * n, model_type=model_type) for n in (1, 2000))
    if model_type == "bpe":
        assert len(often.tokenize("xyzzy")) == 1 < len(once.tokenize("xyzzy"))
    else:  # its ids go by falling probability
        assert often.vocab["z"] < often.vocab["▁ka"]
        assert once.vocab["z"] > once.vocab["▁ka"]


@pytest.mark.parametrize("line", ["kalo " * 3000 + "ж", "漢" * 9000 + "ж", "a\u2585ж", "a\t1\n\0ж"])
def test_no_line_is_dropped(line):
    assert "ж" in trained([*TEXTS, line], model_type="bpe").vocab


def test_byte_fallback_and_normalize():
    field = trained(vocab_size=320, byte_fallback=True, normalize="lower")
    assert copy.deepcopy(field).decode(field.numericalize("KALO Ж😀")) == "kalo ж😀"


def test_truncation_keeps_markers_and_decoding_stops_at_eos(field):
    text = " ".join(TEXTS[:5])
    ids = field.numericalize(text).tolist()
    assert field.replace(max_length=5).numericalize(text).tolist() == [*ids[:4], 3]
    left = field.replace(max_length=5, truncation_side="left")
    assert left.numericalize(text).tolist() == [2, *ids[-4:]]
    assert field.decode(ids + ids) == text


def test_pairs(field):
    pairs = field.replace(pairs=True, dtype="int16", min_width=40)
    a, b = (field.numericalize(text).tolist() for text in ("kalo", "mi ru"))
    padded = pairs.process([("kalo", "mi ru")])
    gap = 41 - len(a) - len(b)
    assert isinstance(padded.to("cpu"), PaddedPair)
    assert padded.ids.tolist() == [a + b[1:] + [1] * gap]
    assert padded.type_ids.tolist() == [[0] * len(a) + [1] * (len(b) - 1) + [0] * gap]
    assert pairs.numericalize(["kalo", "mi ru"]).tolist() == a + b[1:]
    assert pairs.decode(padded.ids) == ["kalo mi ru"]
    assert pairs.process([]).type_ids.shape == (0, 40)
    assert pairs.to_ragged([("a", "b")]).values.itemsize == 4


@pytest.mark.parametrize("name", ["field.pt", "field.safetensors"])
def test_saving(field, tmp_path, name):
    field.save(tmp_path / name)
    loaded = Field.load(tmp_path / name), Field.load(tmp_path / name, mmap=True)
    for twin in (*loaded, pickle.loads(pickle.dumps(field)), copy.deepcopy(field)):
        assert (twin.fingerprint, twin.vocab) == (field.fingerprint, field.vocab)
        assert torch.equal(twin.process(TEXTS).ids, field.process(TEXTS).ids)


def test_the_fingerprint_follows_meaning(field):
    assert field.replace(max_length=9, dtype="int32").fingerprint == field.fingerprint
    assert field.replace(eos_token=None).fingerprint != field.fingerprint
    other = trained(corpus(400, 5), bos_token="<s>", eos_token="</s>")
    weights = attach(field.embedding(4), field).state_dict()
    with pytest.raises(StateError, match="'sentencepiece' differ"):
        attach(other.embedding(4), other).load_state_dict(weights)


def test_a_library_that_changed_is_noticed(field, monkeypatch):
    state, encode = field.state_dict(), SentencePiece._encode
    weights = (model := attach(field.embedding(4), field)).state_dict()
    monkeypatch.setattr(SentencePiece, "_encode", lambda *args: [r[1:] for r in encode(*args)])
    with pytest.raises(StateError, match=r"tokenizer has changed.*check=False"):
        model.load_state_dict(weights)
    with pytest.raises(StateError, match="tokenizer has changed"):
        Field.from_state_dict(state)
    assert Field.from_state_dict(state, verify=False).fingerprint == field.fingerprint


def test_only_a_copy_s_collator_outlives_training_again():
    field = trained()
    stale, kept = field.collator(), copy.deepcopy(field).collator()
    before = field.process(TEXTS).ids
    field.build_vocab(corpus(400, 5))
    assert not torch.equal(field.process(TEXTS).ids, before)
    assert torch.equal(kept(TEXTS).ids, before)
    with pytest.raises(StateError, match="Make a new collator"):
        stale(TEXTS)


def test_a_given_model_keeps_its_ids_and_pads_without_a_pad_token(model_file):
    library = sentencepiece.SentencePieceProcessor(model_file=str(model_file))
    field = SubwordField.from_sentencepiece(model_file)
    padded = field.process(TEXTS)
    assert padded.ids[padded.mask].tolist() == [i for row in library.encode(TEXTS) for i in row]
    assert field.decode(padded.ids) == TEXTS
    assert (field.pad_token, field.embedding(2).padding_idx) == (None, None)
    marked = SubwordField.from_sentencepiece(model_file, bos_token="<s>", eos_token="</s>")
    assert marked.numericalize("ka").tolist() == library.encode("ka", add_bos=True, add_eos=True)


def test_a_given_model_is_not_trained_again(model_file):
    field = copy.deepcopy(SubwordField.from_sentencepiece(model_file))
    before = field.fingerprint
    Schema(text=field, words=Field()).build_vocab([("a", "b")])
    with pytest.raises(UsageError, match="given its tokenizer"):
        field.build_vocab(TEXTS)
    assert field.fingerprint == before


@pytest.mark.parametrize("keep", [0, 1, 200])
def test_a_cut_model_is_refused(model_file, tmp_path, keep):
    (tmp_path / "cut.model").write_bytes(model_file.read_bytes()[:keep])
    with pytest.raises(DataError, match=r"cut\.model: .*not a sentencepiece model"):
        SubwordField.from_sentencepiece(tmp_path / "cut.model")


def test_a_model_cut_between_its_parts_is_refused(model_file, tmp_path):
    content, end = model_file.read_bytes(), 0
    for _ in range(40):  # each piece is a tag, a length and that many bytes
        end += 2 + content[end + 1]
    (tmp_path / "cut.model").write_bytes(content[:end])
    with pytest.raises(DataError, match="not all of one"):
        SubwordField.from_sentencepiece(tmp_path / "cut.model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: trained(vocab_size=5000), r"too little.*vocab_size=\d+ or less"),
        (lambda f: trained(vocab_size=5), r"no room.*vocab_size=\d+ or more"),
        (lambda f: trained(["", " \t"]), "no text"),
        (lambda f: trained(["\x01"]), "no text"),
        (lambda f: trained(["ka", "a\ud800"]), "row 1.*lone surrogate"),
        (lambda f: f.process(["ka", "a\ud800"]), "item 1.*lone surrogate"),
        (lambda f: f.process(["ka", None]), "item 1.*missing"),
        (lambda f: f.process([b"ka"]), "Decode bytes"),
        (lambda f: f.process([("ka", "lo")]), "pairs=True.*schema"),
        (lambda f: f.replace(pairs=True).process(["ka"]), "a pair of two texts"),
        (lambda f: f.decode([60]), "not from 0 to 59"),
    ],
)
def test_bad_data(field, call, message):
    with pytest.raises(DataError, match=message):
        call(field)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: SubwordField(vocab_size=60).process([]), "build_vocab first"),
        (lambda f: SubwordField(vocab_size=60).build_vocab(TEXTS, min_freq=2), "no option"),
        (lambda f: SubwordField(vocab_size=300, dtype="uint8"), "do not fit"),
        (lambda f: trained(character_coverage=0.5), "from 0.98 to 1"),
        (lambda f: trained(vocab_size=1), "must be larger"),
        (lambda f: trained(eos_token=""), "printable"),
        (lambda f: trained(unk_token=None), "unk_token of its own"),
        (lambda f: f.replace(max_length=2, pairs=True), "at least 3"),
        (lambda f: f.replace(vocab_size=50), "is for training"),
        (lambda f: f.replace(eos_token="<eos>"), "has no '<eos>'.*'</s>'"),
        (lambda f: f.replace(pairs=True).pad([[4]]), "Use process"),
    ],
)
def test_bad_usage(field, call, message):
    with pytest.raises(UsageError, match=message):
        call(field)

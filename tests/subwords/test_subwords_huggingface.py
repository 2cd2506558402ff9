"""Subword fields around a tokenizer.json, under either API of the tokenizers library."""

import csv
import gzip
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

from textfields import DataError, Field, SubwordField, UsageError

tokenizers = pytest.importorskip("tokenizers")

SPECIALS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
TOKENS = [*SPECIALS, *"abcdefghij", "##s"]
VOCAB = dict(zip(TOKENS, itertools.count()))
ROBERTA = {"type": "RobertaProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
ROBERTA |= {"trim_offsets": True, "add_prefix_space": False}


def template(single, pair):
    def piece(word):
        name, _, type_id = word.partition(":")
        kind = "Sequence" if name in "AB" else "SpecialToken"
        return {kind: {"id": name, "type_id": int(type_id or 0)}}

    return {
        "type": "TemplateProcessing",
        "single": list(map(piece, single.split())),
        "pair": list(map(piece, pair.split())),
        "special_tokens": {t: {"id": t, "ids": [VOCAB[t]], "tokens": [t]} for t in SPECIALS},
    }


BERT = template("[CLS] A [SEP]", "[CLS] A [SEP] B:1 [SEP]:1")
XLNET = template("A [SEP] [CLS]:2", "A [SEP] B:1 [SEP]:1 [CLS]:2")


@pytest.fixture
def write(tmp_path):
    def write(specials=SPECIALS, **changes):
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        model = {"type": "WordPiece", "vocab": VOCAB, "unk_token": "[UNK]"}
        spec = {
            "version": "1.0",
            "added_tokens": [
                {"id": VOCAB[t], "content": t, "special": True} | flags for t in specials
            ],
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "post_processor": BERT,
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
            "model": model | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 99},
        }
        (tmp_path / "tokenizer.json").write_text(json.dumps(spec | changes))
        return tmp_path / "tokenizer.json"

    return write


def library(path, max_length=None, side="right"):
    """The library's own `encode_batch`."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        if max_length:
            tokenizer.truncation = tokenizers.Truncation(max_length=max_length, direction=side)
        return tokenizer.compile().encode_batch
    if max_length:
        tokenizer.enable_truncation(max_length, direction=side)
    return tokenizer.encode_batch


def rows(padded, name="ids"):
    return [
        row[mask].tolist() for row, mask in zip(getattr(padded, name), padded.mask, strict=True)
    ]


def test_ids_and_special_tokens_are_the_tokenizers(write):
    field = SubwordField.from_pretrained(write().parent)
    assert field.vocab.itos == tuple(TOKENS)
    assert [field.unk_token, field.pad_token, field.bos_token, field.eos_token] == SPECIALS[:4]
    padded = field.process(["as z", ""])
    assert padded.ids.tolist() == [[2, 5, 15, 0, 3], [2, 3, 1, 1, 1]]
    assert field.decode(padded.ids) == ["as [UNK]", ""]
    assert field.decode([2, 5, 4, 3, 6]) == "a [MASK]"
    assert field.tokenize("as") == ["a", "##s"]
    assert field.embedding(3).padding_idx == 1
    assert field.process([]).ids.shape == (0, 1)


@pytest.mark.parametrize("processor", [BERT, XLNET, ROBERTA, None])
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("max_length", [None, 9, 10])
def test_markers_and_truncation_equal_the_librarys(write, processor, side, max_length):
    path = write(post_processor=processor)
    encode = library(path, max_length, side)
    field = SubwordField.from_pretrained(path, max_length=max_length, truncation_side=side)
    texts = [" ".join("abcdefghijab"[:count]) for count in range(13)]
    assert rows(field.process(texts)) == [e.ids for e in encode(texts)]
    pairs = [(a, b[::-1]) for a in texts for b in texts]
    padded = field.replace(pairs=True).process(pairs)
    assert rows(padded) == [e.ids for e in encode(pairs)]
    assert rows(padded, "type_ids") == [e.type_ids for e in encode(pairs)]


def test_stored_padding_and_truncation_do_not_apply(write):
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 4, "pad_type_id": 0, "pad_token": "[MASK]"}
    truncation = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    field = SubwordField.from_pretrained(write(padding=padding, truncation=truncation))
    assert field.process(["a b", "a"]).ids.tolist() == [[2, 5, 6, 3], [2, 5, 3, 4]]


def test_stored_dropout_does_not_apply(write):
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 3}, "merges": ["a b"], "dropout": 0.9}
    field = SubwordField.from_pretrained(write([], model=model, post_processor=None))
    assert field.numericalize("ab " * 20).tolist() == [3] * 20
    assert field.vocab.itos == ("a", "b", "<no token 2>", "ab")
    with pytest.raises(DataError, match="spells the special token 'b'"):
        field.replace(pad_token="b").process(["b"])


def test_text_cannot_spell_a_special_token(write):
    field = SubwordField.from_pretrained(write())
    assert field.numericalize("a [SEP] [PAD] [MASK]").tolist() == [2, 5, 0, 0, 0, 3]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("eos", [None, "[SEP]"])
def test_no_pad_token(write, side, eos):
    path = write(["[UNK]", "[SEP]"], post_processor=None)
    field = SubwordField.from_pretrained(path, padding_side=side, eos_token=eos)
    padded = field.process(["a b c", "a", ""])
    assert set(padded.ids[~padded.mask].tolist()) == {3}
    assert field.decode(padded.ids) == field.decode(padded) == ["a b c", "a", ""]
    assert field.embedding(2).padding_idx is None


def test_the_saved_file_needs_no_other_and_its_fingerprint_is_fixed(write, tmp_path):
    SubwordField.from_pretrained(path := write(), pairs=True).save(tmp_path / "field.pt")
    path.unlink()
    field = Field.load(tmp_path / "field.pt")
    assert field.process([("a", "b")]).type_ids.tolist() == [[0, 0, 0, 1, 1]]
    assert field.fingerprint == "ed23cdfce53abcb6b4978a30fd63ff609ef060cd3465a04eb041db188e8d42b4"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_and_then_workers(write, method):
    field = SubwordField.from_pretrained(write(), pairs=True)
    pairs = [("a b " * 200, "cs " * (i % 9)) for i in range(256)]
    expected = field.process(pairs)
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(field.process, [pairs] * 4))
    options = {"num_workers": 1, "multiprocessing_context": method, "timeout": 60}
    batches += DataLoader(pairs, 256, collate_fn=field.collator(), **options)
    assert len(batches) == 5
    assert all(all(map(torch.equal, batch, expected)) for batch in batches)


def test_a_byte_order_mark_is_no_obstacle(write):
    path = write()
    path.write_text(path.read_text(), "utf-8-sig")
    assert SubwordField.from_pretrained(path).numericalize("a").tolist() == [2, 5, 3]


@pytest.mark.parametrize(
    "content", [b"", b'{"model": ', b"[]", b"{}", b'{"model": {}}', b"\xff\0\1"]
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(DataError, match=r"bad\.json: "):
        SubwordField.from_pretrained(tmp_path / "bad.json")


def test_refusals(write, tmp_path, monkeypatch):
    with pytest.raises(DataError, match=r"has no tokenizer\.json"):
        SubwordField.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError):
        SubwordField.from_pretrained(str(tmp_path / "absent"))
    with pytest.raises(DataError, match=r"item 1.*lone surrogate"):
        SubwordField.from_pretrained(write()).process(["a", "b\udc80"])
    with pytest.raises(UsageError, match=r"own eos_token is '\[SEP\]'"):
        SubwordField.from_pretrained(write(), eos_token=None)
    with pytest.raises(DataError):
        SubwordField.from_pretrained(write(post_processor=template("A", "B [SEP] A")), pairs=True)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"textfields\[huggingface\]"):
        SubwordField.from_pretrained(write(SPECIALS[:4]))  # one that no field has already


@pytest.fixture(scope="module")
def texts(data):
    with open(data / "banking77/test.csv", newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with gzip.open(data / "imdb/reviews.jsonl.gz") as file:
        texts += [json.loads(line)["text"] for line in itertools.islice(file, 200)]
    for name in ("multi30k/val.de", "multi30k/val.en", "goemotions/dev.tsv"):
        texts += (data / name).read_text("utf-8").split("\n")
    return texts


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "pad", "eos"),
    [
        ("google-t5/t5-small", "<pad>", "</s>"),
        ("google-bert/bert-base-uncased", "[PAD]", "[SEP]"),
        ("openai-community/gpt2", None, None),
    ],
)
def test_public_tokenizers(texts, name, pad, eos):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(name, "tokenizer.json")
    field = SubwordField.from_pretrained(name)
    assert (field.pad_token, field.eos_token) == (pad, eos)
    assert rows(field.process(texts, return_tensors="np")) == [e.ids for e in library(path)(texts)]
    pairs = list(itertools.pairwise(texts[::5]))
    padded = field.replace(pairs=True, max_length=32).process(pairs, return_tensors="np")
    expected = library(path, 32)(pairs)
    assert rows(padded) == [e.ids for e in expected]
    assert rows(padded, "type_ids") == [e.type_ids for e in expected]
    assert field.decode(field.process(["a short text", "one"]).ids) == ["a short text", "one"]
    assert not {"</s>", "[SEP]", "<|endoftext|>"} & {*field.tokenize("</s> [SEP] <|endoftext|>")}


@pytest.mark.hub
def test_a_public_sentencepiece_model(texts):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(
        "google-t5/t5-small", "spiece.model"
    )
    model = pytest.importorskip("sentencepiece").SentencePieceProcessor(model_file=path)
    field = SubwordField.from_sentencepiece(path, eos_token="</s>")
    assert rows(field.process(texts, return_tensors="np")) == model.encode(texts, add_eos=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(
    hasattr(tokenizers.Tokenizer, "compile"), reason="tokenizers 1.0 has no offsets"
)
@pytest.mark.parametrize("splits_first", [True, False])
@pytest.mark.parametrize("processor", [ROBERTA, {"type": "Sequence", "processors": [ROBERTA]}])
def test_a_space_that_the_tokenizer_adds_does_not_move_offsets(write, splits_first, processor):
    steps = [{"type": "Whitespace"}] * splits_first
    steps += [{"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}]
    vocab = dict(zip([*SPECIALS, "ĠIn", "ĠLondon", "Ġ,", ","], itertools.count()))
    path = write(
        pre_tokenizer={"type": "Sequence", "pretokenizers": steps},
        post_processor=processor,
        model={"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"},
    )
    offsets = SubwordField.from_pretrained(path).alignment(["In London,"]).offsets
    assert offsets.tolist() == [[[0, 0], [0, 2], [3, 9], [9, 10], [0, 0]]]

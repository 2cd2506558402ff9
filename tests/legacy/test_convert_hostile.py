"""A stranger's file runs nothing, and a damaged or absurd one gets our error."""

import collections
import contextlib
import io
import pickle
import random
import struct
import zipfile

import dill
import pytest
import torch
from torchtext.data import Field
from torchtext.vocab import Vocab

from textfields import StateError, TextFieldsError
from textfields.legacy import convert
from textfields.legacy._convert import limits


class Calls:
    """Pickles as a call."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def small_vocab(vectors=None):
    vocab = Vocab(collections.Counter("ab"))
    vocab.vectors = vectors
    return vocab


def saved(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def saved_old(value):
    return saved(value, _use_new_zipfile_serialization=False)


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "file.pt").write_bytes(content)
        return convert(tmp_path / "file.pt")

    return run


@pytest.mark.parametrize("dump", [pickle.dumps, dill.dumps, saved, saved_old])
def test_nothing_in_the_file_runs(read, tmp_path, dump):
    sign = tmp_path / "ran"
    payload = Calls(exec, f"open({str(sign)!r}, 'w').close()")
    inner = Calls(torch.storage._load_from_bytes, pickle.dumps(payload))
    tensor = Calls(torch._utils._rebuild_tensor, inner, 0, (4, 1), (1, 1))
    with pytest.warns(UserWarning, match="vectors are left out"):
        assert len(read(dump([payload, small_vocab(tensor)]))["1"]) == 4
    assert not sign.exists()
    pickle.loads(pickle.dumps(payload))
    assert sign.exists()


def test_no_module_that_the_file_names_is_imported(read, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open(__file__ + '.ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(read(b"cplanted\nthing\n0" + pickle.dumps(small_vocab(), 0))) == [""]
    assert not (tmp_path / "planted.py.ran").exists()


ABSURD = {
    "tuples": (b")" + b"\x85" * 10**6 + b".", "nested more than"),
    "tuple as a key": (b"})" + b"\x85" * 10**6 + b"Ns.", "nested more than"),
    "lists": (b"]" * 5000 + b"a" * 4999 + b".", "nested more than"),
    "marks": (b"(" * 10**6, "nested more than"),
    "through the memo": (b")" + b"q\x000h\x00\x85" * 50_000 + b".", "nested more than"),
    "chain of classes": (b"N" + b"Q)Rq\x000h\x00" * 5000 + b"}bq\x00.", "holds no Field"),
    "doubling key": (b"})" + b"2\x86" * 200 + b"Ns.", "holds no Field"),
    "memo index": (b"Nr\xff\xff\xff\xff.", "memo index"),
    "bytes": (b"\x8e" + struct.pack("<Q", 2**62), "cut short"),
    "text": (b"X\xff\xff\xff\xffab", "cut short"),
    "negative": (b"\x8b\xff\xff\xff\xff", "cut short"),
    "number": (b"}L" + b"9" * 10**6 + b"L\n]s.", "holds no Field"),
    "extension": (b"\x82\x01.", "makes no sense"),
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_pickles(read, name):
    content, message = ABSURD[name]
    with pytest.raises(StateError, match=message):
        read(b"\x80\x04" + content)


def test_sharing_cannot_multiply_the_work(read):
    tree = [small_vocab()]
    for _ in range(100):
        tree = [tree, tree]
    assert len(read(pickle.dumps(tree))) == 1
    vocab = small_vocab()
    vocab.itos = ["x" * 100_000] * 10_000
    with pytest.raises(StateError, match="times its size"):
        read(pickle.dumps(vocab))
    with pytest.raises(StateError, match="more than 1,000 fields"):
        read(pickle.dumps([small_vocab()] * 1001))


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_INSTRUCTIONS", "MAX_TOKENS"])
def test_counts_are_limited(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(StateError, match=r"more than 3 .*the limit"):
        read(pickle.dumps(small_vocab()))


@pytest.mark.parametrize(
    "layout",
    [(0, (4, 2**39), (0, 0)), (0, (4, 2), (2**39, 1)), (1, (4, 2), (2, 1)), (7, (4, 2), (-2, -1))],
)
@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_a_tensor_cannot_claim_more_than_its_bytes(read, layout):
    tensor = Calls(torch._utils._rebuild_tensor, torch.ones(8).storage(), *layout)
    with pytest.raises(StateError, match="a tensor"):
        read(saved(small_vocab(tensor)))


def test_a_zip_bomb_is_not_unpacked(read):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", b"N" * 10**7)
    with pytest.raises(StateError, match="compressed"):
        read(file.getvalue())


def test_a_flipped_bit_in_a_zip_is_noticed(read):
    with pytest.raises(StateError, match="CRC"):
        read(saved(small_vocab()).replace(b"<pad>", b"<pat>"))


@pytest.mark.parametrize(
    "dump", [saved, saved_old, dill.dumps, pickle.dumps, lambda value: pickle.dumps(value, 0)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cut_and_mutated_files_give_only_our_errors(read, dump):
    field = Field(stop_words=["x"], fix_length=4, init_token="<s>")
    field.build_vocab([["a", "b"]])
    field.vocab.vectors = torch.ones(5, 2)
    content, chance = dump({"text": field}), random.Random(0)
    for size in range(0, len(content), 13):
        with pytest.raises(StateError):
            read(content[:size])
    for _ in range(300):
        mutated = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            mutated[chance.randrange(len(content))] = chance.randrange(256)
        with contextlib.suppress(TextFieldsError):
            assert read(mutated)

"""Files that torchtext wrote become fields with its ids."""

import argparse
import collections
import functools
import pickle
import re
import subprocess
import sys
import warnings

import dill
import numpy as np
import pytest
import torch
import torchtext
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from torchtext import data as old
from torchtext.vocab import Vocab as OldVocab

import textfields
from textfields import DataError, Field, StateError, Step, Vocab
from textfields.legacy import convert

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = ["The cat sat, on the MAT.", "a cat & a dog's\n", "Ünï 漢字 the"]
UNSEEN = [*TEXTS, "the zebra", "A"]


def dumped(dump, **options):
    return lambda value, path: path.write_bytes(dump(value, **options))


SAVERS = {
    "torch": torch.save,
    "torch-old": functools.partial(torch.save, _use_new_zipfile_serialization=False),
    "torch-dill": functools.partial(torch.save, pickle_module=dill),
    "dill": dumped(dill.dumps),
    **{f"pickle-{n}": dumped(pickle.dumps, protocol=n) for n in range(6)},
}


@pytest.fixture
def through(tmp_path):
    def run(value, saver="torch", **options):
        SAVERS[saver](value, tmp_path / "saved")
        return convert(tmp_path / "saved", **options)

    return run


def built(kind=old.Field, values=TEXTS, **options):
    field = kind(**options)
    field.build_vocab([field.preprocess(value) for value in values])
    return field


def theirs(field, values=UNSEEN):
    return field.process([field.preprocess(value) for value in values])


def assert_same(field, native, texts=UNSEEN):
    expected, ids = theirs(field, texts), native.process(texts).ids
    assert (ids.tolist(), ids.dtype) == (expected.tolist(), expected.dtype)


@textfields.register("test_convert.commas")
def commas(text):
    return text.split(",")


class Shouting(old.Field):
    def preprocess(self, text):
        return text.upper().split()


@pytest.mark.parametrize("saver", SAVERS)
def test_every_way_of_saving_keeps_ids_counts_and_vectors(through, saver):
    field = built(lower=True, init_token="<s>", stop_words=["on"], dtype=torch.int32)
    field.vocab.vectors = torch.arange(3.0 * len(field.vocab)).view(-1, 3)
    field.vocab.stoi["looked up once"]
    native = through({"weights": torch.ones(5).long(), "text": field}, saver)["text"]
    assert_same(field, native)
    assert list(native.vocab) == field.vocab.itos
    assert native.vocab.counts["the"] == 3
    assert torch.equal(native.embedding().weight, field.vocab.vectors)


texts = st.lists(st.text("abAİ .'\n\"", max_size=12).map("a {}".format), min_size=1, max_size=4)


@given(
    texts,
    texts,
    st.fixed_dictionaries(
        {
            "tokenize": st.sampled_from([None, str.split, list, "basic_english"]),
            "init_token": st.sampled_from([None, "<s>"]),
            "eos_token": st.sampled_from([None, "</s>", "<s>"]),
            "pad_token": st.sampled_from(["<pad>", "[P]"]),
            "fix_length": st.none() | st.integers(3, 8),
            "stop_words": st.sampled_from([None, ["b", "A"]]),
        }
        | dict.fromkeys(["lower", "pad_first", "truncate_first", "batch_first"], st.booleans())
    ),
)
def test_any_options_give_torchtexts_tensors(tmp_path_factory, train, test, options):
    field, path = built(values=train, **options), tmp_path_factory.getbasetemp() / "field.pkl"
    path.write_bytes(pickle.dumps(field))
    assert_same(field, convert(path)[""], test)


@pytest.mark.parametrize("saver", ["torch", "dill", "pickle-0"])
def test_places_name_keys_indices_attributes_and_pairs(through, saver):
    shared, other = built(), built(lower=True)
    loop = [other.vocab]
    loop.append(loop)
    model = torch.nn.Sequential(torch.nn.Identity())
    model[0].field = other
    found = through(
        {
            "pairs": [("src", shared), ("trg", shared), ("id", None)],
            "args": argparse.Namespace(fields=collections.OrderedDict(text=other)),
            1: loop,
            "1": (other.vocab,),
            "model": model,
        },
        saver,
    )
    assert set(found) == {
        "pairs.src",
        "pairs.trg",
        "args.fields.text",
        "1.0",
        "1.0#2",
        "model.0.field",
    }
    assert found["pairs.src"] is found["pairs.trg"]
    assert found["1.0"] == found["args.fields.text"].vocab != found["pairs.src"].vocab


def test_several_dumps_into_one_file(tmp_path):
    (tmp_path / "two").write_bytes(pickle.dumps(built()) + pickle.dumps(built(lower=True)))
    assert {k: field.lower for k, field in convert(tmp_path / "two").items()} == {
        "0": False,
        "1": True,
    }


def test_labels_keep_their_order_by_frequency(through):
    for labels in (["b", "c", "c", "a"], [5, 5, 1]):
        field = built(old.LabelField, labels)
        native = through(field)[""]
        assert native.process(labels).tolist() == theirs(field, labels).tolist()
    assert native.class_weights().tolist() == [0.75, 1.5]
    assert through(built(values="ba", sequential=False))[""].classes == ("<unk>", "a", "b")
    with pytest.warns(UserWarning, match=r"\.to\(torch.float32\)"):
        through(built(old.LabelField, "ab", dtype=torch.float))


def test_numbers_arrays_raw_and_unbuilt_fields(through):
    number = old.Field(sequential=False, use_vocab=False, dtype=torch.double)
    array = old.Field(use_vocab=False, pad_token=-1, fix_length=3, pad_first=True)
    found = through([number, array, old.RawField(), old.Field(eos_token="$")])
    assert torch.equal(found["0"].process(["0.1", "2"]), theirs(number, ["0.1", "2"]))
    rows = [[1], [2, 3, 4, 5]]
    assert torch.equal(found["1"].process(rows).values, theirs(array, rows))
    assert isinstance(found["2"], textfields.RawField)
    assert (found["3"].vocab, found["3"].eos_token) == (None, "$")


def test_nested_fields(through):
    chars = old.Field(tokenize=list, init_token="<w>", eos_token="</w>", fix_length=5)
    field = built(functools.partial(old.NestedField, chars))
    with pytest.warns(UserWarning, match="becomes a CharField"):
        native = through(field)[""]
    assert torch.equal(native.process([text.split() for text in UNSEEN]).ids, theirs(field))
    field = built(functools.partial(old.NestedField, old.Field(tokenize=commas)))
    with pytest.warns(UserWarning, match="Only its vocabulary"):
        assert list(through(field)[""]) == field.vocab.itos


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m.double(),
        lambda m: m.half(),
        lambda m: m.bfloat16(),
        lambda m: m.T.contiguous().T,
        lambda m: torch.cat([m, m])[3:, 1:],
        torch.nn.Parameter,
    ],
)
@pytest.mark.parametrize("saver", ["torch", "torch-old", "pickle-2"])
def test_a_vocab_alone_has_its_vectors_beside_it(through, saver, view):
    vocab = OldVocab(collections.Counter("a"), specials=["<pad>", "<unk>"])
    vocab.vectors = view(torch.arange(12.0).view(3, 4))
    found = through({"v": vocab}, saver)
    assert found["v"].encode(["a", "?"]) == [vocab["a"], vocab["?"]] == [2, 1]
    assert np.array_equal(found["v.vectors"].matrix, vocab.vectors.detach().float().numpy())


def test_edited_vocabularies_warn_and_move_no_id(through):
    field = built()
    field.vocab.itos.append("cat")
    with pytest.warns(UserWarning, match="more than once: 'cat'"):
        native = through(field)[""]
    assert_same(field, native)
    assert len(native.vocab) == len(field.vocab)
    field = built()
    field.vocab.stoi["kitten"] = field.vocab.stoi["cat"]
    with pytest.warns(UserWarning, match="disagree about 'kitten'"):
        through(field)
    field = built()
    field.eos_token = "<late>"
    with pytest.warns(UserWarning, match="'<late>' is not in the vocabulary"):
        assert_same(field, through(field)[""])


@pytest.mark.parametrize(
    ("saver", "options", "named"),
    [
        ("torch", {"tokenize": commas}, "tokenizer .*commas"),
        ("dill", {"tokenize": lambda s: s.split()}, "tokenizer .a pickled function"),
        ("torch", {"preprocessing": sorted}, "preprocessing .*sorted"),
        ("torch", {"preprocessing": old.Pipeline().add_after(str.upper)}, "preprocessing"),
        ("dill", {"postprocessing": lambda batch, vocab: batch}, "postprocessing"),
        ("torch", {"kind": Shouting}, "class .*Shouting"),
    ],
)
def test_own_code_warns_and_the_field_refuses_text(through, tmp_path, saver, options, named):
    field = built(**options)
    with pytest.warns(UserWarning, match=named):
        through(field, saver)[""].save(tmp_path / "new.pt")
    native = Field.load(tmp_path / "new.pt")
    assert list(native.vocab) == field.vocab.itos
    with pytest.raises(DataError, match=r"use field\.replace\(tokenize=step\)") as caught:
        native.process(["the cat"])
    assert re.search(named, str(caught.value.__cause__))


def test_a_step_repairs_only_the_fields_that_lack_one(through):
    own, plain = built(tokenize=commas, lower=True), built(preprocessing=old.Pipeline())
    with pytest.warns(UserWarning, match="refuses"):
        assert_same(own, through(own)[""].replace(tokenize=commas))
    found = through([own, plain], tokenize=commas)
    assert_same(own, found["0"])
    assert_same(plain, found["1"])
    with pytest.warns(UserWarning, match="tokenize= was not used"):
        through(plain, tokenize=commas)


@pytest.mark.parametrize("name", ["moses", "spacy"])
def test_named_tokenizers(through, name):
    library = pytest.importorskip({"moses": "sacremoses"}.get(name, name))
    try:
        Step(name)
    except textfields.StepError:
        pytest.skip(f"needs the step {name}")
    if name == "spacy":  # no trained pipeline is installed, and the rules are the language's
        rules = library.blank("en").tokenizer
        field = built(tokenize=lambda text: [token.text for token in rules(text)])
        field.tokenizer_args = ("spacy", "en_core_web_sm")
    else:
        field = built(tokenize=name)
    assert_same(field, through(field)[""])


def like(module, name, state):
    """A pickle of an object of a class that is not installed."""
    return (
        f"\x80\x02c{module}\n{name}\n)\x81".encode("latin-1") + pickle.dumps(state, 2)[2:-1] + b"b."
    )


def test_the_layout_before_0_4(tmp_path):
    namespace = {"__name__": "gone"}
    exec(compile("f = lambda s: s.split()", "/lib/torchtext/data/field.py", "exec"), namespace)
    field = built(tokenize=namespace["f"])
    field.vocab.itos[:2] = ["<pad>", "<unk>"]
    field.vocab.stoi.update({"<pad>": 0, "<unk>": 1})
    vars(field.vocab).pop("unk_index")
    indirect = (  # how dill 0.3.4 spells this name
        b"cdill._dill\n_get_attr\ncdill._dill\n_import_module\nV_codecs\n\x85RVencode\n\x86R"
    )
    direct = dill.dumps(field, 2)
    assert b"c_codecs\nencode\n" in direct
    for content in (dill.dumps(field, 4), direct, direct.replace(b"c_codecs\nencode\n", indirect)):
        (tmp_path / "old").write_bytes(content)
        native = convert(tmp_path / "old")[""]
        assert native.numericalize("zebra cat").tolist() == [0, field.vocab.itos.index("cat")]


def test_the_layouts_after_0_8(tmp_path):
    path, field = tmp_path / "new", built()
    path.write_bytes(pickle.dumps(field, 2).replace(b"text.data.field", b"text.legacy.data.field"))
    assert_same(field, convert(path)[""])
    for default, unk in (([1], "b"), ([], None)):
        path.write_bytes(like("torchtext._torchtext", "Vocab", ("0.0.2", default, ["a", "b"], [])))
        assert convert(path) == {"": Vocab(["a", "b"], unk)}


class Wrapper(torch.nn.Module):
    """Stands where the module of 0.10 and later does, around the compiled vocabulary."""

    def __init__(self):
        super().__init__()
        self.vocab = Compiled()


class Compiled:
    def __getstate__(self):
        return "0.0.2", [0], ["a", "b"], []


def test_the_compiled_vocabulary_in_its_module_in_the_old_format(tmp_path):
    SAVERS["torch-old"]({"v": Wrapper()}, path := tmp_path / "old.pt")
    content = path.read_bytes()
    for ours, theirs in (("Wrapper", "vocab.vocab"), ("Compiled", "_torchtext")):
        content = content.replace(
            f"{__name__}\n{ours}".encode(), f"torchtext.{theirs}\nVocab".encode()
        )
    path.write_bytes(content)
    assert convert(path) == {"v": Vocab(["a", "b"], "a")}


def test_a_file_without_fields_says_so(through):
    with pytest.raises(StateError, match="saved: it holds no Field or Vocab"):
        through(torch.nn.Linear(1, 1).state_dict())


def test_it_works_where_torchtext_dill_and_torch_cannot_be_imported(tmp_path):
    field = built(tokenize=commas)
    field.vocab.vectors = torch.ones(len(field.vocab), 2)
    torch.save(field, tmp_path / "old.pt", pickle_module=dill)
    start = "import sys; sys.modules.update(torchtext=None, dill=None, torch=None)\n"
    programs = [
        "from textfields.legacy import convert; convert('old.pt')[''].save('new.safetensors')",
        "from textfields import Field; field = Field.load('new.safetensors')\n"
        "assert 'textfields.legacy' not in sys.modules; print(ascii(list(field.vocab)))",
    ]
    for program in programs:
        done = subprocess.run(
            [sys.executable, "-c", start + program], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == ascii(field.vocab.itos)


def test_real_files(data):
    folder = data / "vocabularies"
    with warnings.catch_warnings(action="ignore"):  # its tokenizer is spaCy's, which is an extra
        field = convert(folder / "torchtext_field.pickle")[""]
    assert (field.lower, field.batch_first, field.bos_token) == (True, True, "<sos>")
    assert field.vocab.itos[:4] == ("<unk>", "<pad>", "<sos>", "<eos>")
    found = convert(folder / "opennmt_torchtext.vocab.pt")
    assert (found["src"]["<blank>"], found["tgt"]["</s>"], found["src"]["no such"]) == (1, 3, 0)
    found = convert(folder / "torchtext_cpp_vocabs.pt")
    assert [(place, vocab["no such"]) for place, vocab in found.items()] == [("0", 3), ("1", 3)]


def test_a_dtype_as_old_dill_saved_it(tmp_path):
    content = pickle.dumps(torchtext.data.Field(dtype=torch.int32), protocol=0)
    dtype = (
        b"cdill._dill\n_get_attr\n(Vbuiltins\nVgetattr\ntR"
        b"(cdill._dill\n_import_module\n(Vtorch\ntRVint32\ntR"
    )
    assert content.count(b"Vint32\n") == 1
    (tmp_path / "old.pkl").write_bytes(content.replace(b"Vint32\n", dtype))
    assert convert(tmp_path / "old.pkl")[""].dtype == "int32"


def test_the_manuals_example_converts_a_file_of_torchtext(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = built(lower=True)
    torch.save({"src": source, "trg": built()}, "fields.pt")
    page = (ROOT / "docs/converting.md").read_text("utf-8")
    [code] = re.findall(r"test_convert.py -->\n```python\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert_same(source, Field.load("src.pt"))

"""What exports, and what is refused by name. tests/serving runs the files in other runtimes."""

import inspect
import json

import pytest
from chats import CHATS, TEMPLATE, chat_field, tokenizer_spec
from helpers import built
from own import hashtags
from runtimes import in_tokenizers, our_ids

from textfields import Field, Step, SubwordField, UsageError, register
from textfields._steps.pipeline import _ROLES

TEXTS = ["The cat's <pad> hat, the END.", "a  b", "Café 12 <eos> the cat sat on a mat"]
ARGUMENTS = {
    "regex": {"pattern": r"\w+"},
    "replace": {"pattern": r"\d+", "replacement": "0"},
    "stop_words": {"words": ["the"]},
}
REFUSED_STEPS = {
    "tokenize": {"spacy", "moses"},
    "transform": {"lower", "word_ngrams", "char_ngrams"},
}
EXPORTED_OPTIONS = {
    "pretokenize": "words",
    "lower": True,
    "pad_token": None,
    "bos_token": "<bos>",
    "eos_token": "<eos>",
    "max_length": 3,
    "truncation_side": "left",
    "min_width": 9,
    "pad_to_multiple_of": 8,
    "padding_side": "left",
    "batch_first": False,
    "dtype": "int32",
    "missing": "",
}
REFUSED_OPTIONS = {
    "tokenize": None,
    "unk_token": None,
    "on_unknown": "drop",
    "on_empty": "unk",
    "hash_buckets": 4,
    "join": " ",
}
VOCAB = ["<unk>", "<pad>", "<bos>", "<eos>", "the", "cat", "a", "b", "0", "Cafe"]


def check_same_ids(field, folder, values=TEXTS):
    field.export(folder)
    with in_tokenizers(folder) as encode:
        ours = [row["ids"] if isinstance(row, dict) else row for row in our_ids(field, values)]
        assert encode(values) == ours


def check_refused(field, folder, named):
    with pytest.raises(UsageError, match=f"cannot be exported: .*{named}"):
        field.export(folder / "web")
    assert not (folder / "web").exists()


def subwords(folder, spec=None, **options):
    pytest.importorskip("tokenizers")
    (folder / "own.json").write_text(json.dumps(spec or tokenizer_spec()))
    return SubwordField.from_pretrained(folder / "own.json", **{"allow_special": []} | options)


@pytest.mark.parametrize(("role", "name"), sorted((r, n) for r in _ROLES for n in _ROLES[r]))
def test_each_built_in_step_exports_or_names_itself(role, name, tmp_path):
    if name in ("spacy", "moses"):
        pytest.importorskip({"moses": "sacremoses"}.get(name, name))
    field = Field(**{role: Step(name, **ARGUMENTS.get(name, {}))}, vocab=VOCAB)
    if name in REFUSED_STEPS.get(role, ()):
        check_refused(field, tmp_path, name)
    else:
        check_same_ids(field, tmp_path)


@pytest.mark.parametrize("name", EXPORTED_OPTIONS)
def test_options_that_export(name, tmp_path):
    check_same_ids(Field(vocab=VOCAB, **{"max_length": 5, name: EXPORTED_OPTIONS[name]}), tmp_path)


@pytest.mark.parametrize("name", REFUSED_OPTIONS)
def test_options_that_are_refused(name, tmp_path):
    check_refused(Field(vocab=VOCAB, **{name: REFUSED_OPTIONS[name]}), tmp_path, f"{name}=")


def test_every_option_is_decided():
    elsewhere = {"normalize", "transform", "overlap", "vocab"}
    assert set(inspect.signature(Field).parameters) == {
        *EXPORTED_OPTIONS,
        *REFUSED_OPTIONS,
        *elsewhere,
    }


def test_windows_are_left_to_the_caller(tmp_path):
    field = Field(vocab=VOCAB, max_length=3, overlap=1)
    field.export(tmp_path)
    with in_tokenizers(tmp_path) as encode:
        assert encode(TEXTS) == our_ids(field.replace(max_length=None, overlap=None), TEXTS)
    assert json.loads((tmp_path / "tokenizer_config.json").read_bytes())["model_max_length"] == 3


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tokenize": hashtags}, "tests.hashtags"),
        ({"tokenize": Step("regex", pattern=r"\w+"), "lower": True}, "lower=True"),
        *[
            ({"tokenize": Step("regex", pattern=pattern)}, "regex")
            for pattern in (r"(a)\1", r"\w*", r"a++", r"(?>a)b", r"b(a*)+", r"(?a:\w)")
        ],
        *[
            ({"normalize": Step("replace", pattern="(a)", replacement=replacement)}, "replace")
            for replacement in (r"\1", r"\g<0>", "$&", "$$")
        ],
        ({"normalize": Step("replace", pattern="$", replacement=".")}, "replace"),
        ({"normalize": Step("replace", pattern=r"\b", replacement=" ")}, "replace"),
        ({"pad_token": "a"}, "special token 'a'"),
        ({"tokenize": "chars", "lower": True, "vocab": [*VOCAB, "İ".lower()]}, "the token"),
        ({"vocab": [*VOCAB, "\ud800"]}, "the token"),
    ],
)
def test_what_another_runtime_would_do_differently_is_refused(options, named, tmp_path):
    check_refused(Field(**{"vocab": VOCAB} | options), tmp_path, named)


@register("tests.ExportedSubclass")
class Subclass(Field):
    pass


def test_a_subclass_or_an_unbuilt_field_is_refused(tmp_path):
    check_refused(Subclass(vocab=VOCAB), tmp_path, "Subclass")
    with pytest.raises(UsageError, match="build_vocab"):
        Field().export(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bos_token": "<s>", "eos_token": "</s>", "max_length": 9, "truncation_side": "left"},
        {"allow_special": ["<pad>"]},
        {"allow_special": "all"},
        {"pretokenize": "words", "normalize": "strip_accents"},
        {"pretokenize": "basic_english"},
    ],
)
def test_subwords(options, tmp_path):
    check_same_ids(subwords(tmp_path, **options), tmp_path, [*TEXTS, "a<s> </s>"])


def test_pairs(tmp_path):
    field = subwords(tmp_path, pairs=True, bos_token="<s>", eos_token="</s>", max_length=16)
    check_same_ids(field, tmp_path, [(a, b) for a in TEXTS for b in TEXTS])


def test_subword_steps_that_a_file_cannot_hold(tmp_path):
    check_refused(subwords(tmp_path, pretokenize="chars"), tmp_path, "chars")
    check_refused(subwords(tmp_path, normalize="nfc", allow_special=["<s>"]), tmp_path, "<s>.*nfc")
    spec = tokenizer_spec(specials=[])
    spec["model"]["merges"] = [("x", "Ġ")]  # a token that spans two words
    spec["model"]["vocab"]["xĠ"] = len(spec["model"]["vocab"])
    check_same_ids(subwords(tmp_path, spec), tmp_path / "plain", ["x y"])
    check_refused(
        subwords(tmp_path, spec, pretokenize="whitespace"), tmp_path, "tokenizer.json gives"
    )


def test_sentencepiece_is_written_as_its_own_model(tmp_path):
    import sentencepiece

    field = built(SubwordField(vocab_size=32, model_type="bpe", allow_special=[]), *TEXTS)
    field.export(tmp_path)
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    assert model.encode(TEXTS) == our_ids(field, TEXTS)
    with pytest.raises(Exception, match="only sentencepiece"), in_tokenizers(tmp_path):
        pass
    check_refused(field.replace(normalize="lower"), tmp_path, "lower")


def test_a_chat_keeps_its_variables_and_date(tmp_path):
    pytest.importorskip("tokenizers")
    template = "\n {{ strftime_now('%d %b %Y') }}{{ mood.tags | tojson }}" + TEMPLATE
    field = chat_field(template, variables={"mood": {"tags": ["é'\n", None]}}, date="2020-02-03")
    field.export(tmp_path)
    again = type(field).from_pretrained(tmp_path)
    assert our_ids(again, CHATS) == our_ids(field, CHATS)
    check_refused(chat_field("{{ strftime_now('%' ~ 'd') }}" + TEMPLATE), tmp_path, "date=")
    renamed = "{% set now = strftime_now %}{{ now('%d') }}"
    check_refused(chat_field(renamed + TEMPLATE), tmp_path, "date=")


def test_a_field_that_joins_columns_says_how_to_export_it(tmp_path):
    field = Field("words", join=" | ", vocab=VOCAB)
    with pytest.raises(UsageError, match=r"field.replace\(join=None\).export"):
        field.export(tmp_path)
    field.replace(join=None).export(tmp_path)
    with in_tokenizers(tmp_path) as encode:
        assert encode(["the cat | a b"]) == [field.numericalize(("the cat", "a b")).tolist()]

"""Words, offsets, spelled special tokens and prompts, under either version of tokenizers."""

import json
import warnings

import pytest
import tokenizers
from helpers import built

from textfields import (
    DataError,
    EntityField,
    Field,
    Schema,
    Span,
    SpanField,
    Step,
    SubwordField,
    UsageError,
    register,
)

HAS_OFFSETS = not hasattr(tokenizers.Tokenizer, "compile")
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "##a", "##b", ".", "[", "]"]


def write_tokenizer(folder, pair=("[CLS]", "A", "[SEP]", "B", "[SEP]")):
    def template(items):
        return [
            {"Sequence" if len(item) == 1 else "SpecialToken": {"id": item, "type_id": 0}}
            for item in items
        ]

    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    spec = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": token, "special": True, **flags}
            for i, token in enumerate(TOKENS[:5])
        ],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template(["[CLS]", "A", "[SEP]"]),
            "pair": template(pair),
            "special_tokens": {
                t: {"id": t, "ids": [TOKENS.index(t)], "tokens": [t]} for t in ("[CLS]", "[SEP]")
            },
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate(TOKENS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return folder


@pytest.fixture
def bert(tmp_path):
    return SubwordField.from_pretrained(write_tokenizer(tmp_path))


@pytest.fixture(scope="module")
def pieces():
    field = SubwordField(vocab_size=10, model_type="bpe", eos_token="</s>", specials=["[MASK]"])
    return built(field, "a b a.")


def spans(field, text):
    return [text[start:end] for start, end in field.alignment([text]).offsets[0].tolist()]


@register("tests.commas")
def commas(text):
    return text.replace(",", " , ").split()


@pytest.mark.parametrize(
    "step",
    [
        "whitespace",
        "words",
        "chars",
        Step("regex", pattern=r"\w+ ?"),
        Step("split", sep=","),
        commas,
    ],
)
def test_the_offsets_of_words(step):
    text, field = " Né, né,,😀 x\u00a0né ", built(Field(step, lower=True, normalize="lower"), "a")
    assert [s.lower() for s in spans(field, text)] == [t.strip() for t in field.tokenize(text)]
    starts = field.alignment([text]).offsets[0, :, 0].tolist()
    assert starts == sorted(starts)  # a repeated word is not found at its first place


@pytest.mark.parametrize(
    ("options", "text", "name"),
    [
        ({"tokenize": "basic_english"}, "A;b", "basic_english"),
        ({"normalize": "nfkc"}, "ﬁn", "nfkc"),
        ({"normalize": "lower"}, "İ", "lower"),
    ],
)
def test_inexact_offsets_are_refused_with_the_steps_name(options, text, name):
    with pytest.raises(DataError, match=f"item 1.*the step '{name}'"):
        built(Field(**options), "a").alignment(["a", text])


def test_alignment_is_laid_out_as_the_batch_is():
    field = built(Field(bos_token="<s>", padding_side="left", batch_first=False), "a")
    offsets, word_ids, rows = field.alignment(["ab  c", "d"])
    assert word_ids.T.tolist() == [[-1, 0, 1], [-1, -1, 0]] and rows.tolist() == [0, 1]
    assert offsets[:, 0].tolist() == [[0, 0], [0, 2], [4, 5]]


@pytest.mark.parametrize("pretokenize", [None, "whitespace"])
def test_a_pair_describes_its_second_text(pieces, pretokenize):
    found = pieces.replace(pairs=True, pretokenize=pretokenize).alignment([("a a", " b  a.")] * 2)
    assert found.word_ids.tolist() == [[-1, -1, -1, 0, 1, 1, -1]] * 2
    assert found.offsets[1, 2:].tolist() == [[0, 0], [1, 2], [4, 5], [5, 6], [0, 0]]


def test_given_words_get_the_ids_of_the_same_text(bert):
    field = bert.replace(pretokenize="words")
    out = field.process([["ab.", "", "b"], "ab. b"])
    assert out.ids.tolist() == [[2, 5, 8, 9, 6, 3]] * 2
    assert field.fingerprint != bert.fingerprint
    with pytest.raises(DataError, match="pretokenize="):
        bert.process([["a"]])


def test_whole_words_need_no_offsets_from_the_library(bert):
    field = bert.replace(pretokenize="words")
    schema = Schema(text=field, e=EntityField("text", ["O", "B-X", "I-X"]), s=SpanField("text"))
    rows = [("a abb ba.", [(2, 8, "X")], (2, 8))]
    batch = schema.process(rows)
    assert schema.decode(rows, "e", batch["e"]) == [[Span(2, 8, "X", "abb ba")]]
    assert schema.decode(rows, "s", batch["s"]) == [Span(2, 8, None, "abb ba")]
    if HAS_OFFSETS:
        assert spans(field, "a ab") == spans(bert, "a ab") == ["", "a", "a", "b", ""]
        return
    for call in (lambda: field.alignment(["ab"]), lambda: schema.process([("ab", [], (0, 1))])):
        with pytest.raises(ImportError, match='pip install "tokenizers<1"'):
            call()


@pytest.mark.parametrize("kind", ["bert", "pieces"])
def test_text_spells_only_the_special_tokens_that_are_allowed(kind, request):
    field = request.getfixturevalue(kind).replace()
    mask, eos = field.vocab["[MASK]"], field.eos_token
    with pytest.warns(UserWarning, match=r"allow_special=\['\[MASK\]'\]"):
        assert mask not in field.numericalize("a [MASK]")
    with warnings.catch_warnings(action="error"):
        field.numericalize("a [MASK]")  # it warns once
        assert mask not in field.replace(allow_special=[]).numericalize("a [MASK]")
        allowing = field.replace(allow_special=["[MASK]"])
        assert allowing.tokenize(f"a [MASK] {eos}")[1] == "[MASK]"
        assert eos not in allowing.tokenize(eos)
        assert field.replace(allow_special="all").tokenize(eos) == [eos]
    assert allowing.fingerprint != field.fingerprint
    assert mask in SubwordField.from_state_dict(allowing.state_dict()).numericalize("[MASK]")
    with pytest.raises(UsageError, match="special tokens.*got 'a'"):
        field.replace(allow_special=["a"])
    with pytest.raises(UsageError, match="pretokenize splits"):
        allowing.replace(pretokenize="words")


def test_a_pair_gets_no_eos_that_its_template_lacks(tmp_path):
    folder = write_tokenizer(tmp_path, pair=("[CLS]", "A", "B", "[SEP]"))  # as Whisper's is
    pairs = SubwordField.from_pretrained(folder, pairs=True)
    assert pairs.numericalize(("a", "b")).tolist() == [2, 5, 6, 3]


def test_a_folder_without_a_tokenizer_json_says_how_to_make_one(tmp_path):
    with pytest.raises(DataError, match="AutoTokenizer.*XLM-R"):
        SubwordField.from_pretrained(tmp_path)


def test_prompts_have_no_eos_and_keep_their_ends(bert):
    prompts = bert.replace(max_length=3, overlap=0).process_prompts(["a b .", "b"])
    assert prompts.ids.tolist() == [[2, 6, 9], [1, 2, 6]]
    assert prompts.mask.tolist() == [[True] * 3, [False, True, True]]
    field = built(Field(bos_token="<s>", eos_token="</s>", max_length=3), "a b c")
    assert field.decode(field.process_prompts(["a b c", "a"])) == ["b c", "a"]
    with pytest.raises(UsageError, match="not a pair"):
        bert.replace(pairs=True).process_prompts(["a"])


def test_decoding_generated_ids(bert):
    assert bert.decode([3, 2, 5, 6, 3, 5]) == "a b"  # eos and bos first, as BART generates
    assert bert.decode([3, 5]) == ""
    assert bert.decode([[-100, 5, 3, 6, -100]], stop_at_eos=False) == ["a b"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("blank", ["\u200b", "\ufeff", "\x01", "\u200e", " "])
@pytest.mark.parametrize("form", ["a {} b a", "a {}b{} a", "{}a b {} a"])
def test_a_span_leaves_out_characters_that_the_tokenizer_drops(pieces, blank, form):
    text = form.format(blank, blank)
    span = Span(start := text.index("b"), start + 1, "X", "b")
    schema, rows = Schema(text=pieces, e=EntityField("text", ["O", "B-X"])), [(text, [span])]
    assert schema.decode(rows, "e", schema.process(rows)["e"]) == [[span]]
    assert "".join(spans(pieces, text)) == "aba"


def test_an_invisible_character_with_a_token_keeps_its_offsets(pieces):
    assert "".join(spans(pieces, "a \u2060 b")) == "a\u2060b"


@pytest.mark.filterwarnings("error")
def test_a_padded_prompt_decodes_where_pad_is_eos():
    field = built(Field(eos_token="<pad>"), "a b")
    prompts = field.process_prompts(["a", "a b a"])
    assert field.decode(prompts.ids) == ["a", "a b a"]
    assert field.decode(field.process(["", "b"]).ids) == ["", "b"]

import inspect
import textwrap

import pytest
import sentencepiece
from helpers import built
from hypothesis import example, given, settings
from hypothesis import strategies as st

from textfields import SubwordField, UsageError

CODE = inspect.getsource(textwrap)
AWKWARD = [
    *" \t\n\r\0a\u2581\u2585\ufdd0\ufdd1\ufeff\ufffd\u2047ﬁ\u0301",
    "<unk>",
    "</s>",
    "<0x41>",
]
TEXTS = st.text() | st.lists(st.sampled_from(AWKWARD)).map("".join)


def train(model_type="bpe"):
    options = {"eos_token": "</s>", "allow_special": [], "model_type": model_type}
    return built(SubwordField(vocab_size=500, lossless=True, **options), CODE)


@pytest.fixture(scope="module", params=["unigram", "bpe"])
def field(request):
    return SubwordField.from_state_dict(train(request.param).state_dict())


@settings(max_examples=100, deadline=None, derandomize=True)
@given(texts=st.lists(TEXTS, min_size=1, max_size=3))
@example(texts=[CODE, "", " ", "if a:\n    b\nc", "if a:\n    b\n    c", *AWKWARD])
def test_decode_gives_back_any_text(field, texts):
    assert field.decode(field.process(texts, return_tensors="np")) == texts


def test_indentation_is_learned(field):
    assert len(field.tokenize(" " * 8 + "return")) <= 3


def test_training_is_repeatable():
    assert train().fingerprint == train().fingerprint


def test_the_exported_model_gives_the_same_ids_and_texts(field, tmp_path):
    field.export(tmp_path)
    model = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "tokenizer.model"))
    for text in (CODE, "".join(AWKWARD), " a "):
        assert model.encode(text) == field.numericalize(text).tolist()[:-1]
        assert model.decode(model.encode(text)) == text
    assert "Run tokenizer.model" in (tmp_path / "tokenizer.json").read_text("utf-8")


@pytest.mark.parametrize("option", [{"normalize": "lower"}, {"pretokenize": "words"}])
def test_steps_that_lose_text_are_refused(option):
    with pytest.raises(UsageError, match="lossless keeps the text"):
        SubwordField(vocab_size=500, lossless=True, **option)

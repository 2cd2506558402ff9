"""The spaCy and Moses steps."""

import pickle
import sys

import pytest

from textfields import Field, Step, UsageError

LIBRARIES = {"spacy": "spacy", "moses": "sacremoses"}


@pytest.fixture(params=LIBRARIES)
def name(request):
    pytest.importorskip(LIBRARIES[request.param])
    return request.param


def test_english_by_default(name):
    stem, ending = ("is", "n't") if name == "spacy" else ("isn", "'t")
    assert Field(name).tokenize("Mr. X isn't in.") == ["Mr.", "X", stem, ending, "in", "."]


def test_the_language_matters_and_is_saved(name):
    field = Field(Step(name, language="de"))
    field.build_vocab(["rot bzw. Blau"])
    assert pickle.loads(pickle.dumps(field)).tokenize("rot bzw. Blau") == ["rot", "bzw.", "Blau"]
    assert Field(name).tokenize("rot bzw. Blau") == ["rot", "bzw", ".", "Blau"]


@pytest.mark.parametrize("language", ["en_core_web_sm", "punctuation", "en.examples", "zz", "", []])
def test_only_listed_languages(name, language):
    with pytest.raises(UsageError, match=r"language code.*'de'"):
        Step(name, language=language)


def test_moses_escapes_on_request():
    pytest.importorskip("sacremoses")
    assert Step("moses")("a & b") == ["a", "&", "b"]
    assert Step("moses", escape=True)("a & b") == ["a", "&amp;", "b"]


@pytest.mark.parametrize("step", LIBRARIES)
def test_a_missing_extra_says_what_to_install(step, monkeypatch):
    monkeypatch.setitem(sys.modules, LIBRARIES[step], None)
    with pytest.raises(ImportError, match=rf'pip install "textfields\[{step}\]"'):
        Field(step)

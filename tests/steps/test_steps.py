import functools
import sys

import naive
import own
import pytest
import torch
from helpers import built

import textfields as tf
from textfields import DataError, Field, StateError, Step, StepError, UsageError, register


@pytest.mark.parametrize(
    ("step", "given", "expected"),
    [
        (Step("words"), "हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        (Step("words"), "cafe\u0301, a_1?!", ["cafe\u0301", ",", "a_1", "?", "!"]),
        (
            Step("basic_english"),
            'It\'s "so";<br />x:(y)',
            ["it", "'", "s", "so", "x", "(", "y", ")"],
        ),
        (Step("chars"), "a b", ["a", " ", "b"]),
        (Step("regex", pattern=r"(a)b|c*"), "ab cc", ["ab", "cc"]),
        (Step("split", sep=","), "a,,b", ["a", "", "b"]),
        (Step("nfc"), "e\u0301", "é"),
        (Step("nfd"), "é", "e\u0301"),
        (Step("nfkc"), "ﬁe\u0301", "fié"),
        (Step("nfkd"), "ﬁé", "fie\u0301"),
        (Step("strip_accents"), "Café हिन्दी 한국어", "Cafe हिन्दी 한국어"),
        (Step("replace", pattern=r"\d+", replacement="0"), "a 12", "a 0"),
        (Step("lower"), "AB", "ab"),
        (Step("lower"), ["A", "B"], ["a", "b"]),
        (Step("stop_words", words=["the"]), ["the", "cat"], ["cat"]),
        (Step("word_ngrams"), ["a", "b", "c"], ["a", "b", "c", "a b", "b c"]),
        (Step("char_ngrams", max_n=3), ["ab", "a b"], ["ab", "#<ab", "#ab>", "a b"]),
    ],
)
def test_built_ins(step, given, expected):
    assert step(given) == expected


def test_words_on_every_code_point():
    text = "a".join(map(chr, range(sys.maxunicode + 1)))
    pieces = [text[start : start + 64] for start in range(0, len(text), 64)]
    assert list(map(Step("words"), pieces)) == list(map(naive.words, pieces))


def test_the_order_of_stages():
    field = Field(
        normalize=Step("replace", pattern="X", replacement="The "),
        lower=True,
        transform=[Step("stop_words", words=["the"]), "word_ngrams"],
    )
    assert field.tokenize("XBig Cat") == ["big", "cat", "big cat"]


def test_three_ways_to_name_a_step():
    assert Field("tests.hashtags").tokenize("#a b") == Field(own.hashtags).tokenize("#a b") == ["a"]
    assert Field(Step("tests.hashtags", keep_sign=True)).tokenize("#a b") == ["#a"]


@pytest.mark.parametrize(
    "code", [lambda t: t.split(), naive.words, str.split, functools.partial(own.hashtags)]
)
def test_unnamed_code_is_refused_with_lines_to_paste(code):
    with pytest.raises(StepError, match=r'@textfields.register\("myapp\.'):
        Field(code)


def test_wrong_steps_and_arguments():
    with pytest.raises(StepError, match="Did you mean 'whitespace'"):
        Field("whitespaces")
    with pytest.raises(StepError, match="unexpected keyword argument 'sign'"):
        Step("tests.hashtags", sign=True)
    with pytest.raises(UsageError, match="JSON"):
        Step("stop_words", words={"a"})
    with pytest.raises(UsageError, match="no regular expression"):
        Step("regex", pattern="(")
    with pytest.raises(StepError):
        register("tests.lambda")(lambda text: text)


def test_a_taken_name():
    def other(text):
        return []

    for name, version in [("tests.hashtags", 1), ("words", 2)]:
        with pytest.raises(StepError, match="is taken by"):
            register(name, version=version)(other)


def define(name, behaviour, **options):
    """Run a notebook's cell again: the same function, with other code."""

    @register(name, **options)
    def cell(text):
        return behaviour(text)


def test_a_changed_step_is_refused_on_loading(tmp_path):
    define("tests.drifts", str.split)
    field = built(Field("tests.drifts"), "A b")
    field.save(tmp_path / "f.pt")
    define("tests.drifts", lambda text: text.lower().split())
    with pytest.raises(
        StepError, match=r"f\.pt: The step 'tests.drifts' has changed.*'The'.*'the'"
    ):
        Field.load(tmp_path / "f.pt")
    assert Field.load(tmp_path / "f.pt", verify=False).tokenize("A") == ["a"]
    assert field.tokenize("A") == ["A"]


def test_own_probes_and_exceptions_are_compared():
    define("tests.probed", lambda text: [text.replace("zebra", "horse")[0]], probes=["zebra"])
    state = built(Field("tests.probed"), "a").state_dict()
    assert Field.from_state_dict(state).tokenize("zebra") == ["h"]
    define("tests.probed", lambda text: [text[0]])
    with pytest.raises(StepError, match="zebra"):
        Field.from_state_dict(state)
    define("tests.probed", lambda text: [text.replace("zebra", "horse")[:1]])
    with pytest.raises(StepError, match="IndexError"):
        Field.from_state_dict(state)


def test_versions_live_side_by_side():
    define("tests.versioned", str.split)
    state = built(Field("tests.versioned"), "ab").state_dict()
    define("tests.versioned", list, version=2)
    assert Field.from_state_dict(state).tokenize("ab") == ["ab"]
    assert Field("tests.versioned").tokenize("ab") == ["a", "b"]
    with pytest.raises(StepError, match="Version 3"):
        Step("tests.versioned", version=3)


def test_a_step_that_misbehaves_is_named_with_its_row():
    with pytest.raises(DataError, match=r"item 1.*'tests.fussy' raised StopIteration"):
        built(Field(own.fussy), "a").process(["a", "stop", "a"])
    define("tests.gives_text", str.upper)
    with pytest.raises(DataError, match="must return a list of strings"):
        Field("tests.gives_text").build_vocab(["a"])


def test_an_installed_package_offers_a_step(tmp_path, monkeypatch):
    (tmp_path / "offering.py").write_text("def backwards(text):\n    return text.split()[::-1]\n")
    (info := tmp_path / "offering-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: offering\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[textfields.steps]\noffering.back = offering:backwards\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Field("offering.back").tokenize("a b") == ["b", "a"]


def test_a_kind_of_field_is_no_step():
    with pytest.raises((StepError, StateError), match="not a step"):
        Field("Vocab")


def test_our_defaults_are_left_out_and_users_are_saved():
    assert Step("word_ngrams", max_n=2) == Step("word_ngrams")

    def cell(default):
        @register("tests.first")
        def first(text, *, keep=default):
            return text.split()[:keep]

    cell(100)
    field = built(Field("tests.first"), "a")
    cell(50)
    loaded = Field.from_state_dict(field.state_dict())
    assert (len(loaded.tokenize("a " * 80)), loaded.fingerprint) == (80, field.fingerprint)


def test_a_set_up_that_fails_is_not_taken_for_damage():
    resources = {"model": str.split}

    @register("tests.costly")
    class Costly:
        def __init__(self):
            self.run = resources["model"]

        def __call__(self, text):
            return self.run(text)

    state = Field(Costly).state_dict()
    resources.clear()
    with pytest.raises(StepError, match="Setting up the step 'tests.costly' raised KeyError"):
        Field.from_state_dict(state)


def test_a_field_outlives_the_cell_that_defined_its_kind():
    def cell():
        @register("tests.Redefined")
        class Redefined(Field):
            pass

        return built(Redefined(), "a")

    old, new = cell(), cell()
    assert type(Field.from_state_dict(old.state_dict())) is type(new)


def test_a_class_is_set_up_once_however_often_it_is_checked():
    made = []

    @tf.register("tests.set_up_once")
    class Costly:
        def __init__(self):
            made.append(self)

        def __call__(self, text):
            return text.split()

    model = tf.attach(torch.nn.Linear(1, 1), built(tf.Field(Costly), "a", "b"))
    model.load_state_dict(model.state_dict())
    assert len(made) == 1

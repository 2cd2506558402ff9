"""The report's figures against values worked out by hand, and its text and page."""

import json
import sys
from html.parser import HTMLParser

import numpy as np
import own
import pytest
from helpers import built

from textfields import (
    ArrayField,
    BagField,
    CharField,
    DataError,
    Field,
    LabelField,
    Loader,
    MultiLabelField,
    NumberField,
    RawField,
    Schema,
    SubwordField,
    TagField,
    UsageError,
    Vectors,
    read_csv,
    report,
)

TRAIN = "a a a b b c"
TEXTS = ["a b x", "a", "", "a a y x c x"]  # 10 tokens: a 4, x 3, b 1, c 1, y 1
HOSTILE = ["<script>alert(1)</script>", "\x1b[31m", "$\\frac{$", "\u202eexe", "\ud800", '"><img>']


def figures(thing, rows, name="", **options):
    data = report(thing, rows, **options).to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    return data["outputs"] if name is None else data["outputs"][name]


def pick(found, *names):
    return [found[name] for name in names]


@pytest.mark.parametrize(
    "field",
    [Field(), Field(on_unknown="error"), Field(unk_token=None), Field(hash_buckets=5), BagField()],
    ids=repr,
)
def test_unknown_words_whatever_the_field_does_with_them(field):
    found = figures(built(field, TRAIN), iter(TEXTS))["unknown"]
    assert pick(found, "total", "count", "rate", "distinct") == [10, 4, 0.4, 2]
    assert pick(found, "affected", "affected_rate") == [2, 0.5]
    assert found["commonest"] == [["x", 3], ["y", 1]]


def test_text_that_spells_a_marker_is_unknown():
    found = figures(built(Field(), TRAIN), ["a <pad> <unk>"])["unknown"]
    assert found["commonest"] == [["<pad>", 1], ["<unk>", 1]]


def test_lengths_count_markers_and_what_is_cut():
    found = figures(built(Field(eos_token="$", max_length=3), TRAIN), TEXTS)["lengths"]
    assert pick(found, "min", "median", "mean", "p90", "max", "empty") == [1, 2, 3.5, 7, 7, 1]
    assert pick(found, "cut", "cut_rate", "lost", "lost_rate") == [2, 0.5, 5, 5 / 14]
    assert found["histogram"] == {"width": 1, "counts": [0, 1, 1, 0, 1, 0, 0, 1], "beyond": 0}


def test_lengths_after_dropping_and_filling():
    found = figures(built(Field(on_unknown="drop", on_empty="unk"), TRAIN), TEXTS)["lengths"]
    assert found["histogram"]["counts"] == [0, 2, 1, 1]


def test_one_huge_row_stays_out_of_the_histogram():
    found = figures(built(Field(), TRAIN), ["a"] * 200 + ["a " * 9000])["lengths"]
    assert (found["max"], found["histogram"]) == (
        9000,
        {"width": 1, "counts": [0, 200], "beyond": 1},
    )


def test_coverage_is_what_max_size_would_give():
    found = figures(built(Field(), TRAIN), TEXTS)["coverage"]
    assert found["first"] == [[1, 0.4], [2, 0.5], [3, 0.6]]
    assert found["best"] == [[1, 0.4], [2, 0.7], [5, 1.0]]
    assert figures(built(Field(), TRAIN, max_size=2), TEXTS)["unknown"]["rate"] == 0.5


def test_padding_by_hand():
    texts = ["a", "a a a", "a", "a a a"]
    found = figures(built(Field(), TRAIN), texts, batch_size=2)["padding"]
    assert pick(found, "in_order", "bucketed") == [4 / 12, 0]
    field = built(Field(pad_to_multiple_of=4, max_length=2), TRAIN)
    assert figures(field, texts, batch_size=2)["padding"]["bucketed"] == 10 / 16


@pytest.mark.parametrize(
    ("way", "options"),
    [
        ("in_order", {}),
        ("shuffled", {"shuffle": True, "bucket": False}),
        ("bucketed", {"shuffle": True}),
    ],
)
def test_padding_is_a_loaders(way, options):
    sizes = np.random.default_rng(0).integers(1, 30, (300, 2))
    rows = [{"src": "a " * a, "trg": "b " * b} for a, b in sizes]
    schema = built(Schema(src=Field(max_length=25), trg=Field(eos_token="$")), *rows)
    found = figures(schema, rows, None, batch_size=8)
    for name in schema:
        masks = [batch[name].mask for batch in Loader(rows, schema, batch_size=8, **options)]
        waste = sum(int((~mask).sum()) for mask in masks) / sum(mask.numel() for mask in masks)
        assert found[name]["padding"][way] == waste


def test_vectors():
    table = Vectors(["a", "c"], [[1, 0], [0, 1]])
    found = figures(built(Field(), TRAIN, vectors=table), TEXTS)["vectors"]
    assert found == {"dim": 2, "vocabulary": 2 / 3, "text": 0.5, "lacking": [["b", 1]]}
    found = figures(built(Field(), TRAIN, vectors=table, unk_init="normal"), TEXTS)["vectors"]
    assert pick(found, "vocabulary", "text") == [2 / 3, None]


def test_classes_with_unseen_and_missing_labels():
    field = built(LabelField(), "no", "yes", "yes", "maybe")
    found = figures(field, ["yes", "yes", "yes", "no", "owl", None, "", float("nan")])
    assert pick(found, "rows", "missing") == [5, 3]
    assert [list(row.values()) for row in found["classes"]["counts"]] == [
        ["yes", 3, 0.6, 0.5],
        ["no", 1, 0.2, 0.25],
        ["maybe", 0, 0, 0.25],
    ]
    assert pick(found["classes"], "absent", "imbalance", "unseen_rate") == [1, 3, 0.2]
    assert found["classes"]["commonest_unseen"] == [["owl", 1]]


def test_every_other_kind():
    schema = Schema(
        words=Field(lower=True),
        chars=CharField(follows="words", max_length=2),
        tags=TagField(follows="words", sep=" "),
        topics=MultiLabelField(","),
        score=NumberField(),
        pose=ArrayField(max_length=2),
        id=RawField(),
        own=("score", own.Centered()),
    )
    schema.build_vocab([("ab a", "N V", "x,y", 1, [0], 7)])
    rows = [("abZ a", "N Q", "x,x,z", "1", [1, 2, 3], 8), ("b", "N", "", 4, [1], 9)]
    found = figures(schema, rows, None)
    assert found["chars"]["unknown"]["commonest"] == [["Z", 1]]
    assert pick(found["chars"]["lengths"], "max", "cut", "cut_rate") == [3, 1, 1 / 3]
    assert pick(found["tags"]["classes"], "total", "commonest_unseen") == [3, [["Q", 1]]]
    assert pick(found["topics"]["classes"], "total", "unseen", "absent") == [2, 1, 1]
    assert found["score"]["numbers"] == {"min": 1, "mean": 2.5, "max": 4}
    assert pick(found["pose"]["lengths"], "max", "lost") == [3, 1]
    assert found["pose"]["padding"]["in_order"] == 1 / 4
    assert found["id"] == {"field": "RawField()", "rows": 2, "missing": 0}
    assert found["own"]["rows"] == 2
    assert "max_length=2 cuts 33.3% of words (1)" in str(report(schema, rows))


@pytest.mark.parametrize("pairs", [False, True])
def test_subwords(pairs):
    field = SubwordField(vocab_size=6, model_type="bpe", eos_token="</s>", pairs=pairs)
    field.build_vocab([("ab ba", "ab") if pairs else "ab ba ab"])  # so the pieces are _, a and b
    found = figures(field, [("ab aZb", "a"), ("a", "b")] if pairs else ["ab aZb a", "a b"])
    assert pick(found["unknown"], "total", "count", "affected") == [13, 1, 1]
    assert found["unknown"]["commonest"] == [["aZb", 1]]
    assert pick(found["lengths"], "min", "max") == ([6, 11] if pairs else [5, 10])


def test_production_rows_without_labels(tmp_path):
    schema = built(Schema(text=Field(), label=LabelField()), (TRAIN, "yes"))
    (tmp_path / "rows.csv").write_text("Text,id\na x,1\nb,2\n")
    for rows in (read_csv(tmp_path / "rows.csv"), [{"text": "a x"}, {"text": "b"}]):
        found = figures(schema, rows, None)
        assert found["label"] == {"field": "LabelField()", "rows": 0, "missing": 2}
        assert found["text"]["unknown"]["rate"] == 1 / 3


def test_counts_add_up_over_many_chunks():
    found = figures(built(Field(), TRAIN), (text for _ in range(9000) for text in TEXTS))
    assert pick(found["unknown"], "total", "affected") == [90_000, 18_000]
    assert found["unknown"]["commonest"] == [["x", 27_000], ["y", 9000]]


def test_refusals():
    schema = built(Schema(text=Field()), (TRAIN,))
    for thing, rows, kind, message in [
        (Field(), ["a"], UsageError, "build_vocab"),
        (["a"], schema, UsageError, "takes a Schema or a field"),
        (schema["text"], "a text", UsageError, "many values"),
        (schema, [], DataError, "no rows"),
        (schema, [{"txet": "a"}], DataError, "no column 'text'"),
        (schema, [{"text": None}, {"text": 5}], DataError, "row 1, column 'text': expected one"),
        (schema, schema.cache([("a",)]), UsageError, "rows it came from"),
    ]:
        with pytest.raises(kind, match=message):
            report(thing, rows)


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(content)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [dict(attributes).get("src", "")] * (tag == "img")

    def handle_data(self, data):
        self.text += data


def hostile_report():
    name = "<u>\x1b]0;"
    schema = Schema({name: Field(eos_token="<u>"), "label": LabelField()})
    schema.build_vocab([("a", label) for label in HOSTILE[:3]])
    return report(schema, [(word, word) for word in HOSTILE])


def test_users_text_stays_text(tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    settings, found = dict.copy(matplotlib.rcParams), hostile_report()
    assert str(found).replace("\n", "").isprintable()
    found.save(tmp_path / "page.html")
    for content in ((tmp_path / "page.html").read_text("utf-8"), found._repr_html_()):
        page = Page(content)
        assert not page.tags & {"script", "u", "link", "a"}
        assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * 2
        assert all(repr(word) in page.text for word in HOSTILE)
    assert dict.copy(matplotlib.rcParams) == settings


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("texts", [[""], [None], ["<unk>"]])
def test_a_page_for_next_to_nothing(tmp_path, texts):
    pytest.importorskip("matplotlib")
    report(Field(vocab=["<unk>", "<pad>"]), texts).save(tmp_path / "page.html")
    assert "Rows: 1" in Page((tmp_path / "page.html").read_text("utf-8")).text


def test_without_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    found = hostile_report()
    page = Page(found._repr_html_())
    assert "Unknown tokens" in page.text and not page.sources
    with pytest.raises(ImportError, match="pip install matplotlib"):
        found.save(tmp_path / "page.html")
    assert not list(tmp_path.iterdir())

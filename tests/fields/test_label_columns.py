"""Labels and numbers as tables really hold them: missing, as indicators, or spelled oddly."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import built

import textfields as tf

pytestmark = pytest.mark.filterwarnings("error")
NAN = float("nan")
MISSING = [None, NAN, np.float32("nan"), pd.NA]


def indicators(*columns, **options):
    return tf.Schema(y=(columns, tf.MultiLabelField(indicators=True, **options)))


@pytest.mark.parametrize("missing", MISSING)
def test_missing_labels_are_ignored_only_on_request(missing):
    label = built(tf.LabelField(on_unknown="ignore"), "b", missing, "a")
    assert label.classes == ("a", "b") and label.process([missing, "b"]).tolist() == [-100, 1]
    assert label.class_weights().tolist() == [1, 1]
    with pytest.raises(tf.DataError, match=r'item 1.*missing.*on_unknown="ignore"'):
        label.replace(on_unknown="error").process(["a", missing])

    multi = built(tf.MultiLabelField(",", on_unknown="ignore"), "a,b", missing, ["a", missing])
    assert multi.process([missing, [missing, "b"]]).tolist() == [[0, 0], [0, 1]]
    assert multi.class_weights().tolist() == [0.5, 2]
    with pytest.raises(tf.DataError, match="missing"):
        tf.LabelField(["a", missing], on_unknown="ignore")


@pytest.mark.parametrize("missing", [*MISSING, "", " "])
def test_a_missing_number(missing):
    field = tf.NumberField(dtype="int8", missing=-1)
    assert field.process(["3", missing, 0]).tolist() == [3, -1, 0]
    assert tf.NumberField(missing=0).process([missing]).tolist() == [0]
    with pytest.raises(tf.DataError, match="missing="):
        tf.NumberField().process([missing])


def test_missing_is_no_excuse_for_other_faults():
    with pytest.raises(tf.DataError, match="'n/a' is not a number"):
        tf.NumberField(missing=0).process(["n/a"])
    for wrong in (NAN, "x", 0.5):
        with pytest.raises(tf.UsageError, match="missing"):
            tf.NumberField(dtype="int8", missing=wrong)


def test_the_report_measures_filled_numbers_and_counts_them():
    found = tf.report(tf.NumberField(missing=-4), [2, None, "", 2])
    output = found.to_dict()["outputs"][""]
    assert (output["filled"], output["numbers"]["mean"]) == (2, -1)
    assert "filled in by missing=: 2" in repr(found)


def test_indicator_columns_name_the_classes(tmp_path):
    (tmp_path / "rows.csv").write_text("toxic,insult\n1,0\n0,1\n1,0\n1,0\n")
    rows, schema = tf.read_csv(tmp_path / "rows.csv"), indicators("toxic", "insult")
    assert schema.process(rows[:2])["y"].tolist() == [[1, 0], [0, 1]]  # it needs no build_vocab
    schema.build_vocab(rows)
    schema = tf.Schema.from_state_dict(schema.state_dict())
    assert schema["y"].classes == ("toxic", "insult") and schema["y"].decode([0, 1]) == ["insult"]
    assert schema["y"].class_weights().tolist() == pytest.approx([1 / 3, 3])
    assert "toxic" in repr(tf.report(schema, rows))
    assert indicators("toxic", "insult", classes=["t", "i"])["y"].classes == ("t", "i")
    with pytest.raises(tf.UsageError, match="another order"):
        tf.Schema(y=(("insult", "toxic"), schema["y"]))
    with pytest.raises(tf.UsageError, match="2 classes, and reads 3 columns"):
        tf.Schema(y=(("a", "b", "c"), schema["y"]))


def test_indicators_in_any_spelling():
    field = built(tf.MultiLabelField(",", indicators=True), [1, 0, 0], [0, 1, 0])
    rows = [[1, 0, 1], (1.0, 0.0, 1.0), np.array([True, False, True]), "1, 0,1.0"]
    rows += [["TRUE", "False", " 1"]]
    assert field.classes == (0, 1, 2) and field.process(rows).tolist() == [[1, 0, 1]] * 5
    for wrong in ([1, 0, -1], [1, 0, 0.5], [1, 0], "1,,0", [1, None, 0], None, {0, 1}):
        with pytest.raises(tf.DataError, match="item 1"):
            field.process([[0, 0, 0], wrong])
    lenient = field.replace(on_unknown="ignore")
    assert lenient.process(["1,,1", [1, NAN, 1], None]).tolist() == [[1, 0, 1], [1, 0, 1], [0] * 3]
    with pytest.raises(tf.DataError, match="row 1.*each of 3 classes"):
        built(tf.MultiLabelField(indicators=True), [1, 0, 0], [0, 1])


@pytest.mark.parametrize(
    "rows", [[("1", "0"), ("0", "1")], [[1, 0, 0]], ["1,0", "0,0"], [[1.0, 0.0]], [[True, False]]]
)
def test_indicators_are_not_taken_for_labels(rows):
    with pytest.raises(tf.DataError, match=r"indicators=True.*classes=\[0, 1\]"):
        built(tf.MultiLabelField(","), *rows)
    with pytest.raises(tf.DataError, match="indicators=True"):
        built(tf.MultiLabelField(",", on_unknown="ignore"), None, *rows)
    assert built(tf.MultiLabelField(",", indicators=True), *rows).process(rows)[0, 0] == 1


@pytest.mark.parametrize("classes", [range(3), ["a", "b", "c"]])
def test_indicators_are_not_taken_for_given_classes(classes):
    field = tf.MultiLabelField(classes=classes, on_unknown="ignore")
    with pytest.raises(tf.DataError, match="item 1.*indicators=True"):
        field.process([[], [0, 1, 1]])
    assert field.replace(indicators=True).process([[0, 1, 1]]).tolist() == [[0, 1, 1]]
    assert built(tf.MultiLabelField(classes=[0, 1]), [0, 1]).process([[1, 0]]).tolist() == [[1, 1]]


@pytest.mark.parametrize("rows", [[[0, 1], [1]], [[0], [1]], [[0, 1], [1, 2]], [[0, 1], []]])
def test_real_labels_0_and_1_are_labels(rows):
    assert built(tf.MultiLabelField(), *rows).classes[:2] == (0, 1)


@pytest.mark.parametrize("labels", [["cat", "dog"], ["cat"], ["it's"], [1, 2], []])
def test_a_list_that_pandas_wrote_is_refused(labels):
    written = pd.DataFrame({"y": [labels]}).to_csv(index=False)
    cells = list(pd.read_csv(io.StringIO(written))["y"])
    for field in (tf.MultiLabelField(","), tf.MultiLabelField(), tf.LabelField()):
        with pytest.raises(tf.DataError, match="list that was saved as text"):
            built(field, *cells)
    assert tf.LabelField(cells).process(cells).tolist() == [0]


@pytest.mark.parametrize(
    "cell",
    ["[u'cat', u'dog']", "('cat', 'dog')", '{"cat","dog"}', "['cat' 'dog']", "[np.str_('cat')]"],
)
def test_a_list_in_any_printed_form_is_refused(cell):
    with pytest.raises(tf.DataError, match="saved as text.*classes="):
        built(tf.MultiLabelField(","), cell)
    with pytest.raises(tf.DataError, match="saved as text"):
        tf.MultiLabelField(",", classes=["cat", "dog"], on_unknown="ignore").process([cell])


def test_labels_with_brackets_are_labels():
    assert len(built(tf.LabelField(), "[", "]", "[0-5]", "[MASK]", "S[dcl]", "[0, 5)").classes) == 6


@pytest.mark.parametrize("kind", [int, str, float])
@pytest.mark.parametrize("numbers", [[0, 1, 2, -1], [0, 1, -100], [0, -100], [1, 2, 3, -99]])
def test_a_marker_among_class_numbers_is_refused_with_advice_that_works(kind, numbers):
    *classes, _ = labels = list(map(kind, numbers))
    with pytest.raises(tf.DataError, match='on_unknown="ignore"') as caught:
        built(tf.LabelField(), *labels)
    assert f"classes={classes}" in str(caught.value)
    field = built(tf.LabelField(classes, on_unknown="ignore"), *labels)
    assert field.process(labels).tolist() == [*range(len(classes)), -100]


@pytest.mark.parametrize("scale", [(-1, 1), (-1, 0, 1), (-2, -1, 0, 1, 2), (-100, 0, 100)])
def test_a_scale_with_negative_labels_is_classes(scale):
    assert built(tf.LabelField(), *scale).classes == scale


@pytest.mark.parametrize(
    "labels", [("1", "1.0"), ("pos", "Pos"), ("pos", "pos\u200b"), ("pos", "\ufeffpos")]
)
def test_one_class_in_two_spellings_is_refused(labels):
    for field, row in ((tf.LabelField(), labels), (tf.TagField(), [labels])):
        with pytest.raises(tf.DataError, match="differ only in.*classes="):
            built(field, *row)
    assert built(tf.LabelField(labels), *labels).process(labels).tolist() == [0, 1]
    lenient = tf.LabelField(labels[:1], on_unknown="ignore")
    with pytest.raises(tf.DataError, match="item 1.*ignored as unknown"):
        lenient.process(["other", labels[1]])
    assert lenient.process(["other", None, 7]).tolist() == [-100] * 3


def test_long_numbers_are_told_apart():
    assert len(built(tf.LabelField(), "90071992547409920", "90071992547409921").classes) == 2


@pytest.mark.parametrize("on_unknown", ["error", "ignore"])
def test_a_text_that_spells_a_class_number_is_that_class(on_unknown):
    field = built(tf.LabelField([0, 1], on_unknown=on_unknown), "0", "1", "1.0", 1)
    assert field.process(["0", "1", " 1.0", 0]).tolist() == [0, 1, 1, 0]
    assert field.class_weights().tolist() == pytest.approx([2, 2 / 3])
    assert tf.report(field, ["0", "1"]).to_dict()["outputs"][""]["classes"]["unseen"] == 0
    many = tf.MultiLabelField(",", classes=range(28), on_unknown=on_unknown)
    assert many.decode(many.process(["4,27"])) == [[4, 27]]
    tags = tf.TagField(classes=[5, 7], sep=" ", on_unknown=on_unknown)
    assert tags.process(["7 5"]).ids.tolist() == [[1, 0]]
    assert built(tf.LabelField(on_unknown=on_unknown), "3", "4").process([4]).tolist() == [1]
    with pytest.raises(tf.DataError):  # it could be either
        tf.LabelField(["1", "1.0"], on_unknown=on_unknown).process([1])


def test_logits_and_probabilities_are_not_taken_for_each_other():
    field = tf.MultiLabelField(classes=["a", "b"])
    with pytest.raises(tf.UsageError, match="threshold=0"):
        field.decode([[0.3, -2.0]])
    assert field.decode([[0.3, -2.0]], threshold=0) == field.decode([[0.6, 0.1]]) == [["a"]]
    schema, rows = tf.Schema(y=field), [{"y": ["a"]}] * 8
    with pytest.raises(tf.UsageError, match="before the sigmoid"):
        schema.decode(rows, "y", [[0.9, 0.1]] * 8)
    for prediction in ([[0.9, -0.1]] * 8, schema.process(rows)["y"]):
        assert schema.decode(rows, "y", prediction) == [["a"]] * 8
    assert schema.decode(rows[:1], "y", [[0.9, 0.1]]) == [["a", "b"]]


def test_classes_in_the_place_of_sep_are_named():
    with pytest.raises(tf.UsageError, match="classes="):
        tf.MultiLabelField(["a", "b"])
    with pytest.raises(tf.UsageError, match=r"takes \['a', 'b'\] for sep.*classes="):
        tf.MultiLabelField(["a", "b"], sep=",")


def test_an_array_of_strings_is_numbers():
    heads = tf.ArrayField(dtype="int64")
    rows = [["0", "2"], np.array(["9007199254740993", " 1"]), ("1", 2)]
    assert heads.process(rows).values.tolist() == [[0, 2], [9007199254740993, 1], [1, 2]]
    schema = tf.Schema(x=(("a", "b"), tf.ArrayField()))
    assert schema.process([{"a": "0.5", "b": "-2e1"}])["x"].values.tolist() == [[0.5, -20]]
    assert tf.ArrayField().process([[["1", "2"]]]).values.shape == (1, 1, 2)
    assert tf.ArrayField().process([["1", NAN]]).values.isnan().tolist() == [[False, True]]
    for wrong in (["0", "_"], ["1.5"], [""], ["1", None], ["1", NAN], "12"):
        with pytest.raises(tf.DataError, match="item 0"):
            heads.process([wrong])


def test_an_error_does_not_blame_the_first_of_several_columns():
    schema = indicators("toxic", "insult")
    rows = [{"toxic": "0", "insult": "1"}, {"toxic": "0", "insult": "maybe"}]
    for run in (schema.build_vocab, schema.process, lambda rows: tf.report(schema, rows)):
        with pytest.raises(tf.DataError, match=r"1.*, columns 'toxic', 'insult': .*'maybe'"):
            run(rows)

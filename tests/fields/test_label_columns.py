"""Labels and numbers as tables really hold them: missing, as indicators, or spelled oddly."""

import io
import warnings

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
def test_indicators_taken_for_labels_warn(rows):
    with pytest.warns(UserWarning, match="indicators=True"):
        built(tf.MultiLabelField(","), *rows)


@pytest.mark.parametrize("rows", [[[0, 1], [1]], [[0], [1]], [[0, 1], [1, 2]], [[0, 1], []]])
def test_real_labels_0_and_1_do_not_warn(rows):
    assert built(tf.MultiLabelField(), *rows).classes[:2] == (0, 1)


@pytest.mark.parametrize("labels", [["cat", "dog"], ["cat"], ["it's"], [1, 2], []])
def test_a_list_that_pandas_wrote_warns(labels):
    written = pd.DataFrame({"y": [labels]}).to_csv(index=False)
    cells = list(pd.read_csv(io.StringIO(written))["y"])
    with pytest.warns(UserWarning, match="list that was saved as text"):
        built(tf.MultiLabelField(","), *cells)
    with pytest.raises(tf.DataError, match="list that was saved as text"):
        built(tf.MultiLabelField(), *cells)


def test_labels_with_brackets_do_not_warn():
    assert len(built(tf.LabelField(), "[", "]", "[0-5]", "[MASK]", "S[dcl]", "[0, 5)").classes) == 6


@pytest.mark.parametrize("kind", [int, str, float])
def test_minus_one_among_class_numbers_warns_with_advice_that_works(kind):
    labels = list(map(kind, [0, 1, 2, -1]))
    with pytest.warns(UserWarning, match='on_unknown="ignore"') as caught:
        built(tf.LabelField(), *labels)
    assert f"classes={labels[:3]}" in str(caught[0].message)
    field = built(tf.LabelField(labels[:3], on_unknown="ignore"), *labels)
    assert field.process(labels).tolist() == [0, 1, 2, -100]
    assert built(tf.LabelField(), -1, 1).classes == (-1, 1)


@pytest.mark.parametrize(("trained", "later"), [("1.0", "1"), ("1", 1), (1, "1.0"), ("No", "no ")])
def test_ignoring_another_spelling_of_a_class_warns(trained, later):
    field = built(tf.LabelField(on_unknown="ignore"), trained)
    with pytest.warns(UserWarning, match="ignored as unknown"):
        assert field.process(["other", later]).tolist() == [-100, -100]
    assert field.process(["other", None, 7]).tolist() == [-100] * 3


def test_one_number_written_in_two_ways_warns():
    with pytest.warns(UserWarning, match="how a number is written"):
        built(tf.LabelField(), "1", "1.0")
    with warnings.catch_warnings(action="error"):
        built(tf.LabelField(), "90071992547409920", "90071992547409921")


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

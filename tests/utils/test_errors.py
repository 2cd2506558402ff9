"""Errors and warnings carry their place and hint as data."""

import copy
import io
import pickle

import pytest
import torch
from helpers import built

import textfields as tf
from textfields._serialization.serializable import with_file_context
from textfields._utils.errors import MissingKeyError, MissingPackageError, warn
from textfields._utils.row_errors import with_row_context

PARTS = {"place": "a.csv", "line": 7, "option": "skip", "hint": "Use 0."}
TEXT = "a.csv, line 7: skip is wrong. Use 0."


def parts_of(error):
    return error.place, error.line, error.option, error.reason, error.hint


@pytest.mark.parametrize(
    "kind", [tf.DataError, tf.UsageError, MissingKeyError, MissingPackageError]
)
def test_the_parts_make_the_text_and_survive_copies(kind):
    error = kind("is wrong.", **PARTS)
    assert parts_of(error) == ("a.csv, line 7", 7, "skip", "is wrong.", "Use 0.")
    for other in (error, copy.copy(error), pickle.loads(pickle.dumps(error))):
        assert (str(other), other.args, parts_of(other)) == (TEXT, (TEXT,), parts_of(error))
    assert str(kind(str(error))) == TEXT  # as a DataLoader rebuilds it


def test_plain_torch_load_opens_an_error():
    torch.save(tf.DataError("is wrong.", **PARTS), file := io.BytesIO())
    error = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert (str(error), error.hint) == (TEXT, "Use 0.")


@pytest.mark.parametrize("args", [(), ("a",), ("a", 2)])
def test_an_error_takes_the_arguments_of_any_exception(args):
    error = tf.DataError(*args)
    assert (error.args, str(error), vars(error)) == (args, str(Exception(*args)), {})


def test_contexts_add_a_place_and_keep_the_hint():
    def work(values):
        if "bad" in values:
            raise tf.DataError("no good.", hint="Use 0.")

    with pytest.raises(tf.DataError) as caught, with_file_context("a.csv"):
        with_row_context(work, ["fine", "bad"], "row {}".format, "text")
    place = "a.csv: row 1, column 'text'"
    assert str(caught.value) == f"{place}: no good. Use 0."
    assert parts_of(caught.value) == (place, 0, "", "no good.", "Use 0.")


def test_a_subclass_with_its_own_constructor_gets_a_place():
    class OwnError(tf.DataError):
        def __init__(self, text):
            self.text = text

        def __str__(self):
            return self.text

    with pytest.raises(OwnError, match="^a.csv: mine$") as caught, with_file_context("a.csv"):
        raise OwnError("mine")
    assert caught.value.reason == "mine"


def test_a_warning_is_a_plain_user_warning_that_points_at_the_caller():
    with pytest.warns(UserWarning) as caught:
        warn("Odd.", hint="Use 0.")
    (found,) = caught
    assert (found.category, found.filename) == (UserWarning, __file__)
    assert str(found.message) == "Odd. Use 0."


def test_the_errors_are_those_of_the_manual(tmp_path):
    for kind in (tf.DataError, tf.UsageError, tf.StepError, tf.StateError):
        assert issubclass(kind, tf.TextFieldsError) and issubclass(kind, ValueError)
    assert issubclass(tf.UsageError, TypeError)
    with pytest.raises(FileNotFoundError):
        tf.Field.load(tmp_path / "absent.pt")
    with pytest.raises(tf.DataError, match=r"\\x1b\[2J") as caught:
        built(tf.LabelField(), "a").process(["\x1b[2J"])
    assert "\x1b" not in str(caught.value)

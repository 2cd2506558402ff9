"""A Loader keeps the rows that it measures, and its batches are those of fresh rows all the same."""

import pytest

import textfields as tf
from textfields._loading import kept_rows
from textfields._schema.user_data import LiveRows

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")

ROWS = [{"text": " ".join("abcé"[: 1 + n % 4]), "label": n % 3} for n in range(150)]


def make_loader(rows, field=None):
    schema = tf.Schema(text=field or tf.Field(), label=tf.LabelField())
    schema.build_vocab(rows)
    return tf.Loader(rows, schema, batch_size=16, shuffle=True)


def epoch(loader):
    return [(b.indices, b["text"].ids.tolist(), b["label"].tolist()) for b in loader]


def make_source(kind, folder):
    frame = pd.DataFrame(ROWS)
    if kind == "dataset":
        return pytest.importorskip("datasets").Dataset.from_list(ROWS)
    if kind == "parquet":
        frame.to_parquet(folder / "rows.parquet", row_group_size=40)
        return tf.read_parquet(folder / "rows.parquet")
    if kind == "arrow":
        return pa.Table.from_pylist(ROWS)
    return frame.astype({"text": kind})


FRAMES = ["object", "string[python]", "string[pyarrow]"]


@pytest.mark.parametrize("kind", ["dataset", "parquet", "arrow", *FRAMES])
@pytest.mark.parametrize(("small", "share"), [(kept_rows._SMALL, 0), (0, 0.5), (0, 0)])
def test_rows_are_encoded_once_if_they_fit(kind, small, share, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_rows, "_SMALL", small)
    monkeypatch.setattr(kept_rows, "_DISK_SHARE", share)
    plain, loader = make_loader(ROWS), make_loader(make_source(kind, tmp_path))
    expected = [epoch(plain), epoch(plain)]
    counts, take = [], LiveRows.take
    monkeypatch.setattr(
        LiveRows, "take", lambda rows, at, names: counts.append(len(at)) or take(rows, at, names)
    )
    assert [epoch(loader), epoch(loader)] == expected
    assert sum(counts) - kept_rows._SAMPLE_ROWS == len(ROWS) * (1 if small or share else 3)


@pytest.mark.parametrize("kind", [*FRAMES, "category"])
@pytest.mark.parametrize(("column", "value"), [("text", "a"), ("label", 0)])
def test_an_assignment_to_a_frame_shows_in_the_next_batch(kind, column, value, tmp_path):
    frame, rows = make_source(kind, tmp_path), [dict(row) for row in ROWS]
    passes = [iter(make_loader(source)) for source in (frame, rows)]
    for batches in passes:
        next(batches)
    frame.loc[:, column] = value
    for row in rows:
        row[column] = value
    assert epoch(passes[0]) == epoch(passes[1])


def test_a_change_inside_a_cell_shows():
    frame = pd.DataFrame({"text": [["a"], ["b"]], "label": [0, 1]})
    epoch(loader := make_loader(frame, tf.Field(None)))
    frame["text"][0].append("b")
    assert next(iter(loader))["text"].lengths.max() == 2


def test_a_transform_that_is_set_later_is_applied(tmp_path):
    epoch(loader := make_loader(dataset := make_source("dataset", tmp_path)))
    dataset.set_transform(lambda rows: rows | {"text": ["a"] * len(rows["text"])})
    assert {batch["text"].ids.shape[1] for batch in loader} == {1}


def test_a_changed_file_is_refused_in_the_next_pass(tmp_path):
    epoch(loader := make_loader(make_source("parquet", tmp_path)))
    pd.DataFrame(ROWS[:9]).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(tf.DataError, match="has changed"):
        epoch(loader)


def test_a_users_step_runs_in_every_epoch(tmp_path):
    calls = []

    @tf.register("kept_rows.counting")
    def counting(text):
        calls.append(text)
        return text.split()

    epoch(loader := make_loader(make_source("arrow", tmp_path), tf.Field(counting)))
    calls.clear()
    epoch(loader)
    assert len(calls) >= len(ROWS)


def test_a_bad_row_of_a_frame_is_named():
    frame = pd.DataFrame(ROWS)
    frame.loc[100, "label"] = 7
    schema = tf.Schema(text=tf.Field(), label=tf.LabelField([0, 1, 2]))
    schema.build_vocab(ROWS)
    with pytest.raises(tf.DataError, match="row 100, column 'label'"):
        schema.cache(frame)

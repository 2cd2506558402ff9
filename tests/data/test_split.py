import collections
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from textfields import read_csv, split
from textfields._utils.errors import DataError, UsageError

ROWS = [{"id": n, "label": "rare" if n % 5 == 0 else "usual"} for n in range(100)]
STRATIFIED = [10, 14, 37, 39, 59, 60, 66, 76, 81, 97]  # pinned: a seed's split never changes


def test_sizes_order_and_seed():
    parts = split(range(100), [0.7, 0.2, 0.1])
    assert [len(part) for part in parts] == [70, 20, 10]
    assert sorted(row for part in parts for row in part) == list(range(100))
    assert list(parts[2]) == [26, 27, 67, 73, 77, 78, 91, 94, 95, 97]
    assert list(split(range(100), [70, 20, 10])[2]) == list(parts[2])
    assert list(split(range(100), [0.7, 0.2, 0.1], seed=1)[2]) != list(parts[2])
    assert [len(part) for part in split(range(10), [1 / 3] * 3)] == [4, 3, 3]


def test_classes_keep_their_shares():
    parts = split(ROWS, [0.7, 0.2, 0.1], stratify="label")
    assert [part.column("label").count("rare") for part in parts] == [14, 4, 2]
    assert list(parts[2].column("id")) == STRATIFIED


@given(st.lists(st.integers(0, 9), max_size=300), st.lists(st.integers(0, 300), max_size=3))
def test_stratified_sizes_are_exact(labels, cuts):
    edges = sorted(min(cut, len(labels)) for cut in [0, *cuts, len(labels)])
    sizes = np.diff(edges).tolist()
    rows = list(enumerate(labels))
    parts = split(rows, sizes, stratify=1)
    assert [len(part) for part in parts] == sizes
    assert sorted(row for part in parts for row in part) == rows
    for part in parts:
        assert part[::-3] == sorted(part)[::-3]
        counts = collections.Counter(part.column(1))
        for label, total in collections.Counter(labels).items():
            assert abs(counts[label] - total * len(part) / len(rows)) < 3


def test_rows_are_not_copied_and_parts_split_again():
    train, _ = split(ROWS, [0.5, 0.5])
    inner, _ = split(train, [0.5, 0.5], stratify="label")
    assert all(row is ROWS[row["id"]] and row in train for row in inner)
    assert list(pickle.loads(pickle.dumps(inner))) == list(inner)
    assert inner._where(3) == f"row {inner[3]['id']}"
    assert inner._identity() is None and inner._parts(100) is None


@pytest.mark.parametrize("kind", ["pandas", "datasets", "torch"])
def test_other_kinds_of_data_split_alike(kind):
    label, number = "label", "id"
    if kind == "pandas":
        rows = pytest.importorskip("pandas").DataFrame(ROWS, index=range(100, 0, -1))
    elif kind == "datasets":
        rows = pytest.importorskip("datasets").Dataset.from_list(ROWS)
    else:
        rows = torch.utils.data.TensorDataset(torch.arange(100), torch.arange(100) % 5 == 0)
        label, number = 1, 0
    part = split(rows, [0.7, 0.2, 0.1], stratify=label)[2]
    assert list(map(int, part.column(number))) == STRATIFIED


def test_a_part_of_a_file_knows_its_lines(tmp_path):
    (tmp_path / "a.csv").write_text("line,x\n" + "".join(f"{n},x\n" for n in range(2, 200)))
    _, valid = split(read_csv(tmp_path / "a.csv"), [0.9, 0.1])
    [lines] = valid._fetch_columns(range(len(valid)), ["line"])
    assert [valid._where(n) for n in range(20)] == [f"a.csv, line {line}" for line in lines]


@pytest.mark.parametrize("sizes", [0.9, [], [0.5, 0.4], [1.5, -0.5], [9, 1], "ab", [float("nan")]])
def test_wrong_sizes_are_refused(sizes):
    with pytest.raises(UsageError, match="sizes must"):
        split(ROWS, sizes)


def test_other_mistakes_are_named():
    with pytest.raises(DataError, match="Did you mean 'label'"):
        split(ROWS, [0.5, 0.5], stratify="labels")
    with pytest.raises(DataError, match=r"row 1: .* cannot serve as a class"):
        split([{"a": [1]}, {"a": {}}], [0.5, 0.5], stratify="a")
    with pytest.raises(DataError, match=r"empty.*\[2, 0\]"):
        split([1, 2], [0.9, 0.1])
    assert list(map(len, split([1, 2], [2, 0]))) == [2, 0]
    rows = [1, 2]
    part = split(rows, [1, 1])[0]
    rows.pop()
    with pytest.raises(DataError, match="Split them again"):
        part[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sizes", [[0.8, 0.2], [0.1, 0.6, 0.3]])
def test_the_largest_part_has_every_class(sizes):
    labels = [label for label in range(12) for _ in range(1 + label % 6)] + [12] * 58
    for seed in range(100):
        parts = split(list(enumerate(labels)), sizes, stratify=1, seed=seed)
        assert [len(part) for part in parts] == [round(size * 100) for size in sizes]
        assert set(max(parts, key=len).column(1)) == set(labels)

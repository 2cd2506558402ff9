"""Whatever csv, pandas and pyarrow write is read back, whole or cut into shards."""

import csv
import io
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from textfields import DataError, read_csv, read_parquet
from textfields._io import source

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CELLS = st.text("ab ,;|\t\"'\\\r\né", max_size=4) | st.sampled_from(['"a"', 'a "b"', "", "NA"])
TABLES = st.integers(1, 3).flatmap(
    lambda n: st.lists(st.tuples(*[CELLS] * n), min_size=1, max_size=6)
)


@pytest.fixture(autouse=True)
def _no_wait_for_new_files(monkeypatch):
    monkeypatch.setattr(source, "_TICK_SECONDS", 0)


def by_csv(names, table, delimiter, **dialect):
    csv.writer(out := io.StringIO(), delimiter=delimiter, **dialect).writerows([names, *table])
    return out.getvalue()


def by_pandas(names, table, delimiter, **dialect):
    frame = pytest.importorskip("pandas").DataFrame(table, columns=names, dtype=object)
    return frame.to_csv(index=False, sep=delimiter, **dialect)


@settings(max_examples=settings().max_examples * 6)
@given(
    table=TABLES,
    write=st.sampled_from([by_csv, by_pandas]),
    delimiter=st.sampled_from(",\t;|: "),
    quoting=st.sampled_from(
        [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE]
    ),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    cut=st.integers(0, 5),
    is_told=st.booleans(),
)
def test_csv(tmp_path_factory, table, write, delimiter, quoting, end, cut, is_told):
    names, folder = ["x", "y", "z"][: len(table[0])], tmp_path_factory.mktemp("csv")
    if len(names) > 1 or quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        table = [row for row in table if row == ("",) or "".join(row).strip(" \t\r\n" + delimiter)]
    options = {"delimiter": delimiter} if is_told or len(names) == 1 or delimiter in ": " else {}
    paths = []
    for n, part in enumerate([table[:cut], table[cut:]] if cut else [table]):
        try:
            text = write(names, part, delimiter, quoting=quoting, lineterminator=end)
        except csv.Error:  # QUOTE_NONE cannot write every cell
            assume(False)
        # Before Python 3.13, csv may leave a line break unquoted, which no reader can undo.
        parsed = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        assume(list(map(tuple, parsed))[1:] == part)
        paths.append(folder / f"{n}.csv")
        paths[-1].write_bytes(text.encode())
    try:
        rows = read_csv(paths, **options)
    except DataError as error:
        assert delimiter == "\t" and re.search("also reads as.*quoting=True", str(error))
        rows = read_csv(paths, quoting=True, **options)
    assert [tuple(row.values()) for row in rows] == table
    assert [tuple(row.values()) for row in rows[::-1]] == table[::-1]


@given(data=st.data(), size=st.integers(0, 9), group=st.integers(1, 5), cut=st.integers(0, 9))
def test_parquet(tmp_path_factory, data, size, group, cut):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    text, number = st.none() | st.text(max_size=3), st.none() | st.integers(0, 100)
    category = pa.dictionary(pa.int8(), pa.string())
    kinds = [
        *((kind, text) for kind in (pa.string(), pa.large_string(), category)),
        *((kind, number) for kind in (pa.int8(), pa.uint64(), pa.float32())),
        (pa.bool_(), st.none() | st.booleans()),
        (pa.null(), st.none()),
        *((kind(pa.string()), st.lists(text, max_size=3)) for kind in (pa.list_, pa.large_list)),
        (pa.list_(category), st.none() | st.lists(text, max_size=3)),
        (pa.list_(pa.int64(), 2), st.lists(number, min_size=2, max_size=2)),
        (pa.list_(pa.list_(pa.int32())), st.lists(st.lists(number, max_size=2), max_size=2)),
        (pa.struct({"a": category}), st.none() | st.fixed_dictionaries({"a": text})),
    ]
    columns = {}
    for name in "xyz":
        kind, cells = kinds[data.draw(st.integers(0, len(kinds) - 1))]
        columns[name] = pa.array(data.draw(st.lists(cells, min_size=size, max_size=size)), kind)
    table, folder = pa.table(columns), tmp_path_factory.mktemp("parquet")
    codec = data.draw(st.sampled_from(["none", "snappy", "zstd"]))
    for n, part in enumerate([table[:cut], table[cut:]] if cut else [table]):
        pq.write_table(part, folder / f"{n}.parquet", row_group_size=group, compression=codec)
    rows, expected = read_parquet(folder), pq.read_table(folder).to_pylist()
    assert list(rows) == expected
    assert rows[::-2] == expected[::-2]
    assert list(rows.column("y")) == [row["y"] for row in expected]

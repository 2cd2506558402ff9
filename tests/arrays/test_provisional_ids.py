"""A tally gives provisional ids as it counts, and a table translates them."""

import itertools
import pickle
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from textfields._arrays import kernel
from textfields._arrays.ragged import to_lists
from textfields._arrays.strings import Strings
from textfields._arrays.tables import Table, TokenCounts

TOKENS = st.sampled_from(["", "a", "b", "é", "\ud800", "twelve bytes", "more than twelve bytes"])
ROWS = st.lists(st.lists(TOKENS | st.text(max_size=3), max_size=80), max_size=4)


def number(tally, rows):
    tally.numbered = []
    tally.add(rows)
    return tally.numbered.pop()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(ROWS, ROWS, st.integers(0, 3), st.booleans())
def test_provisional_ids_survive_merging_pickling_and_ranking(first, second, buckets, is_native):
    was, kernel.ENABLED = kernel.ENABLED, kernel.ENABLED and is_native
    try:
        total, other = TokenCounts(), TokenCounts()
        ids, more = number(total, first), number(other, second)
        total.update(other := pickle.loads(pickle.dumps(other)))
        more.values = total.translate(other)[more.values]
        expected = Counter(itertools.chain(*first, *second))
        tokens, counts = total.list_tokens()
        assert list(zip(tokens.items, counts.tolist(), strict=True)) == list(expected.items())
        assert total.pop("a") == expected["a"]
        table = Table(Strings.of(["a"]) + total.ranked(2, None)[0])
        final = table.translate(total, -1, buckets)
        for rows, numbered in ((first, ids), (second, more)):
            assert [[tokens.items[i] for i in row] for row in to_lists(numbered)] == rows
            assert final[numbered.values].tolist() == table.find(rows, -1, buckets).values.tolist()
    finally:
        kernel.ENABLED = was


def test_ids_stay_as_the_table_grows():
    tally, words = TokenCounts(), [str(n) for n in range(5000)]
    assert number(tally, [words, words]).values.tolist() == [*range(5000)] * 2

"""The plan behind `pack`: which tokens go in which row."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfields._arrays.ragged import offsets_from
from textfields._schema import packing_plan

LENGTHS = st.lists(st.integers(0, 12) | st.integers(0, 90), max_size=60)


def plan_rows(lengths, length, keep_whole=True, seed=0):
    """Each row as a list of (start, length) pieces."""
    pieces, offsets = packing_plan.plan_packing(offsets_from(lengths), length, keep_whole, seed)
    pairs = list(zip(pieces.starts.tolist(), pieces.lengths.tolist(), strict=True))
    return [pairs[a:b] for a, b in itertools.pairwise(offsets)]


@given(LENGTHS, st.integers(1, 40), st.booleans(), st.integers(0, 3), st.sampled_from([1, 7, 99]))
def test_every_token_is_in_exactly_one_row(lengths, length, keep_whole, seed, together):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing_plan, "_PLANNED_TOGETHER", together)
        rows = plan_rows(lengths, length, keep_whole, seed)
    pieces = sorted(piece for row in rows for piece in row)
    assert [t for start, n in pieces for t in range(start, start + n)] == list(range(sum(lengths)))
    filled = [sum(n for _, n in row) for row in rows]
    assert all(0 < n <= length for n in filled)
    starts, edges = {start for start, _ in pieces}, offsets_from(lengths).tolist()
    if keep_whole:
        assert starts == {s for a, b in itertools.pairwise(edges) for s in range(a, b, length)}
    else:
        assert starts >= set(edges) - {sum(lengths)}
        assert set(filled[:-1]) <= {length}


@given(st.lists(st.integers(1, 30), max_size=80))
def test_rows_are_as_full_as_best_fit_one_document_at_a_time_makes_them(lengths):
    filled = []
    for size in sorted(lengths, reverse=True):
        fullest = max((n for n in filled if n + size <= 30), default=0)
        if fullest:
            filled.remove(fullest)
        filled.append(fullest + size)
    assert sorted(sum(n for _, n in row) for row in plan_rows(lengths, 30)) == sorted(filled)


@pytest.mark.parametrize("keep_whole", [True, False])
def test_the_seed_chooses_which_documents_share_a_row(keep_whole):
    a, again, b = (plan_rows([4] * 40, 8, keep_whole, seed) for seed in (0, 0, 1))
    assert a == again
    assert set(map(frozenset, a)) != set(map(frozenset, b))


def test_documents_sorted_by_length_still_fill_their_rows(monkeypatch):
    monkeypatch.setattr(packing_plan, "_PLANNED_TOGETHER", 100)
    assert len(plan_rows(np.repeat([7, 3], 200), 10)) == 200

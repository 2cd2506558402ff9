"""bleu_score, with torchtext 0.6 as the oracle."""

import random

import pytest
import torchtext
from hypothesis import given
from hypothesis import strategies as st

from textfields import UsageError
from textfields.legacy import data

sentences = st.lists(st.sampled_from("ab"), max_size=12)


@given(
    st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), max_size=5),
    st.sampled_from([[0.25] * 4, [1.0], [0.3, 0.7], [1, 0, 0]]),
)
def test_bleu_equals_torchtexts(rows, weights):
    arguments = [row[0] for row in rows], [row[1] for row in rows], len(weights), weights
    assert data.bleu_score(*arguments) == torchtext.data.bleu_score(*arguments)


def test_bleu_on_multi30k(request):
    text = (request.getfixturevalue("data") / "multi30k/val.en").read_text("utf-8")
    references = [[line.split()] for line in text.splitlines()[:200]]
    draw = random.Random(0).random
    candidates = [[word for word in tokens if draw() < 0.9] for (tokens,) in references]
    score = data.bleu_score(candidates, references)
    assert 0.5 < score == torchtext.data.bleu_score(candidates, references) < 0.9
    with pytest.raises(UsageError, match="200 lists for 199 candidates"):
        data.bleu_score(candidates[1:], references)

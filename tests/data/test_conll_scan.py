"""Scanning a block of CoNLL at once finds the sentences that scanning it by line finds."""

import random

from textfields._arrays.line_ends import line_ends
from textfields._data.formats.conll import Conll

USUAL = ["a~O", "é~É", "#tag~O", "-~O", "a~O ", " a~O", "", "", "\t", "-DOCSTART-~O", "\u00a0"]
ODD = ["# id = 1", "# newdoc~O", "#", "a", "a~b~c", "#a~b~c", "a\rb~O", "%~O", "a b\tO"]


def test_both_scans_agree(monkeypatch):
    rng, taken = random.Random(0), 0
    for _ in range(1500):
        tabbed, final, comments = rng.random() < 0.5, rng.random() < 0.5, rng.choice([None, ["%"]])
        lines = rng.choices(USUAL * 4 + ODD, k=rng.randrange(1, 9))
        text = rng.choice(["\n", "\r\n"]).join([*lines, ""]).replace("~", "\t" if tabbed else " ")
        layout = Conll(["word", "tag"], [0, rng.choice([1, -1])], 2, tabbed, comments, True)
        ends = line_ends(block := text.encode())
        found = layout._scan_at_once(block, ends, layout._find_plain_runs(block, ends), final)
        if found is not None:
            monkeypatch.setattr(layout, "_scan_at_once", lambda *_: None)
            first, last, used = layout.scan(block, ends, final)
            assert (found.first.tolist(), found.last.tolist()) == (first.tolist(), last.tolist())
            assert found.used == used and not layout.met_label
            taken += 1
    assert 500 < taken < 1400

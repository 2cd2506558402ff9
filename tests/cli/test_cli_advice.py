"""The library's advice is put in the command line's terms."""

import pytest

from textfields._cli.advice import reword
from textfields._cli.entry import _parse

BUILD, CONFIG, ENCODE = "build -o x.pt", "build --config c.toml -o x.pt", "encode x.pt"


@pytest.mark.parametrize(
    ("line", "hint", "expected"),
    [
        (BUILD, "Pass skip=2, or name columns=.", "Pass --skip 2, or name --columns."),
        (BUILD, "Say which, as in delimiter=';'.", "Say which, as in --delimiter ';'."),
        (BUILD, "Pass columns={'tokens': 0, 'tags': -1}.", "Pass --columns tokens=0,tags=-1."),
        (
            BUILD,
            "Pass quoting=False. Or use read_conllu.",
            "Pass --quoting no. Or use --format conllu.",
        ),
        (BUILD, "Use vocab_size=10 or more.", "Use --subwords 10 or more."),
        (CONFIG, "Use vocab_size=10.", "Use vocab_size = 10 (in build's --config)."),
        (CONFIG, "Pass skip=1.", "Pass --skip 1."),
        (ENCODE, "Pass tokenize=None.", "Pass tokenize = false (in build's --config)."),
        (ENCODE, "Call schema[name].process; pass only=[...].", "Pass --only."),
        (BUILD, "Drop the row. Or pass only=[...].", "Drop the row."),
        (BUILD, "Use pandas.read_csv(path).", "In Python: Use pandas.read_csv(path)."),
        (
            ENCODE,
            "Pass key=, from 'skip=1; f(x). a', 'read_me'.",
            "Pass --key, from 'skip=1; f(x). a', 'read_me'.",
        ),
        (ENCODE, "Restore the library's version. Is the file's end there?", None),
        (ENCODE, "", ""),
    ],
)
def test_a_hint_is_reworded(line, hint, expected):
    assert reword(hint, _parse(line.split())) == (hint if expected is None else expected)

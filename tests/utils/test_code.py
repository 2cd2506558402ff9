import sys
import types

import pytest

from textfields._utils.code import CodeSummary

SOURCE = '''
import functools, logging, re
import numpy as np
import edited_settings

WORDS = {"a", "b", "c"}
PATTERN = re.compile("x+")
SUBSTITUTE = re.compile("y+").sub
TABLE = np.arange(3)
LOG = logging.getLogger("edited")

@functools.lru_cache
def helper(text):
    return text.strip()

def make(suffix):
    return lambda text: text + suffix

class Base:
    limit = 10
    @property
    def width(self):
        return 20

class Tool(Base):
    def __init__(self, mode):
        self.mode = mode

TOOL, ADD = Tool("fast"), make("!")

def unrelated():
    return 30

def step(text, sep=" "):
    """Old words."""
    LOG.debug(text)  # a comment
    text = SUBSTITUTE("", PATTERN.sub("", ADD(helper(text))))
    words = [w for w in text.split(sep) if w not in WORDS and w not in {"d", "e"}]
    return words, TOOL, TABLE, edited_settings.LIMIT
'''


def digest(monkeypatch, source=SOURCE, limit=1):
    for name, code in [("edited_settings", f"LIMIT = {limit}"), ("edited", source)]:
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(code, vars(module))
    return CodeSummary([module.step]).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"c"', '"z"'),
        ('"e"', '"z"'),
        ("x+", "x*"),
        ("y+", "y*"),
        ("arange(3)", "arange(4)"),
        ("strip", "lstrip"),
        ('"!"', '"?"'),
        ("10", "11"),
        ("20", "21"),
        ("fast", "slow"),
        ('sep=" "', 'sep=","'),
        ("w not in WORDS", "w in WORDS"),
    ],
)
def test_whatever_a_step_uses_counts(monkeypatch, old, new):
    assert digest(monkeypatch, SOURCE.replace(old, new)) != digest(monkeypatch)


def test_a_value_in_another_module_counts(monkeypatch):
    assert digest(monkeypatch, limit=2) != digest(monkeypatch)


@pytest.mark.parametrize(
    ("old", "new"),
    [("Old words", "New"), ("a comment", "another\n\n"), ("30", "31"), ('"a", "b"', '"b", "a"')],
)
def test_what_cannot_change_its_results_does_not(monkeypatch, old, new):
    assert digest(monkeypatch, SOURCE.replace(old, new)) == digest(monkeypatch)


def test_values_that_are_circular_or_very_deep():
    circle, deep = [], []
    circle.append(circle)
    for _ in range(5000):
        deep = [deep]
    assert CodeSummary([lambda: (circle, deep)]).digest != CodeSummary([lambda: circle]).digest

"""What counts in the digest of a user's code, and what does not."""

import ast
import importlib.util
import itertools
import linecache
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textfields
from textfields._utils.code import CodeSummary

SOURCE = r'''
import collections, dataclasses, enum, functools, html, logging, os, re, time, types, typing
from html import unescape
import edited_settings

WORDS = {"a", "b", "c"}
STOP = list({"the", "an", "of", "to"})
SLANG = {word: word * 2 for word in {"u", "ur", "gr8", "thx"}}
RULES = {"colour": "color", "our": "hour"}
DEFAULTS = collections.defaultdict(lambda: "?", {"yes": "y"})
PATTERN = re.compile("[$£€]+|x+", re.I)
JOINED = re.compile(r"\b(" + "|".join({"in", "into", "on", "onto", "at"}) + r")\b")
LONGEST = re.compile("|".join(sorted({":)", ":))", ";)", "<3"}, key=len, reverse=True)).replace(")", "!"))
SIGNS = re.compile("[" + re.escape("".join(set("!?-]^,"))) + "]")
PREFIXES = re.compile("un|under")
SUBSTITUTE = re.compile("y+").sub
LIMIT = 64
PREFIX = "/r/"
CONFIG = {"width": 7, "epochs": 3}
ARGS = types.SimpleNamespace(depth=5, rate=0.1)
HERE = os.path.dirname(os.path.abspath(__file__))
LOG, START = logging.getLogger(__name__), time.time()
MEMO, ALIASED, PASSED, SEEN, COUNTS = {}, {}, {}, set(), collections.Counter()
IDS = collections.defaultdict(lambda: len(IDS))
CALLS, LAZY = 0, None

def timed(function):
    @functools.wraps(function)
    def wrapper(*args):
        wrapper.calls += 1
        return function(*args)[:99]
    wrapper.calls = 0
    return wrapper

@timed
@functools.lru_cache
def helper(text):
    return text.strip()

def make(suffix):
    runs = 0
    def add(text):
        nonlocal runs
        runs += 1
        return text + suffix
    return add

def load():
    global LAZY
    if LAZY is None:
        LAZY = {"k": "v"}
    return LAZY

def remember(table, key, _own={}):
    table[key] = _own[key] = key

class Mode(enum.Enum):
    FAST = 1
    SLOW = 2

class Span(typing.NamedTuple):
    start: int = 0

@dataclasses.dataclass(slots=True)
class Options:
    size: int = 12

class Base:
    limit = 10
    @property
    def width(self):
        return 20

class Tool(Base):
    def __init__(self, mode):
        self.mode, self.seen, self.options = mode, {}, Options()
    @functools.cached_property
    def table(self):
        return {"t": 1}
    def run(self, text):
        self.seen[text] = self.table
        return text

TOOL, ADD = Tool(Mode.FAST), make("!")
UP, DOWN = lambda text: text.upper(), lambda text: text.casefold()

def unrelated():
    return 30

def step(text: str, sep=" "):
    """Old words."""
    global CALLS
    from edited_settings import LATE
    CALLS += 1
    LOG.debug("%s at %s", text, time.time() - START)  # a comment
    MEMO[text] = IDS[text], DEFAULTS[text]
    alias = ALIASED
    alias.setdefault(text, load())
    remember(PASSED, text)
    SEEN.add(text)
    COUNTS.update(text)
    for old, new in RULES.items():
        text = text.replace(old, new)
    for pattern in (PATTERN, JOINED, LONGEST, SIGNS, PREFIXES):
        text = pattern.sub("", text)
    text = TOOL.run(SUBSTITUTE("", ADD(helper(html.unescape(unescape(DOWN(text)))))))
    words = [SLANG.get(w, w) for w in text.split(sep) if w not in WORDS and w not in STOP]
    shown = f"{PREFIX}{len(words):>{ARGS.depth}}{text!r}"
    return words[:LIMIT], shown[:32], CONFIG["width"], HERE, Span(), edited_settings.EARLY, LATE
'''
SETTINGS = "EARLY = 1\nLATE = 2\n"
_folders = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(source=SOURCE, settings=SETTINGS, name="edited"):
        (folder := tmp_path / str(next(_folders))).mkdir()
        for module_name, text in [("edited_settings", settings), (name, source)]:
            (path := folder / f"{module_name}.py").write_text(text, encoding="utf-8")
            spec = importlib.util.spec_from_file_location(module_name, path)
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(sys.modules, module_name, module)
            spec.loader.exec_module(module)
        return module

    return load


def digest(module):
    found = CodeSummary(module.step).digest
    assert found
    return found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"c"', '"z"'),
        ('"of"', '"off"'),
        ("word * 2", "word * 3"),
        ('"colour": "color", "our": "hour"', '"our": "hour", "colour": "color"'),
        ('"yes": "y"', '"yes": "1"'),
        ("[$£€]", "[$]"),
        ("re.I)", "re.A)"),
        ('"onto", ', ""),
        ("reverse=True", "reverse=False"),
        ("un|under", "under|un"),
        ("y+", "y*"),
        ("64", "65"),
        ("/r/", "/u/"),
        (":32", ":33"),
        (":99", ":98"),
        ('"width": 7', '"width": 8'),
        ("depth=5", "depth=6"),
        ("strip", "lstrip"),
        ('make("!")', 'make("?")'),
        ('"k": "v"', '"k": "w"'),
        ("limit = 10", "limit = 11"),
        ("return 20", "return 21"),
        ("int = 12", "int = 13"),
        ("int = 0", "int = 1"),
        ("Tool(Mode.FAST)", "Tool(Mode.SLOW)"),
        ("casefold", "lower"),
        ('sep=" "', 'sep=","'),
        ("html.unescape(", "("),
        ("import unescape", "import escape as unescape"),
        ("w not in WORDS", "w in WORDS"),
        ("replace(old, new)", "replace(new, old)"),
        ("EARLY = 1", "EARLY = 3"),
        ("LATE = 2", "LATE = 3"),
    ],
)
def test_whatever_a_step_uses_counts(load, old, new):
    before = digest(load())
    assert digest(load(SOURCE.replace(old, new), SETTINGS.replace(old, new))) != before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Old words", "New"),
        ('    """Old words."""\n', ""),
        ("a comment", "another\n\n"),
        ('"width"', "'width'"),
        ("text.replace(old, new)", "(text\n  .replace(old,\n new,))"),
        ("text: str", "text: 'bytes'"),
        ("    words =", "    words: list ="),
        ("shown", "label"),
        ("helper", "tidy"),
        ("LIMIT", "MOST"),
        ("return 30", "return 31"),
        ("upper", "title"),
        ('"epochs": 3', '"epochs": 4'),
        ("rate=0.1", "rate=0.2"),
        ("@functools.lru_cache\n", ""),
        ('"a", "b"', '"b", "a"'),
    ],
)
def test_what_cannot_change_its_results_does_not(load, old, new):
    assert old in SOURCE
    assert digest(load()) == digest(load(SOURCE.replace(old, new)))


def test_running_it_or_moving_it_changes_nothing(load):
    before = digest(module := load())
    module.step("Some new words")
    assert digest(module) == before == digest(load(name="moved"))


def test_a_notebook_gives_the_digest_of_a_module(load, monkeypatch):
    """As in IPython, each statement is compiled alone, and only linecache has the source."""
    before, cell = digest(load()), "<ipython-input-1-abc>"
    monkeypatch.setitem(linecache.cache, cell, (len(SOURCE), None, SOURCE.splitlines(True), cell))
    namespace = {"__name__": "__main__", "__file__": __file__}
    for statement in ast.parse(SOURCE).body:
        exec(compile(ast.Module([statement], []), cell, "exec"), namespace)
    assert CodeSummary(namespace["step"]).digest == before


def test_a_file_that_is_edited_after_its_import_is_never_taken_for_the_running_code(load):
    registered = SOURCE + "import textfields\ntextfields.register('tests.running')(step)\n"
    before = digest(load())
    for source, expected in [(registered, before), (SOURCE, None)]:
        module = load("\n" * (2 if expected else 3) + source)
        path = Path(module.__file__)
        path.write_text(path.read_text("utf-8").replace(":32", ":33"), "utf-8")
        assert CodeSummary(module.step).digest == expected


def test_code_without_source_has_no_digest():
    assert CodeSummary(eval("lambda text: text + 'unseen'")).digest is None


def test_values_that_are_circular_or_very_deep():
    def reading(value):
        return CodeSummary(lambda: value).digest

    circle, deep = [], []
    circle.append(circle)
    for _ in range(5000):
        deep = [deep]
    assert reading(circle) not in (None, reading([[]])) and reading(deep) is None


# Only the standard library is needed: NumPy is there to recognize arrays, and this has none.
IN_ANOTHER_PYTHON = """
import sys, types
sys.modules["numpy"] = numpy = types.ModuleType("numpy")
numpy.generic, numpy.ndarray = type("generic", (), {}), type("ndarray", (), {})
from summary.code import CodeSummary
import edited
print(CodeSummary(edited.step).digest)
"""


def find_pythons():
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    others = [] if os.name == "nt" else versions.glob("3.1[2-9]*/bin/python")  # Wine sees Linux's
    return [sys.executable, *map(str, sorted(others))]


@pytest.mark.parametrize("python", find_pythons(), ids=lambda path: Path(path).parts[-3])
def test_every_python_and_hash_seed_gives_the_digest_that_files_hold(load, python):
    folder = Path((module := load()).__file__).parent
    (folder / "summary").mkdir()
    for name in ("code.py", "source.py", "syntax.py"):
        shutil.copy(Path(textfields.__file__).parent / "_utils" / name, folder / "summary")
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [python, "-c", IN_ANOTHER_PYTHON]
        found = subprocess.check_output(command, cwd=folder, env=environment, text=True)
        assert found.strip() == digest(module) == "6001a22032d29a9d"

"""The manual's examples run, with warnings as errors, and its links lead somewhere.

A page's blocks run in order, in one empty folder. The line before a block may be a comment:

    python                          runs, in one namespace with the page's other blocks
    console                         each `$ command` runs, and prints the lines under it, if any
    text                            is not code
    <!-- file: NAME -->             is written to NAME, which a later block must use
    <!-- tested in tests/PATH -->   needs other packages, so that file runs it
"""

import os
import re
import shlex
import subprocess
import sys
import types
from typing import NamedTuple

import pytest
from helpers import ROOT, environment, python

import textfields

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?: *<!-- (?:tested in (?P<test>\S+)|file: (?P<file>\S+)) -->\n+)?"
    r"(?P<indent> *)```(?P<language>.*)\n(?P<code>(?s:.*?))^(?P=indent)```",
    re.MULTILINE,
)
STARTS_PROCESSES = re.compile(r"num_workers|num_proc|ProcessPool|multiprocessing|__main__")
RUN_UNDER_SPAWN = """
import multiprocessing, runpy
multiprocessing.set_start_method("spawn")
runpy.run_path("example.py", run_name="__main__")
"""


class Block(NamedTuple):
    line: int
    language: str
    code: str
    test: str | None
    file: str | None

    @property
    def runs_here(self):
        return self.language in ("python", "console") and not (self.test or self.file)


def find_blocks(text):
    return [
        Block(
            text.count("\n", 0, found.start("code")),
            found["language"],
            re.sub(f"(?m)^{found['indent']}", "", found["code"]),
            found["test"],
            found["file"],
        )
        for found in BLOCK.finditer(text)
    ]


def read_blocks(page):
    return find_blocks(page.read_text("utf-8"))


def read_script(page):
    return "\n".join(b.code for b in read_blocks(page) if b.runs_here and b.language == "python")


def find_untested(blocks, page_name):
    """The line of each block that no test runs."""

    def is_tested(block):
        if block.test:
            path = ROOT / block.test
            return path.is_file() and page_name in path.read_text("utf-8")
        if block.file:
            return any(b.runs_here and b.line > block.line and block.file in b.code for b in blocks)
        return block.runs_here or block.language == "text"

    return [block.line for block in blocks if not is_tested(block)]


def run_console(code):
    prelude = f'textfields() {{ {shlex.quote(sys.executable)} -m textfields "$@"; }}; '
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE)
    assert code.startswith("$ ")
    for line, shown in steps:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", prelude + line],
            env=environment(PYTHONWARNINGS="error", PATH=path),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        if shown.strip():  # the status may be 1, as that of `diff` is
            assert done.stdout.strip() == shown.strip(), line
        else:
            assert done.returncode == 0, done.stdout


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(b.runs_here for b in read_blocks(p))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    module = types.ModuleType("example_" + page.stem.replace("-", "_"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr("textfields._utils.registry._entries", copied_registry())
    monkeypatch.chdir(tmp_path)
    for block in read_blocks(page):
        if block.file:
            (tmp_path / block.file).write_text(block.code, "utf-8")
        elif block.runs_here and block.language == "console":
            run_console(block.code)
        elif block.runs_here:
            exec(compile("\n" * block.line + block.code, page, "exec"), vars(module))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if STARTS_PROCESSES.search(read_script(p))], ids=lambda p: p.name
)
def test_examples_that_start_processes_run_as_a_script_under_spawn(page, tmp_path):
    """As on macOS and Windows. Each worker imports the script again, so it needs a main guard."""
    for block in read_blocks(page):
        if block.file:
            (tmp_path / block.file).write_text(block.code, "utf-8")
    (tmp_path / "example.py").write_text(read_script(page), "utf-8")
    python("-c", RUN_UNDER_SPAWN, cwd=tmp_path, PYTHONWARNINGS="error")


def copied_registry():
    return {name: dict(versions) for name, versions in textfields._utils.registry._entries.items()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_test_runs_every_block(page):
    assert find_untested(read_blocks(page), page.name) == [], __doc__


@pytest.mark.parametrize(
    "opening",
    [
        "```",
        "```py",
        "- In a list:\n  ```sh",
        "<!-- file: unused.toml -->\n```toml",
        "<!-- tested in tests/missing.py -->\n```python",
        "<!-- tested in tests/helpers.py -->\n```python",
    ],
)
def test_a_block_that_nothing_runs_is_noticed(opening):
    indent = "  " * opening.startswith("-")
    assert find_untested(find_blocks(f"{opening}\n{indent}pass\n{indent}```\n"), "page.md")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """On a git host. `make docs` checks them in the site."""
    for path, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text("utf-8")), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_page_is_listed_in_the_readme():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []

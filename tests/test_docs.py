"""The manual's examples run, and its links and names are real."""

import re
import sys
import types

import pytest
from helpers import ROOT, python

import textfields

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
STARTS_PROCESSES = re.compile(r"num_workers|num_proc|ProcessPool|multiprocessing|__main__")
RUN_UNDER_SPAWN = """
import multiprocessing, runpy, warnings
multiprocessing.set_start_method("spawn")
warnings.filterwarnings("error", category=UserWarning, module="__main__")
runpy.run_path("example.py", run_name="__main__")
"""


def get_code(page):
    return "\n".join(BLOCK.findall(page.read_text("utf-8")))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    module = types.ModuleType("example_" + page.stem.replace("-", "_"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr("textfields._utils.registry._entries", copied_registry())
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], page, "exec"), vars(module))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if STARTS_PROCESSES.search(get_code(p))], ids=lambda p: p.name
)
def test_examples_that_start_processes_run_as_a_script_under_spawn(page, tmp_path):
    """As on macOS and Windows. Each worker imports the script again, so it needs a main guard."""
    (tmp_path / "example.py").write_text(get_code(page), "utf-8")
    python("-c", RUN_UNDER_SPAWN, cwd=tmp_path)


def copied_registry():
    return {name: dict(versions) for name, versions in textfields._utils.registry._entries.items()}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_page_is_listed_and_every_name_is_in_the_reference():
    readme, reference = ((ROOT / name).read_text("utf-8") for name in ("README.md", "docs/api.md"))
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in textfields.__all__ if f"`{name}`" not in reference] == []

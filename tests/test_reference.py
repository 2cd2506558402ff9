"""Released names stay public, docstrings explain every parameter, and the site shows them all."""

import html
import inspect
import os
import pkgutil
import re
from pathlib import Path

import pytest
from helpers import ROOT

MODULES = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
RELEASED = [
    (owner, name)
    for line in (ROOT / "tests/released_names.txt").read_text("utf-8").splitlines()
    if not line.startswith("#")
    for owner, *names in [line.split()]
    for name in names
]


def list_public():
    """Each name in the reference's modules, and each member that we gave their classes, by path."""
    for module in map(pkgutil.resolve_name, MODULES):
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            yield path, thing
            for base in thing.__mro__ if inspect.isclass(thing) else ():
                if base.__module__.startswith("textfields"):
                    members = [member for member in vars(base) if not member.startswith("_")]
                    yield from ((f"{path}.{member}", getattr(thing, member)) for member in members)


PUBLIC = dict(list_public())
CALLABLES = {
    path: thing
    for path, thing in PUBLIC.items()
    if callable(thing)
    and not path.endswith(".vocab_cls")  # which only points to a class
    and (getattr(thing, "__module__", None) or "").startswith("textfields")
}


def list_parameters(thing):
    is_plain_class = inspect.isclass(thing) and not issubclass(thing, tuple)
    function = thing.__init__ if is_plain_class else thing
    if not getattr(function, "__module__", "").startswith("textfields"):
        return []
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def find_unexplained(thing):
    text, entry = inspect.getdoc(thing) or "", r"^    \**{}: \S"
    if inspect.isclass(thing) and issubclass(thing, tuple):
        entry = "`{}`"
    elif inspect.isclass(thing):  # the constructor may explain it, or the class that has that
        owner = next(kind for kind in thing.__mro__ if "__init__" in vars(kind))
        text = "\n".join([text, inspect.getdoc(owner), inspect.getdoc(thing.__init__) or ""])
    return [
        name for name in list_parameters(thing) if not re.search(entry.format(name), text, re.M)
    ]


def test_every_released_name_is_public_and_in_the_reference():
    assert [name for name in map(".".join, RELEASED) if name not in PUBLIC] == []


def test_every_callable_has_a_docstring_that_explains_its_parameters():
    assert [path for path, thing in CALLABLES.items() if not inspect.getdoc(thing)] == []
    assert {p: names for p, thing in CALLABLES.items() if (names := find_unexplained(thing))} == {}


def test_a_parameter_that_is_only_mentioned_is_noticed():
    def cut(text, length):
        """Cut to `length`.

        Args:
            text: The text.
        """

    cut.__module__ = "textfields"
    assert find_unexplained(cut) == ["length"]


@pytest.fixture(scope="module")
def entries():
    """The HTML of each entry of the built reference, by its path."""
    site = os.environ.get("TEXTFIELDS_TEST_SITE")
    if not site:
        pytest.skip("needs the built site: run `make docs`")
    page = Path(site, "docs/api.html").read_text("utf-8")
    parts = re.split(r'<h\d id="(textfields[\w.]*)"', page)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_the_site_has_every_public_name(entries):
    assert [path for path in PUBLIC if path not in entries] == []


def test_the_site_shows_and_explains_every_option(entries):
    """Those that are added at run time too, as `from_pretrained`'s are."""
    missing = [
        f"{path}({name}=)"
        for path, thing in CALLABLES.items()
        for name in list_parameters(thing)
        if re.search(rf"^    {name}: ", inspect.getdoc(thing), re.M)
        and not is_shown(name, entries[path])
    ]
    assert missing == []


def is_shown(name, entry):
    signature = re.search(r'class="[^"]*doc-signature.*?</pre>', entry, re.DOTALL)
    text = html.unescape(re.sub("<[^>]*>", "", signature[0])) if signature else ""
    return re.search(rf"\b{name}\b", text) and f"<b><code>{name}</code></b>" in entry

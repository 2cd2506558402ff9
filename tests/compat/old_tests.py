"""Runs a release's own tests against today's code. This module is also that run's pytest plugin.

Private modules may change freely, so a test is skipped at the moment it uses a name from one. The
summary lists each such test. Tests that no longer hold are listed in superseded.toml. Tests
that download from the Hugging Face Hub are deselected.
"""

import fnmatch
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from .releases import HERE, ROOT, environment

PRIVATE_IMPORT = re.compile(r"^from (textfields[\w.]*\._[\w.]+) import (.+)$", re.MULTILINE)
# The manual's examples are worth running, and this line only isolates their registered steps.
REGISTRY_PATCH = 'monkeypatch.setattr("textfields._base.registry._entries", copied_registry())'


class Private:
    """Stands in for a private name, and skips the test that uses it.

    While a module is imported it gives placeholders, so that the other tests there still run.
    """

    def __init__(self, path):
        self.path = path

    def __call__(self, *args, **kwargs):
        __tracebackhide__ = True
        if "PYTEST_CURRENT_TEST" in os.environ:
            pytest.skip(f"uses the private {self.path}")
        return self

    def __iter__(self):
        self()
        return iter([self.path])

    def __getattr__(self, name):
        __tracebackhide__ = True
        if name.startswith(("__", "_pytest", "_fixture")):  # pytest's own look at a module's names
            raise AttributeError(name)
        return self()


def resolve(module, name):
    """Today's object for a name that a test imported from a private module."""
    import textfields

    if name in textfields.__all__:
        return getattr(textfields, name)
    if (module, name) == ("textfields._cli", "main"):
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        return pkgutil.resolve_name(project["scripts"]["textfields"])
    return Private(f"{module}.{name}")


def replace_import(match):
    """One line for one, so that tracebacks keep the release's line numbers."""
    statements = [f"import {__name__}"]
    for names in map(str.split, match[2].split(",")):  # ["a"] or ["a", "as", "b"]
        statements.append(f"{names[-1]} = {__name__}.resolve({match[1]!r}, {names[0]!r})")
    return "; ".join(statements)


def run(release, arguments):
    """Returns pytest's exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        release.extract(folder)
        # The tests tell their subprocesses to import the package from beside them.
        shutil.rmtree(folder / "textfields")
        for name in ("textfields", "_textfields_command.py"):
            (folder / name).symlink_to(ROOT / name)
        for path in folder.glob("tests/**/*.py"):
            source = path.read_text("utf-8").replace(REGISTRY_PATCH, "")
            path.write_text(PRIVATE_IMPORT.sub(replace_import, source), "utf-8")
        (folder / "compat").symlink_to(HERE)
        command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "-o", "testpaths=tests"]
        command += ["-m", "not hub", "-p", __name__, "--release", release.commit, *arguments]
        return subprocess.run(command, cwd=folder, env=environment(folder)).returncode


def pytest_addoption(parser):
    parser.addoption("--release")


@pytest.hookimpl(tryfirst=True)  # before -k deselects any
def pytest_collection_modifyitems(config, items):
    listed = tomllib.loads((HERE / "superseded.toml").read_text("utf-8"))
    for entry, reason in listed[config.getoption("release")].items():
        pattern = "tests/" + entry.replace("[", "[[]")
        matches = [
            item
            for item in items
            if any(
                fnmatch.fnmatchcase(i, pattern) for i in (item.nodeid, item.nodeid.split("[")[0])
            )
        ]
        for item in matches:
            item.add_marker(pytest.mark.xfail(reason=reason, run=False))
        if not matches and config.args == ["tests"]:  # with paths given, only those are collected
            message = f"superseded.toml lists {entry}, which matches no test."
            failure = pytest.CollectReport("superseded.toml", "failed", message, [])
            config.hook.pytest_collectreport(report=failure)

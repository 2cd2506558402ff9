"""Real text that every machine has: the standard library's docstrings, labelled by package."""

import ast
import sysconfig
from pathlib import Path

PACKAGES = [
    "asyncio",
    "email",
    "http",
    "importlib",
    "logging",
    "multiprocessing",
    "unittest",
    "urllib",
    "xml",
]
DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def read_docstrings() -> list[dict[str, str]]:
    """Rows of `text` and `label`, in a fixed order. The source is parsed and never imported."""
    labels: dict[str, str] = {}  # keyed by text, so that no text is in both splits
    for package in PACKAGES:
        folder = Path(sysconfig.get_path("stdlib"), package)
        for path in sorted(folder.rglob("*.py")):
            if "test" in path.relative_to(folder).parts:  # only some installations have these
                continue
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, DEFINITIONS) and (text := ast.get_docstring(node)):
                    labels.setdefault(text, package)
    return [{"text": text, "label": label} for text, label in labels.items()]

"""No module of the package imports itself through others, not even from inside a function."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import textfields


def read_import_graph(root):
    files = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in root.rglob("*.py")
    }
    graph = {name.removesuffix(".__init__"): set() for name in files}
    for name, path in files.items():
        imported = graph[name.removesuffix(".__init__")]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                members = [f"{base}.{alias.name}" for alias in node.names]
                imported.update(member if member in graph else base for member in members)
    return graph


def test_the_package_has_no_import_cycle():
    graph = read_import_graph(Path(textfields.__file__).parent)
    assert "textfields._data.rows" in graph["textfields._data.columns"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_through_a_function_is_found(tmp_path):
    (tmp_path / "a.py").write_text("from . import b")
    (tmp_path / "b.py").write_text("def late():\n    from .a import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(read_import_graph(tmp_path)).prepare()

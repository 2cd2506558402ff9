"""The installed command imports torch only if it may need it."""

import shutil

import pytest
from helpers import built, python

from _textfields_command import _may_need_torch
from textfields import Field

PROGRAM = """
import sys, _textfields_command
status = _textfields_command.main()
print(status, "torch" in sys.modules)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("field.safetensors", "field.pt"):
        built(Field(), "a a b").save(name)
    shutil.copy("field.pt", "torch.safetensors")
    (tmp_path / "text.txt").write_text("b a\n")


@pytest.mark.parametrize("saved", ["field.safetensors", "field.pt"])
def test_torch_is_imported_only_for_a_torch_file(saved):
    printed = python("-c", PROGRAM, "encode", saved, "text.txt")
    assert printed.splitlines() == ["[3, 2]", f"0 {saved == 'field.pt'}"]


@pytest.mark.parametrize(
    "line",
    [
        "encode torch.safetensors",
        "encode missing.safetensors",
        "encode .",
        "encode field.safetensors --import steps",
        "decode field.safetensors --import=steps",
        "encode --key field.safetensors field.pt",
        "convert field.safetensors -o field.pt",
        "",
    ],
)
def test_anything_else_gets_torch(line):
    assert _may_need_torch(line.split())

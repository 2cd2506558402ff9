"""The `textfields` command. It is outside the package, because importing that imports torch."""

import os
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Importing torch is most of its start, so skip that where possible."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if "torch" not in sys.modules and not _may_need_torch(arguments):
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import textfields  # noqa: F401  (it now runs as it does where torch is not installed)
        finally:
            del sys.modules["torch"]  # a step's library, such as spaCy, may still import it
    from textfields import _cli

    return _cli.main(arguments)


def _may_need_torch(arguments: list[str]) -> bool:
    """False for a command that only reads a safetensors file, and runs none of the user's code."""
    if any(argument.startswith("--import") for argument in arguments):
        return True
    match arguments:
        case ["encode" | "decode" | "inspect", saved, *_]:
            return not _is_safetensors(saved)
    return True


def _is_safetensors(path: str) -> bool:
    if not path.endswith(".safetensors") or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(9)[4:] == b"\0\0\0\0{"  # a torch file can have that suffix too
    except OSError:
        return False

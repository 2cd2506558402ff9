"""Writing results: data as UTF-8 in any locale, and prose as the terminal can show it."""

import argparse
import errno
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator

from .._data.rows import Rows
from .._utils.errors import UsageError, printable
from .._utils.progress import progress
from .flags import Flag

FORCE = Flag("--force", "let -o replace a file that textfields did not write", action="store_true")

_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_json(value: object) -> str:
    """One line of JSON, with escapes for all that a terminal would act on."""
    line = _dumps(value)
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)


def write(lines: Iterable[str], encoding: str = "utf-8") -> None:
    """Write lines to standard output, and flush it."""
    if sys.stdout is None:
        raise UsageError("Standard output is closed.")
    rest = memoryview("".join(f"{line}\n" for line in lines).encode(encoding, "backslashreplace"))
    try:
        while rest:  # under `python -u`, a write may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        if error.errno == errno.EINVAL and os.name == "nt":  # how Windows reports a closed pipe
            raise BrokenPipeError from error
        raise


def show(args: argparse.Namespace, data: object, lines: Iterable[str]) -> None:
    """Print `data` with --json, and otherwise `lines`."""
    if args.json:
        write([as_json(data)])
    else:
        write(map(printable, lines), getattr(sys.stdout, "encoding", "utf-8"))


def show_progress(label: str, batches: Iterable[Rows]) -> Iterator[Rows]:
    """Yield `batches` under a progress bar, unless the results themselves go to the terminal."""
    if sys.stdout is not None and sys.stdout.isatty():
        yield from batches
        return
    with progress(label, None) as advance:
        for batch in batches:
            yield batch
            advance(len(batch))


def check_target(
    path: str, sources: Iterable[str | None], is_ours: Callable[[str], bool], force: bool
) -> None:
    """Before any work, refuse an output path that is no plain file, an input, or another's file."""
    if path in ("", "-") or path.endswith((os.sep, "/")):
        raise UsageError(f"-o takes the name of a file; got {path!r}.")
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise UsageError(f"{path} is a folder, a pipe or a device. Give -o the name of a file.")
        if any(s and os.path.exists(s) and os.path.samefile(path, s) for s in sources):
            raise UsageError(f"{path} is also an input, and would be lost. Give -o another name.")
        if not force and os.path.getsize(path) and not is_ours(path):
            raise UsageError(
                f"{path} holds something other than what this command writes, and would be lost. "
                "Give -o another name, or pass --force to replace it."
            )

"""A lock between processes, so that one builds a file while the others wait for it."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def build_lock(path: Path) -> Iterator[None]:
    """Hold the lock for building `path`.

    filelock comes with torch. Without it, or on a file system that has no locks, nobody waits and
    each process builds the file, so callers must also write it atomically.
    """
    lock = path.with_name(f".{path.name}.lock")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, NotImplementedError, OSError):
            stack.enter_context(importlib.import_module("filelock").FileLock(lock))
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows cannot remove a file that is open
                lock.unlink()

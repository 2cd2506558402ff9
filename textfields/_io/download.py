"""Downloading a file once, so that only a whole and verified one is kept."""

import contextlib
import glob
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO
from urllib.parse import urljoin, urlsplit

from .._utils.atomic import atomic_write
from .._utils.errors import DataError, printable
from .._utils.locks import build_lock
from .._utils.optional import require
from .._utils.progress import progress
from .stream import BLOCK

_TIMEOUT_SECONDS = 60


def download(url: str, path: Path, verify: Callable[[str], None], overwrite: bool = False) -> bool:
    """Download `url` to `path` unless that is there, and return whether it was downloaded.

    `verify` gets the name of the new file before that is kept, and raises `DataError` to refuse it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with build_lock(path):  # one rank downloads, and the others wait
        if path.is_file() and not overwrite:
            return False
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 12}.tmp"):
            leftover.unlink(missing_ok=True)  # of a process that was killed
        try:
            with atomic_write(path) as file:
                _receive(url, file, path.name)
                verify(file.name)
        except (OSError, ImportError, DataError) as error:
            raise DataError(
                f"Could not download {printable(url)} ({printable(error)[:400].rstrip('.')}). "
                "Nothing was kept. Try again, or fetch it another way and put it at "
                f"{printable(path)}."
            ) from error
    return True


def require_downloader() -> Any:
    """Import the library that downloads, or say what to install."""
    return require("pooch", "Downloading", package="textfields[download]")


def _receive(url: str, file: BinaryIO, label: str) -> None:
    if "drive.google.com" in url:
        raise DataError("Google Drive may answer with a web page in place of the file")
    with contextlib.ExitStack() as stack:
        sink = SimpleNamespace(write=file.write, flush=file.flush)

        def on_response(response: Any, **_: Any) -> None:
            stack.callback(response.close)
            if not response.is_redirect:
                size = response.headers.get("content-length", "")
                bar = progress(label, int(size) if size.isdecimal() else None, "B")
                advance = stack.enter_context(bar)
                sink.write = lambda piece: advance(file.write(piece))
            elif _is_https(url) and not _is_https(
                urljoin(response.url, response.headers["location"])
            ):
                raise DataError("the server redirects to an address that is not HTTPS")

        require_downloader().HTTPDownloader(
            chunk_size=BLOCK, timeout=_TIMEOUT_SECONDS, hooks={"response": on_response}
        )(url, sink, None)


def _is_https(url: str) -> bool:
    return urlsplit(url).scheme == "https"

"""Published vectors by name, downloaded once."""

import contextlib
import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urljoin, urlsplit

from .._utils.atomic import atomic_write
from .._utils.errors import DataError, UsageError, excerpt, printable, suggestion
from .._utils.folders import cache_folder
from .._utils.locks import build_lock
from .._utils.optional import require
from .._utils.progress import progress
from .builder import ReadOptions
from .read import read_file

GLOVE = "https://huggingface.co/stanfordnlp/glove/resolve/main"
FASTTEXT = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki"

_TIMEOUT_SECONDS = 60
_ZIPS = {f"glove.6B.{dim}d": "glove.6B.zip" for dim in (50, 100, 200, 300)}
_ZIPS |= {f"glove.twitter.27B.{dim}d": "glove.twitter.27B.zip" for dim in (25, 50, 100, 200)}
_ZIPS |= {name: f"{name}.zip" for name in ("glove.42B.300d", "glove.840B.300d")}
_WIKI = re.compile(r"fasttext\.(simple|[a-z]{2,3}(?:_[a-z]{1,12}){0,2})\.300d")


class Published(NamedTuple):
    """Where a table is published."""

    url: str
    dim: int
    member: str | None = None

    @property
    def path(self) -> Path:
        """Where the file is cached."""
        return cache_folder("vectors") / self.url.rpartition("/")[2]


def looks_like_name(text: str) -> bool:
    """Whether `text` has the form of a name of published vectors, even a misspelled one."""
    return bool(re.fullmatch(r"(glove|fasttext|charngram)(\.\w+)*\.\d+[db]", text, re.IGNORECASE))


def locate(name: object) -> Published:
    """Look up a name. Raises if it is unknown, or needs a download and the extra is missing."""
    if isinstance(name, str) and name in _ZIPS:
        found = Published(f"{GLOVE}/{_ZIPS[name]}", int(name.split(".")[-1][:-1]), f"{name}.txt")
    elif isinstance(name, str) and (wiki := _WIKI.fullmatch(name)):
        found = Published(f"{FASTTEXT}/wiki.{wiki[1]}.vec", 300)
    else:
        raise UsageError(
            f"No published vectors are called {excerpt(name)}."
            f"{suggestion(name, [*_ZIPS, 'fasttext.en.300d'])} There are {', '.join(_ZIPS)}, and "
            "fasttext.LANGUAGE.300d with a Wikipedia's code, such as en or simple."
        )
    if not found.path.exists():
        for library in ("pooch", "filelock"):
            require(library, "Downloading vectors", package="textfields[download]")
    return found


def fetch(table: Published) -> Path:
    """Return the cached file, downloading it if needed. Only a verified download is kept."""
    path = table.path
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with build_lock(path):  # one rank downloads, and the others wait
        if not path.exists():
            for leftover in path.parent.glob(f".{path.name}.*.tmp"):  # of a process that was killed
                leftover.unlink(missing_ok=True)
            try:
                with atomic_write(path) as file:
                    _download(table.url, file)
                    file.flush()
                    _verify(file.name, table)
            except (OSError, DataError) as error:
                cause = printable(error)[:400].rstrip(".")
                raise DataError(
                    f"Could not download {table.url} ({cause}). Nothing was kept. Try again, or "
                    f"fetch it another way and put it at {printable(path)}."
                ) from error
    return path


def _verify(path: str, table: Published) -> None:
    """Read a downloaded file to its end, keeping no rows."""
    is_text = table.member is None
    options = ReadOptions(
        "the file", partial=True, wanted=(), member=table.member, dim=table.dim, header=is_text
    )
    read_file(path, options)
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        if options.is_truncated or (is_text and file.read() != b"\n"):
            raise DataError("the file is cut short")


def _download(url: str, file: BinaryIO) -> None:
    with contextlib.ExitStack() as stack:
        bars = []

        def on_response(response: Any, **_: Any) -> None:
            stack.callback(response.close)
            if not response.is_redirect:
                size = response.headers.get("content-length", "")
                total = int(size) if size.isdecimal() else None
                bars.append(stack.enter_context(progress(url.rpartition("/")[2], total, "B")))
            elif urlsplit(urljoin(response.url, response.headers["location"])).scheme != "https":
                raise DataError("the server redirects to an address that is not HTTPS")

        def write(piece: bytes) -> None:
            bars[-1](file.write(piece))

        downloader = require("pooch", "Downloading vectors").HTTPDownloader(
            chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS, hooks={"response": on_response}
        )
        downloader(url, SimpleNamespace(write=write, flush=lambda: None), None)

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
from .._utils.optional import require
from .._utils.progress import progress
from .formats import read_file
from .read_options import ReadOptions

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
        """Where its file is kept."""
        return cache_folder("vectors") / self.url.rpartition("/")[2]


def looks_like_name(text: str) -> bool:
    """Whether `text` was meant as the name of published vectors, rightly spelled or not."""
    return bool(re.fullmatch(r"(glove|fasttext|charngram)(\.\w+)*\.\d+[db]", text, re.IGNORECASE))


def locate(name: object) -> Published:
    """The table of that name, once it is known to be in the cache or possible to download."""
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
    """The table's file. It enters the cache only after it has been read to its end."""
    path = table.path
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with require("filelock", "Downloading vectors").FileLock(f"{path}.lock"):  # ranks take turns
        if not path.exists():
            for draft in path.parent.glob(f".{path.name}.*.tmp"):  # of a process that was killed
                draft.unlink(missing_ok=True)
            try:
                with atomic_write(path) as file:
                    _download(table.url, file)
                    file.flush()
                    has_header = table.member is None
                    job = ReadOptions(
                        "the file", (), member=table.member, dim=table.dim, header=has_header
                    )
                    read_file(file.name, job)
                    if has_header and not _ends_a_line(file.name):
                        raise DataError("the file's last line is cut short")
            except (OSError, DataError) as error:
                cause = printable(error).partition(" Was the download")[0][:400].rstrip(".")
                raise DataError(
                    f"Could not download {table.url} ({cause}). Nothing was kept. Try again, or "
                    f"fetch it another way and put it at {printable(path)}."
                ) from error
    return path


def _ends_a_line(path: str) -> bool:
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"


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

"""Published vectors by name, downloaded once."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from .._io.download import download, require_downloader
from .._utils.errors import DataError, UsageError, excerpt, suggestion
from .._utils.folders import cache_folder
from .builder import ReadOptions
from .read import read_file

GLOVE = "https://huggingface.co/stanfordnlp/glove/resolve/main"
FASTTEXT = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki"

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
        require_downloader()
    return found


def fetch(table: Published) -> Path:
    """Return the cached file, downloading it if needed. Only a verified download is kept."""
    if not table.path.exists():  # which needs no lock, so the cache may be read-only
        download(table.url, table.path, lambda name: _verify(name, table))
    return table.path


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

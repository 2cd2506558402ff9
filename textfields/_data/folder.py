"""`read_folder`: a folder for each class, and a file for each text."""

import hashlib
import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._io.source import Source, refuse_dangling_link
from .._io.stream import Stream
from .._io.text import MAX_RECORD, decode_utf8, open_text, refuse_lfs_pointer
from .._utils.atomic import StrPath
from .._utils.checks import check_encoding
from .._utils.errors import DataError, UsageError, excerpt, printable
from .._utils.pickling import pickle_as_public
from .._utils.progress import progress
from .reader import Reader
from .shard import hash_values, split_by_size

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")  # hidden, though not by a dot
_LAYOUT = "Give a folder that has a folder for each class, with a file for each text."


def read_folder(path: StrPath, *, encoding: str = "utf-8") -> Reader:
    """Read a folder for each class and a file for each text, as `{"text", "label"}` dicts.

    Rows are sorted by label, and then by file name. Hidden files and folders are ignored, and so are
    files beside the classes' folders. A text has LF for each line end, and none at its end.

        rows = read_folder("reviews/train")  # reviews/train/pos/1.txt, ...

    Args:
        path: The folder that holds the classes' folders. Their names are the labels.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"read_folder takes the path of one folder; got {excerpt(path)}.")
    encoding = check_encoding(encoding)
    root = os.path.join(os.getcwd(), os.path.expanduser(os.fsdecode(path)))
    names, sizes, digests = _list_texts(root), [], []
    with progress("Indexing", len(names)) as advance:
        for name in names:
            text = _read_text(root, name, encoding)
            refuse_lfs_pointer(text[:64].encode(), printable(name))
            sizes.append(len(text))
            digests.append(_digest(text))
            advance(1)
    return FolderReader(root, encoding, names, sizes, digests)


@pickle_as_public
def _restore_folder(*state: Any) -> "FolderReader":
    return FolderReader(*state)


class FolderReader(Reader):
    """One row for each file. Each text's digest is kept, so that a changed one is noticed."""

    def __init__(
        self, root: str, encoding: str, names: list[str], sizes: list[int], digests: list[str]
    ) -> None:
        self._root, self._encoding = root, encoding
        self._names, self._sizes, self._digests = names, sizes, digests  # a name is "label/file"

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of the folder {excerpt(self._root)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self._root, self._encoding, self._names, self._sizes, self._digests)
        return _restore_folder, state

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return [{"text": self._get_text(at), "label": self._get_label(at)} for at in indices]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        getters = {"text": self._get_text, "label": self._get_label}
        if not set(names) <= getters.keys():
            return None
        return [list(map(getters[name], indices)) for name in names]

    def _get_label(self, index: int) -> str:
        return self._names[index].partition("/")[0]

    def _get_text(self, index: int) -> str:
        text = _read_text(self._root, self._names[index], self._encoding)
        if _digest(text) != self._digests[index]:
            raise DataError(
                f"{self._where(index)} has changed since its folder was opened. Call read_folder again."
            )
        return text

    def _where(self, index: int) -> str:
        return printable(self._names[index])

    def _identity(self) -> str:
        return hash_values("folder", list(map(self._get_label, range(len(self)))), self._digests)

    def _paths(self) -> list[str]:
        return [os.path.join(self._root, name) for name in self._names]

    def _parts(self, size: int) -> list[Any]:
        starts = np.cumsum([0, *self._sizes[:-1]], dtype=np.int64) + np.arange(len(self))
        spans = itertools.pairwise([*split_by_size(starts, size), len(self)])
        lists: tuple[Any, ...] = (self._names, self._sizes, self._digests)
        return [
            FolderReader(self._root, self._encoding, *(x[a:b] for x in lists)) for a, b in spans
        ]


def _list_texts(root: str) -> list[str]:
    """The path of each text within `root`, in the order of the rows."""
    names = []
    for folder in _list_visible(root):
        refuse_dangling_link(folder)
        for entry in _list_visible(folder.path) if folder.is_dir() else ():
            name = f"{folder.name}/{entry.name}"
            if not entry.is_file():
                raise DataError(f"{printable(name)} is not a file, so it is no text.", hint=_LAYOUT)
            names.append(name)
    if not names:
        raise DataError(f"{printable(root)} has no folder with files in it.", hint=_LAYOUT)
    return names


def _list_visible(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            found = sorted(entries, key=lambda entry: entry.name)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{printable(folder)} cannot be listed: {reason}.", hint=_LAYOUT) from None
    return [e for e in found if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]


def _read_text(root: str, name: str, encoding: str) -> str:
    label = printable(name)
    with Source(os.path.join(root, name), label).opened() as file:
        content = open_text(Stream(file.read), label, encoding).read(MAX_RECORD + 1)
    if len(content) > MAX_RECORD:
        raise DataError(f"{label} is over {MAX_RECORD >> 20} MiB, the limit for a text. Divide it.")
    return decode_utf8(content, label, 1).replace("\r\n", "\n").rstrip("\n")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]

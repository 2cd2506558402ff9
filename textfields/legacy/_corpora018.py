"""0.18's interface to the corpora: a function for each, which gives a DataPipe for each split."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, NoReturn

import torch.hub
from torch.utils.data import IterDataPipe

from .._data.read import read_lines
from .._utils.atomic import atomic_write
from .._utils.checks import check_choice
from .._utils.errors import UsageError, excerpt
from ._corpora import CORPORA, find_file
from ._files import iter_entries

_SENTIMENTS = {"neg": 1, "pos": 2}


@dataclasses.dataclass(eq=False, repr=False)
class _Split(IterDataPipe[Any]):
    """One split's rows. As in torchtext, nothing is read or downloaded before the first pass."""

    name: str
    split: str
    folder: Path
    downloads: Mapping[str, str | None]
    exts: Sequence[str] | None

    def __len__(self) -> NoReturn:
        raise UsageError(  # a TypeError, as `list` and a DataLoader expect
            f'{self.name} has no length: "0.18" serves programs for torchtext 0.14 and later. For an '
            "earlier one, put list(...) around the corpus, and note that IMDB's labels are 1 and 2 "
            'here, not "neg" and "pos".'
        )

    def __iter__(self) -> Iterator[Any]:
        corpus = CORPORA[self.name]
        file = corpus.files[self.split]
        if self.name == "IMDB":
            corpus = dataclasses.replace(corpus, dirname="aclImdb_v1")
            exts = [os.sep + label for label in _SENTIMENTS]
            path = find_file(corpus, self.folder, file, self.downloads, exts, _gather_reviews)
            for label, number in _SENTIMENTS.items():
                yield from ((number, line) for line in read_lines(Path(path, label)))
        elif self.exts:
            path = find_file(corpus, self.folder, file, self.downloads, self.exts)
            yield from corpus.read(path, self.exts)
        else:
            yield from corpus.read(find_file(corpus, self.folder, file, self.downloads))


def _gather_reviews(archive: Path) -> None:
    """Write 0.18's form of IMDB: a file for each split and label, in the archive's order."""
    reviews: dict[tuple[str, ...], list[bytes]] = {}
    for name, content in iter_entries(archive):
        match PurePosixPath(name).parts[-3:]:
            case ("train" | "test" as split, "neg" | "pos" as label, file) if content:
                if not file.startswith("."):
                    lines = b"".join(content).splitlines()
                    reviews.setdefault((split, label), []).extend(filter(None, lines))
    for place, lines in reviews.items():
        with atomic_write(archive.parent.joinpath("aclImdb_v1", *place)) as output:
            output.write(b"\n".join(lines))


def fill_corpus_module(module: ModuleType, name: str) -> Callable[..., Any]:
    """Give a module such as `torchtext.datasets.multi30k` its names, and return its function.

    The function reads `URL` and `MD5` from the module, because programs set them to use a mirror.
    """
    corpus = CORPORA[name]
    for key, values in {"URL": [*corpus.downloads], "MD5": [*corpus.downloads.values()]}.items():
        by_split = dict(zip(corpus.files, values, strict=False))
        setattr(module, key, by_split if len(values) > 1 else values[0])

    def open_split(root: Any, split: str, exts: Sequence[str] | None) -> IterDataPipe[Any]:
        check_choice("split", split, (*corpus.files,))
        url, checksum = (v if isinstance(v, str) else v[split] for v in (module.URL, module.MD5))
        home = Path(torch.hub.get_dir()).with_name("text") if root is None else Path(root)
        pipe = _Split(name, split, home.expanduser() / "datasets" / name, {url: checksum}, exts)
        # These let a DataLoader shuffle the rows, and share them among its workers.
        shared: IterDataPipe[Any] = pipe.shuffle().set_shuffle(False).sharding_filter()
        return shared

    def load(
        root: Any = None, split: str | Sequence[str] = (*corpus.files,), **options: Any
    ) -> Any:
        """Return the rows of one split, or a tuple of them for several.

        Args:
            root: The folder that holds `datasets`. The default is `text` in torch's cache folder.
            split: The name of a split, or a tuple of names.
            **options: For Multi30k, `language_pair`, which is `("de", "en")` by default.
        """
        exts = None
        if corpus.kind == "parallel":
            exts = [f".{language}" for language in options.pop("language_pair", ("de", "en"))]
            if sorted(exts) != [".de", ".en"]:
                raise UsageError("language_pair must be ('de', 'en') or ('en', 'de').")
        if options:
            raise UsageError(f"{name} has no option {excerpt(next(iter(options)))} in 0.18.")
        if isinstance(split, str):
            return open_split(root, split, exts)
        return tuple(open_split(root, one, exts) for one in split)

    load.__name__ = load.__qualname__ = name
    load.__module__ = module.__name__
    setattr(module, name, load)
    return load

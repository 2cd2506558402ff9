"""From a fuzzer's bytes to choices and files, and the rule on what may come out."""

import bz2
import contextlib
import gzip
import importlib
import io
import lzma
import tarfile
import zipfile

from textfields import TextFieldsError
from textfields._io import source
from textfields._io.stream import _ZSTD

source._TICK_SECONDS = 0  # or a reader would wait for each file, as it was only just written


@contextlib.contextmanager
def only_our_errors():
    """Pass over an error of ours, unless it only wraps a runaway allocation."""
    try:
        yield
    except TextFieldsError as error:
        cause = error
        while cause := cause.__cause__ or cause.__context__:
            if isinstance(cause, MemoryError):
                raise cause from None


class Choices:
    """Reads from the front, with zeros past the end, so that a seed is easy to spell."""

    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def below(self, limit):
        return int.from_bytes(self.take(1 if limit <= 256 else 2), "little") % limit

    def pick(self, options):
        return options[self.below(len(options))]

    def rest(self):
        return self.take(len(self.data))


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()[: 2048 + len(content) // 512 * 512]


COMPRESSORS = [
    lambda content: gzip.compress(content, 1, mtime=0),
    lambda content: bz2.compress(content, 1),
    lambda content: lzma.compress(content, preset=0),
    lambda content: importlib.import_module(_ZSTD).compress(content),
]


def packed(choices, packers):
    """The rest of the input. Some is packed after it was mutated, so that checksums hold."""
    way, content = choices.below(32) - 1, choices.rest()
    return packers[way](content) if 0 <= way < len(packers) else content


def written(path, content):
    """A new file each time: an earlier one may still be mapped."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    return path

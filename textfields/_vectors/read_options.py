"""One reading of one file: what was asked for, and what there is to say about the file."""

import dataclasses
from collections.abc import Collection

from .._utils.errors import DataError

BLOCK = 1 << 20
MAX_DIM = 1 << 16
MAX_LINE = 4 << 20
MAX_WORD = 1 << 16


@dataclasses.dataclass
class ReadOptions:
    """The options of `Vectors.read`, checked, with the file's name and the remarks on it so far."""

    label: str
    wanted: Collection[str] | None = None  # None for all
    spelled: Collection[str] = ()  # those of `wanted` that n-grams may stand in for
    lower_fallback: bool = False
    member: str | None = None
    partial: bool = False
    encoding: str = "utf-8"
    dim: int | None = None
    header: bool | None = None
    remarks: list[str] = dataclasses.field(default_factory=list)
    is_cut: bool = False

    def error(self, message: str, place: str = "") -> DataError:
        """The error for a fault of the file, at a place such as 'line 7'."""
        return DataError(f"{self.label}{place and ', '}{place}: {message}")

    def cut(self, cause: str, place: str = "", hint: str = "") -> None:
        """Refuse a file that ends too soon, unless what is there was asked for."""
        if not self.partial:
            raise self.error(
                f"{cause}. Was the download cut short? Fetch the file again, or read what is there "
                f"with Vectors.read(path, partial=True).{hint}",
                place,
            ) from None
        self.is_cut = True

    def check_dim(self, dim: int) -> None:
        """Refuse a width, found in the file, that is past the limit or not the one asked for."""
        if not 1 <= dim <= MAX_DIM:
            raise self.error(f"vectors can have from 1 to {MAX_DIM:,} dimensions, not {dim:,}.")
        if self.dim not in (None, dim):
            raise self.error(f"its vectors have {dim} dimensions, not dim={self.dim}. Drop dim.")

"""`EncodedRows`: what lies between fields and batches, whether it is live, stored or a view."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._arrays.ragged import Array
from .encoded_batch import EncodedBatch
from .encoder import Encoder

Indices = Sequence[int] | Array


class Form(NamedTuple):
    """What kind of rows these are. A view passes it on."""

    names: Sequence[str]
    """The outputs that `take` can give."""

    sequences: Sequence[str]
    """Those that have lengths of their own, in the schema's order."""

    num_sources: int | None = None
    """With windows, how many source rows there are. None means that each row is its own source."""

    is_packed: bool = False

    @property
    def has_windows(self) -> bool:
        """Whether several rows may come from one source row."""
        return self.num_sources is not None


class EncodedRows(ABC):
    """Rows that give their outputs, unpadded, by index. Loaders, collators and caches read only these."""

    form: Form

    is_sampled = False
    """Whether a sample may stand in for an `identity`. A user's dataset may be slow or random."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        """At least these outputs of the rows at `indices`.

        Source rows are those indices, except that a stored window has the number of its text.
        """

    def check(self, encoder: Encoder) -> None:  # noqa: B027
        """Refuse rows that these fields and steps would not make, or whose file has changed."""

    def lengths(self, names: Sequence[str]) -> Array | None:
        """Each row's length in each of these outputs, if that is known without encoding."""
        return None

    def identity(self) -> str | None:
        """A digest of the files that the rows came from, if they did."""
        return None

    def where(self, source_row: int) -> str:
        """A source row's place, for errors."""
        return f"row {source_row}"

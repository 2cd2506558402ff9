"""How much a stranger's file may ask of us, and the errors for one that is damaged or too much."""

from ..._utils.errors import StateError

MAX_DEPTH = 1000
MAX_INSTRUCTIONS = 100_000_000  # also the highest memo index
MAX_NODES = 5_000_000
MAX_VALUE_BYTES = 4 << 30
MAX_LINE_BYTES = 64 << 20
MAX_FOUND = 1000
MAX_TOKENS = 10_000_000
MAX_TEXT_BYTES = 256 << 20
MAX_GROWTH = 32


def damaged(cause: str) -> StateError:
    """The error for a file that cannot be what it claims to be."""
    return StateError(
        f"it is damaged, or was not written by torch.save, pickle or dill: {cause}. "
        "Download or copy it again, in binary mode."
    )


def too_much(what: str) -> StateError:
    """The error for a file past a limit."""
    return StateError(
        f"{what}, which is the limit. If you trust the file, load it with the program that wrote "
        "it, and save the fields alone."
    )


def too_deep() -> StateError:
    """The error for nesting past the limit."""
    return too_much(f"its objects are nested more than {MAX_DEPTH:,} deep")


class Budget:
    """Keeps work in proportion to the file, in which two bytes can refer to a huge object again."""

    def __init__(self, file_size: int) -> None:
        self._left = MAX_GROWTH * file_size + (1 << 20)

    def spend(self, amount: int) -> None:
        """Count bytes or items that are about to be made or visited."""
        self._left -= amount
        if self._left < 0:
            raise too_much(f"it would unfold to more than {MAX_GROWTH} times its size")

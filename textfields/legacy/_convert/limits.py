"""Resource limits for untrusted files, and the errors for a damaged or oversized one."""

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


def damaged_error(cause: str) -> StateError:
    """Make the error for a malformed file."""
    return StateError(
        f"it is damaged, or was not written by torch.save, pickle or dill: {cause}. "
        "Download or copy it again, in binary mode."
    )


def limit_error(what: str) -> StateError:
    """The error for a file past a limit."""
    return StateError(
        f"{what}, which is the limit. If you trust the file, load it with the program that wrote "
        "it, and save the fields alone."
    )


def depth_error() -> StateError:
    """The error for nesting past the limit."""
    return limit_error(f"its objects are nested more than {MAX_DEPTH:,} deep")


class Budget:
    """Bounds the work by the file's size, since a two-byte reference can repeat a huge object."""

    def __init__(self, file_size: int) -> None:
        self._left = MAX_GROWTH * file_size + (1 << 20)

    def spend(self, amount: int) -> None:
        """Count bytes or items that are about to be made or visited."""
        self._left -= amount
        if self._left < 0:
            raise limit_error(f"it would expand to more than {MAX_GROWTH} times its size")

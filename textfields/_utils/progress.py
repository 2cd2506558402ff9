"""Progress bars for long work: shown on a terminal or in a notebook, silent elsewhere."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator

from .errors import printable

_DELAY_SECONDS = 1.0


@contextlib.contextmanager
def progress(
    label: str, total: int | None, unit: str = "rows"
) -> Iterator[Callable[[int], object]]:
    """Give a function to call with each amount of work done. Use the unit 'B' for bytes."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    try:
        bars = importlib.import_module("tqdm.auto") if watched else None
    except ImportError:  # a serving image need not have tqdm
        bars = None
    if bars is None:
        yield lambda amount: None
        return
    with bars.tqdm(
        desc=printable(label),
        total=total,
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=True,
        delay=_DELAY_SECONDS,
        leave=False,
    ) as bar:
        yield bar.update

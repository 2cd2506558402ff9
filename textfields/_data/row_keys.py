"""The key of the row that is being read, which seeds `row_rng`."""

import contextvars
import functools

import numpy as np

from .._utils.context import set_within
from .._utils.rng import random_step_error

RowKey = tuple[int, ...]
# Annotations are quoted, since NumPy imports its slow `random` at the first use.
_row_key: "contextvars.ContextVar[RowKey | np.random.Generator | None]" = contextvars.ContextVar(
    "textfields.row_key", default=None
)
# The name of the step that a field is running, for `row_rng` to refuse.
running_step = contextvars.ContextVar("textfields.running_step", default="")
epoch_key: contextvars.ContextVar[RowKey | None] = contextvars.ContextVar(
    "textfields.epoch_key", default=None
)


# Within `keyed_row(key)`, `row_rng()` is seeded by `key`. Within `keyed_epoch((seed, epoch))`, each
# row that is fetched from a map-style dataset gets a key of its own.
keyed_row = functools.partial(set_within, _row_key)
keyed_epoch = functools.partial(set_within, epoch_key)


def row_rng() -> "np.random.Generator":
    """Return a generator for the row being read, seeded by the Loader's seed, the epoch and the row.

    Call it inside a dataset's `__getitem__`, so that augmentation differs by row and epoch and
    repeats on resume, with any number of workers. Further calls for the same row continue the same
    sequence. Outside a Loader, as in `dataset[0]`, it is seeded by the operating system.

        def __getitem__(self, index):
            return [word for word in self.rows[index] if row_rng().random() > 0.1]
    """
    key = _row_key.get()
    if step := running_step.get():
        raise random_step_error(step)
    if key is None or isinstance(key, np.random.Generator):
        return np.random.default_rng(key)
    generator = np.random.default_rng(np.random.SeedSequence(key[0], spawn_key=key[1:]))
    _row_key.set(generator)
    return generator

"""Copying out of a memory-mapped file that another process may cut short."""

import os

import numpy as np

from .._arrays.ragged import Array


def copy_mapped(source: Array) -> Array:
    """A copy of a flat array of bytes. Raise OSError if its file no longer has them.

    Touching such a page would kill the process with SIGBUS. The kernel reports it as an error
    instead when it does the copying, so the bytes go through a pipe.
    """
    if os.name == "nt":  # where a mapped file cannot be cut
        return source.copy()
    copy, done, pipe = np.empty_like(source), 0, os.pipe()
    with open(pipe[0], "rb") as reader, open(pipe[1], "wb") as writer:
        os.set_blocking(writer.fileno(), False)  # so that it takes only what fits
        while done < len(source):
            size = os.write(writer.fileno(), source[done:].data)
            done += reader.readinto(copy[done : done + size].data)
    return copy

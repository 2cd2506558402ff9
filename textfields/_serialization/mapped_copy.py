"""Copying out of a memory-mapped file that another process may cut short."""

import contextlib
import importlib
import os

import numpy as np

from .._arrays.ragged import Array

_PIECE = 1 << 20


def copy_mapped(source: Array) -> Array:
    """A copy of a flat array of bytes. Raise OSError if its file no longer has them.

    Touching such a page would kill the process with SIGBUS. The kernel reports it as an error
    instead when it does the copying, so the bytes go through a pipe.
    """
    if os.name == "nt":  # where a mapped file cannot be cut
        return source.copy()
    copy, done = np.empty_like(source), 0
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)  # so that it takes only what fits
        with contextlib.suppress(AttributeError, OSError):  # Linux only: fewer, larger pieces
            fcntl = importlib.import_module("fcntl")
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIECE)
        while done < len(source):
            stop = done + os.write(writer, source[done : done + _PIECE].data)
            while done < stop:
                done += os.readv(reader, [copy[done:stop].data])
    finally:
        os.close(reader)
        os.close(writer)
    return copy

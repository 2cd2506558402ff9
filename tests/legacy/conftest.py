import runpy
import socket

import pytest
from small_corpora import OFFLINE, make_archives, serve

_getaddrinfo = runpy.run_path(str(OFFLINE / "sitecustomize.py"))["getaddrinfo"]


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Corpora have default addresses, here and in torchtext, which no test may reach."""
    monkeypatch.setattr(socket, "getaddrinfo", _getaddrinfo)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server():
    """Serves the small corpora on loopback. It has `url`, `files` and `requests`."""
    with serve(make_archives()) as running:
        yield running

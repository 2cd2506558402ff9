"""On `PYTHONPATH`, this keeps a process from looking up any host but the loopback address."""

import os
import socket

_getaddrinfo = socket.getaddrinfo


def getaddrinfo(host, *args, **options):
    if host != "127.0.0.1":
        raise AssertionError(f"a test tried to reach {host}")
    return _getaddrinfo(host, *args, **options)


if __name__ == "sitecustomize":
    socket.getaddrinfo = getaddrinfo
    os.environ["no_proxy"] = "*"

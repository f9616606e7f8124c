"""Collectives between two ranks that block and fail as gloo's do, without the seconds that importing torch takes.

The tests install this file as distributed_c10d.py, which is how trainwatch recognizes a collective.
"""

import atexit
import contextlib
import os
import socket
import sys
import threading
import time
import traceback

SOCKET_FILE = "ranks.sock"
MESSAGE_BYTES = 2
EXIT_S = 1  # A process with torch is slow to exit, so a launcher sees the rank that failed first end first.


def connect(rank):
    """Returns the connection to the other rank. From now on a traceback names the rank, as it does under torch."""

    def print_with_rank(*error):
        lines = "".join(traceback.format_exception(*error)).splitlines(keepends=True)
        sys.stderr.write("".join(f"[rank{rank}]: {line}" for line in lines))

    sys.excepthook = print_with_rank
    if rank == 0:
        with contextlib.suppress(FileNotFoundError):
            os.remove(SOCKET_FILE)
        with socket.create_server(SOCKET_FILE, family=socket.AF_UNIX) as server:
            return server.accept()[0]
    peer = socket.socket(socket.AF_UNIX)
    while peer.connect_ex(SOCKET_FILE):
        time.sleep(0.05)
    return peer


def all_reduce(peer, flag):
    """Returns whether the flag is set on either rank."""
    return _exchange(peer, b"r", flag) or flag


def barrier(peer):
    _exchange(peer, b"b", False)


def _exchange(peer, operation, flag):
    answer = b""
    with contextlib.suppress(ConnectionError):
        peer.sendall(operation + bytes([flag]))
        answer = peer.recv(MESSAGE_BYTES)
    if not answer:
        atexit.register(time.sleep, EXIT_S)
        raise RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:29500")
    if not answer.startswith(operation):
        never = threading.Lock()
        never.acquire()
        never.acquire()  # Ranks in different collectives wait for ever.
    return bool(answer[1])

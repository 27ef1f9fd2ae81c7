"""A private connection for each request to another process.

A client passes one end of a new pipe over a control socket. Threads and forked processes can share
that socket without a lock, and an interrupted request leaves no reply for the next one to read.
The fork server runs this file on its own, so it imports only the standard library.
"""

import socket
from multiprocessing.connection import Connection, Pipe

MAX_DESCRIPTORS = 3


def connect(control: socket.socket, *descriptors: int) -> Connection:
    """Open a connection to the process behind `control`, and pass it `descriptors`."""
    client_end, server_end = Pipe()
    with server_end:
        socket.send_fds(control, [b"."], [server_end.fileno(), *descriptors])
    return client_end


def accept(control: socket.socket) -> tuple[Connection, list[int]]:
    """Wait for the next connection and its descriptors. Raises EOFError if no client is left."""
    _, descriptors, _, _ = socket.recv_fds(control, 1, MAX_DESCRIPTORS)
    if not descriptors:
        raise EOFError
    return Connection(descriptors[0]), descriptors[1:]

"""`bridge.py FD HOST PORT`: runs inside the node, and relays a listening socket that was opened on the host.

This is the only route into the cluster. A pod cannot use it to reach the host.
"""

import contextlib
import socket
import sys
from threading import Thread


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def connect(address: tuple[str, int]) -> socket.socket:
    """Tries again after a timeout, because the cluster's DNS server can be slow on a busy machine."""
    for _ in range(5):
        try:
            return socket.create_connection(address, timeout=10)
        except OSError as error:
            if not isinstance(error, TimeoutError) and error.errno != socket.EAI_AGAIN:
                raise
    raise TimeoutError(address)


def relay(client: socket.socket, address: tuple[str, int]) -> None:
    with client, contextlib.suppress(OSError), connect(address) as server:
        server.settimeout(None)
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = Thread(target=copy, args=(client, server))
        upstream.start()
        copy(server, client)
        upstream.join()


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    while True:
        Thread(target=relay, args=(listener.accept()[0], (sys.argv[2], int(sys.argv[3])))).start()

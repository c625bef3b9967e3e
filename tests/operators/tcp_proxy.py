"""A TCP proxy on loopback, with which a test drops a client's connections to the test's own server."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    def __init__(self, host, port):
        self._server = (host, port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.is_accepting = True
        self.drops = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.drop_connections()

    @property
    def is_in_use(self):
        return bool(self._sockets)

    def drop_connections(self):
        sockets, self._sockets = self._sockets, []
        self.drops += bool(sockets)
        for each in sockets:
            _shut_down(each)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                client, _ = self._listener.accept()
                if not self.is_accepting:
                    client.close()
                    continue
                server = socket.create_connection(self._server)
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with suppress(OSError), source:
        while data := source.recv(1 << 16):
            target.sendall(data)
    _shut_down(target)


def _shut_down(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

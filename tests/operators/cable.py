"""A TCP relay on loopback that a test can cut, to drop a client's connections to its own server."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, host, port):
        self._server = (host, port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.plugged = True
        self.cuts = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    @property
    def is_in_use(self):
        return bool(self._sockets)

    def cut(self):
        sockets, self._sockets = self._sockets, []
        self.cuts += bool(sockets)
        for each in sockets:
            _hang_up(each)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                near, _ = self._listener.accept()
                if not self.plugged:
                    near.close()
                    continue
                far = socket.create_connection(self._server)
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with suppress(OSError), source:
        while data := source.recv(1 << 16):
            target.sendall(data)
    _hang_up(target)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

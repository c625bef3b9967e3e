"""What the test servers share: a port, a process that is stopped again, a certificate, and a command line."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as probe:
        return probe.getsockname()[1]


def listens(host, port):
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


@contextmanager
def process(command, log, ready, **options):
    """Run a server in a process group of its own, from when `ready()` is true."""
    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        server = subprocess.Popen([str(word) for word in command], start_new_session=True, **streams, **options)
    try:
        deadline = time.monotonic() + 600
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.1)
        yield server
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            server.terminate()
            server.wait(2)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class _WebServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on purpose.
            super().handle_error(request, client_address)


@contextmanager
def web_server(handler, host, port, tls=None):
    """Serve on a thread, and give the address."""
    with _WebServer((host, port), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{host}:{server.server_port}"
        finally:
            server.shutdown()


def certificate(folder, host):
    """A self-signed certificate, which is therefore its own CA, and its key. Existing ones are kept."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    if not cert.exists():
        name = f"IP:{host}" if host.replace(".", "").isdigit() else f"DNS:{host}"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=test"
        more = ["-addext", f"subjectAltName={name}", "-keyout", key, "-out", cert]
        subprocess.run([*command.split(), *more], check=True, capture_output=True, timeout=60)
    return cert, key


def main(serve):
    """Run `serve` as a program until it is told to stop."""
    parser = argparse.ArgumentParser(description=serve.__doc__)
    parser.add_argument("folder", type=Path, help="for the server's data, settings and log")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), serve(arguments.folder.resolve(), arguments.host, arguments.port) as server:
        print(server, flush=True)
        signal.pause()

"""A real git server: `git http-backend` behind TLS and a password, and OpenSSH's sshd.

It needs only Python and git, so that it also runs in a pod:

    python git.py ROOT CREDENTIALS [PORT]

serves ROOT/dags.git on every address, with a folder that `make_credentials` filled. While the file ROOT/down exists,
it drops every connection.
"""

import base64
import getpass
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_ISOLATED = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def _run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=120, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout.strip()


def make_credentials(folder, *host_names):
    """`username`, `password` and `ca.crt` for clients, and `tls.key` for the server, which is its own CA."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "username").write_text("podyard")
    (folder / "password").write_text(f"{secrets.token_hex(12)} %s$HOME'\"@:/\\n")
    names = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in host_names)])
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "tls.key"]
    certificate = ["-days", 365, "-subj", "/CN=git", "-addext", f"subjectAltName={names}", "-out", folder / "ca.crt"]
    _run("openssl", "req", "-x509", *key, *certificate)
    return folder


def _login(credentials):
    pair = b":".join((credentials / name).read_bytes() for name in ("username", "password"))
    return f"Basic {base64.b64encode(pair).decode()}"


class _Handler(BaseHTTPRequestHandler):
    timeout = 60

    def handle(self):
        if not (self.server.root / "down").exists():
            super().handle()

    def do_GET(self):
        body = self._body()
        if self.headers["Authorization"] != _login(self.server.credentials):
            return self._answer(401, ['WWW-Authenticate: Basic realm="git"'], b"")
        path, _, query = self.path.partition("?")
        request = {
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "podyard",
            "REQUEST_METHOD": self.command,
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=body, env=_ISOLATED | request, stdout=subprocess.PIPE, timeout=120
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = head.decode().splitlines()
        status = next((int(line.split()[1]) for line in headers if line.startswith("Status:")), 200)
        return self._answer(status, headers, content)

    do_POST = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def _answer(self, status, headers, content):
        self.send_response(status)
        for header in [*headers, f"Content-Length: {len(content)}"]:
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _listen(root, credentials, address):
    if not (root / "dags.git").exists():
        _run("git", "init", "--bare", "--initial-branch=main", root / "dags.git", env=_ISOLATED)
        _run("git", "-C", root / "dags.git", "config", "uploadpack.allowFilter", "true", env=_ISOLATED)
    server = ThreadingHTTPServer(address, _Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(credentials / "ca.crt", credentials / "tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.root, server.credentials = root, credentials
    return server


@dataclass
class GitServer:
    root: Path
    url: str
    credentials: Path

    @contextmanager
    def down(self):
        (self.root / "down").touch()
        try:
            yield
        finally:
            (self.root / "down").unlink()


@contextmanager
def git_server(root):
    credentials = make_credentials(root / "credentials")
    with _listen(root, credentials, ("127.0.0.1", 0)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield GitServer(root, f"https://127.0.0.1:{server.server_port}/dags.git", credentials)
        finally:
            server.shutdown()


@contextmanager
def ssh_access(server):
    """The same repository over SSH, with `ssh-privatekey` and `known_hosts` as its credentials."""
    from tools.stack.shell import wait_for
    from tools.stack.tools import program

    sshd, folder = program("sshd"), server.root / "ssh"
    folder.mkdir()
    for name in ("host", "ssh-privatekey"):
        _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile {folder}/pid\n"
        f"AuthorizedKeysFile {folder}/ssh-privatekey.pub\nAuthenticationMethods publickey\nStrictModes no\n"
        'DisableForwarding yes\nAcceptEnv GIT_PROTOCOL\nForceCommand git-shell -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([sshd, "-D", "-f", folder / "config", "-E", folder / "log"]) as process:
        try:
            wait_for("sshd", (folder / "pid").exists, 30, interval=0.05)
            yield GitServer(server.root, f"ssh://{getpass.getuser()}@127.0.0.1:{port}{server.root}/dags.git", folder)
        finally:
            process.terminate()


class Author:
    """Someone with a working copy in `folder`, who pushes over HTTPS."""

    def __init__(self, url, credentials, folder):
        self.url, self.folder = url, folder
        self.environment = _ISOLATED | {
            "GIT_SSL_CAINFO": str(credentials / "ca.crt"),
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: {_login(credentials)}",
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return _run("git", *identity, *arguments, cwd=self.folder, env=self.environment)

    def pull(self):
        if self.git("ls-remote", self.url, "refs/heads/main"):
            self.git("fetch", self.url, "main")
            self.git("reset", "--hard", "FETCH_HEAD")

    def push(self, changes, ref="refs/heads/main", force=False):
        """Commit and push. A path's new content is text, bytes, a folder to copy in its place, or None to remove it."""
        for name, content in changes.items():
            path = self.folder / name
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copytree(content, path, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            elif content is not None:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Change DAGs")
        self.git("push", self.url, f"{'+' if force else ''}HEAD:{ref}")
        return self.git("rev-parse", "HEAD")


if __name__ == "__main__":
    _listen(Path(sys.argv[1]), Path(sys.argv[2]), ("", int(sys.argv[3]) if sys.argv[3:] else 8443)).serve_forever()

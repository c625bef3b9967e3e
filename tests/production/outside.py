"""Runs the servers that a production install has outside its cluster, at the node's address.

They are PostgreSQL, PgBouncer and S3 with TLS from a private CA, a registry with a password, and Traefik as the ingress
controller. Run as a module inside the node, this serves the first four until it gets SIGTERM.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tools.servers import postgres, s3
from tools.servers.running import certificate, listens, process
from tools.stack.embedded import lifecycle
from tools.stack.embedded.config import HOME, NODE_IP
from tools.stack.shell import ROOT, StackError, run, wait_for
from tools.stack.tools import install_debian, program

FOLDER = HOME / "outside"
POSTGRES = postgres.Postgres(NODE_IP, 5432)
POOLER = postgres.Postgres(NODE_IP, 6432)
S3_PORT, INGRESS_PORT = 9000, 8443
# Only on loopback does containerd take a registry that has no TLS.
REGISTRY, REGISTRY_LOGIN = "localhost:5000", "puller:registry-test-password"
_REGISTRY_LOGIN_HASHED = "puller:$2b$04$ncfRU8SFmAeGUzDmM5e5a.f/W5AKVRT7OU5cLiA.q33LTNomlqSSi"


def start():
    if (FOLDER / "ready").exists():
        return
    install_debian("postgres", "pgbouncer", "docker-registry")
    program("weed")
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / "log").open("w") as log:
        command = [*lifecycle.enter(), "env", "-C", ROOT, sys.executable, "-m", __name__]
        servers = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    wait_for("the servers outside", lambda: (FOLDER / "ready").exists() or servers.poll() is not None, 400)
    if servers.poll() is not None:
        raise StackError((FOLDER / "log").read_text())


def stop():
    run(*lifecycle.enter(), "sh", "-c", f"kill {(FOLDER / 'ready').read_text()}")
    (FOLDER / "ready").unlink()


def ca_certificate():
    return (FOLDER / "cert.pem").read_text()


def bucket_server():
    return s3.S3(f"http://127.0.0.1:{lifecycle.bridge(NODE_IP, S3_PORT)}")


def database_url(name):
    return postgres.Postgres("127.0.0.1", lifecycle.bridge(NODE_IP, POSTGRES.port)).url(name)


@contextmanager
def _pooler(tls):
    # It refuses to run as root, and another user could not enter root's folder.
    with tempfile.TemporaryDirectory() as name:
        files = {
            "users": f'"{POOLER.user}" "{POOLER.password}"\n',
            "crt": tls[0].read_text(),
            "key": tls[1].read_text(),
        }
        files["ini"] = f"""
[databases]
* = host={NODE_IP} port={POSTGRES.port}
[pgbouncer]
listen_addr = {NODE_IP}
listen_port = {POOLER.port}
unix_socket_dir =
pool_mode = transaction
auth_type = scram-sha-256
auth_file = users
client_tls_sslmode = require
client_tls_cert_file = crt
client_tls_key_file = key
server_tls_sslmode = require
"""
        os.chown(name, 65534, 65534)
        for file, text in files.items():
            Path(name, file).write_text(text)
        command, log = [program("pgbouncer"), "ini"], FOLDER / "pgbouncer.log"
        with process(command, log, lambda: listens(NODE_IP, POOLER.port), cwd=name, user=65534):
            yield


def _registry(data):
    (FOLDER / "htpasswd").write_text(_REGISTRY_LOGIN_HASHED)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(data / "registry")}},
        "http": {"addr": "127.0.0.1:5000"},
        "auth": {"htpasswd": {"realm": "test", "path": str(FOLDER / "htpasswd")}},
    }
    (FOLDER / "registry.yml").write_text(json.dumps(config))
    command = [program("docker-registry"), "serve", FOLDER / "registry.yml"]
    return process(command, FOLDER / "registry.log", lambda: listens("127.0.0.1", 5000))


@contextmanager
def ingress_controller():
    """Runs Traefik and yields its loopback port. It runs only briefly, because it takes much CPU under emulation."""
    options = [f"--entrypoints.web.address={NODE_IP}:{INGRESS_PORT}", "--entrypoints.web.http.tls=true"]
    options += [
        "--providers.kubernetesingress.namespaces=prod",
        "--providers.kubernetesingress.disableclusterscoperesources",
    ]
    options += ["--global.checknewversion=false", "--global.sendanonymoususage=false"]
    environment = os.environ | {"KUBECONFIG": str(HOME / "node.kubeconfig")}
    port = lifecycle.bridge(NODE_IP, INGRESS_PORT)

    def routes():
        with suppress(httpx.TransportError):
            address, host = f"https://127.0.0.1:{port}/airflow/api/v2/version", {"Host": "airflow.test"}
            return httpx.get(address, headers=host, verify=False, trust_env=False).is_success

    with process(
        [*lifecycle.enter()[:4], program("traefik"), *options], FOLDER / "traefik.log", routes, env=environment
    ):
        yield port


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        tls, data = certificate(FOLDER, NODE_IP), Path(running.enter_context(tempfile.TemporaryDirectory(dir=FOLDER)))
        servers = [postgres.serve(FOLDER, NODE_IP, POSTGRES.port, tls=tls), _pooler(tls), _registry(data)]
        list(pool.map(running.enter_context, [*servers, s3.serve(data, NODE_IP, S3_PORT, tls)]))
        (FOLDER / "ready").write_text(str(os.getpid()))
        signal.pause()

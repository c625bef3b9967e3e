"""A real Vault with TLS, that can be sealed, and whose audit log counts its requests."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import hvac

from tools.servers.running import certificate, free_port, listens, process
from tools.stack.tools import program


@dataclass
class Vault:
    url: str
    ca_file: Path
    root: hvac.Client
    unseal_key: str
    audit_log: Path

    def put(self, path, mount="secret", **fields):
        self.root.write_data(f"{mount}/data/{path}", data={"data": fields})

    def apply(self, script):
        """Run the output of `podyard secrets policy`, as an operator does."""
        environment = {
            "PATH": os.pathsep.join([str(program("vault").parent), os.defpath]),
            "VAULT_ADDR": self.url,
            "VAULT_CACERT": str(self.ca_file),
            "VAULT_TOKEN": self.root.token,
        }
        subprocess.run("sh", input=script, text=True, env=environment, check=True, capture_output=True, timeout=240)

    def approle(self, role):
        """The environment that logs in as this role."""
        return {
            "VAULT_ROLE_ID": self.root.auth.approle.read_role_id(role)["data"]["role_id"],
            "VAULT_SECRET_ID": self.root.auth.approle.generate_secret_id(role)["data"]["secret_id"],
        }

    def stored_tokens(self):
        return set(self.root.auth.token.list_accessors()["data"]["keys"])

    @contextmanager
    def recording(self):
        """Gives a list that, after the block, holds the path of each request made in it."""
        start, paths = self.audit_log.stat().st_size, []
        yield paths
        entries = map(json.loads, self.audit_log.read_bytes()[start:].splitlines())
        paths += [entry["request"]["path"] for entry in entries if entry["type"] == "request"]

    def unseal(self):
        self.root.sys.submit_unseal_key(self.unseal_key)


@contextmanager
def serve(folder):
    """Serves Vault with KV version 2 at `secret/`, KV version 1 at `old/`, and AppRole."""
    port, (cert, key) = free_port(), certificate(folder, "127.0.0.1")
    listener = {"address": f"127.0.0.1:{port}", "tls_cert_file": str(cert), "tls_key_file": str(key)}
    config = {
        "storage": {"inmem": {}},
        "listener": {"tcp": listener},
        "disable_mlock": True,
        "disable_clustering": True,
        "reporting": {"license": {"enabled": False}},
    }
    (folder / "vault.json").write_text(json.dumps(config))
    command = [program("vault"), "server", "-config", folder / "vault.json"]
    with process(command, folder / "vault.log", lambda: listens("127.0.0.1", port), env={"HOME": str(folder)}):
        root = hvac.Client(f"https://127.0.0.1:{port}", verify=str(cert), timeout=120)
        keys = root.sys.initialize(secret_shares=1, secret_threshold=1)
        root.token = keys["root_token"]
        vault = Vault(root.url, cert, root, keys["keys"][0], folder / "audit.log")
        vault.unseal()
        root.sys.enable_secrets_engine("kv", "secret", options={"version": "2"})
        root.sys.enable_secrets_engine("kv", "old", options={"version": "1"})
        root.sys.enable_auth_method("approle")
        root.sys.enable_audit_device("file", options={"file_path": str(vault.audit_log)})
        yield vault

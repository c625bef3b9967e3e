"""A release beside the tests' shared one, with namespaces, a git branch and a warehouse database of its own."""

import base64
import json
import shutil
import tempfile
from pathlib import Path

import yaml

from tools.stack import deploy
from tools.stack.demo import services, vault
from tools.stack.stack import Stack

HERE = Path(__file__).parent
TEST_KEYS = {
    "admin-password": "test-admin-password",
    "api-secret": "test-api-secret" * 4,
    "fernet-key": base64.urlsafe_b64encode(b"a test key that protects nothing").decode(),
    "jwt-secret": "test-jwt-secret" * 8,
    "postgres-password": "test-postgres-password",
}
"""The backup in `backup/` holds the keys of the install that made it, so that install has these."""


class Release(Stack):
    def __init__(self, cluster, name, folder, **values):
        super().__init__(cluster)
        self.release = self.namespace = name
        own = folder / "values.yaml"
        own.write_text(json.dumps(values | {"dags": {"git": {"ref": name}}}))
        self.values = [deploy.DEMO_VALUES, HERE / "values.yaml", own]

    @property
    def warehouse_url(self):
        return f"{super().warehouse_url.rpartition('/')[0]}/{self.release}"

    def add_secrets(self, keys):
        git = self.cluster.secret(services.NAMESPACE, services.GIT_SECRET)
        self.cluster.ensure_secret(self.namespace, services.GIT_SECRET, lambda: git)
        self.cluster.ensure_secret(self.namespace, f"{self.release}-keys", lambda: keys)

    def add_warehouse(self):
        """An empty database, and the reference DAGs' connections in Vault, with that database as the warehouse."""
        server = Stack(self.cluster)
        server.warehouse(f"DROP DATABASE IF EXISTS {self.release} WITH (FORCE)")
        server.warehouse(f"CREATE DATABASE {self.release}")
        paths = yaml.safe_load((HERE / "values.yaml").read_text())["secrets"]["vault"]
        for name, fields in vault.connections(self.passwords).items():
            database = {"schema": self.release} if name.endswith("/warehouse") else {}
            self.put_secret(f"{paths['connectionsPath']}/{name}", **fields | database)
        flags = f"{vault.flags_url(self.passwords)}-{self.release}"
        self.put_secret(f"{paths['variablesPath']}/flags_url", value=flags)

    def push_branch(self, checkout, edits=None):
        """Make the branch hold a checkout's reference DAGs and this folder's. `edits` replaces text in history.py."""
        with self.author() as author, tempfile.TemporaryDirectory() as folder:
            for source in (checkout / "dags", HERE / "dags"):
                shutil.copytree(source, folder, dirs_exist_ok=True)
            history = Path(folder, "data_engineering/upgrade/history.py")
            for old, new in (edits or {}).items():
                history.write_text(history.read_text().replace(old, new))
            author.push({"dags": Path(folder)}, f"refs/heads/{self.release}", force=True)

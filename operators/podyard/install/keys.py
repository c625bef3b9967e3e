"""The release's Secret. It is made in the cluster, because a rendered one would change at every sync."""

import base64
import secrets
from collections.abc import Callable

import httpx

from podyard.install.database import Connection, has_table


def _fernet_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


MAKERS: dict[str, Callable[[], str]] = {
    "postgres-password": lambda: secrets.token_hex(24),
    "admin-password": lambda: secrets.token_hex(12),
    "fernet-key": _fernet_key,
    "jwt-secret": lambda: secrets.token_hex(64),
    "api-secret": lambda: secrets.token_hex(32),
}

_ENCRYPTED_ROWS = {"connection": "is_encrypted OR is_extra_encrypted", "variable": "is_encrypted", "trigger": "true"}


class KeyStore:
    def __init__(self, kubernetes: httpx.Client, namespace: str, name: str) -> None:
        self._kubernetes, self.name = kubernetes, name
        self._secrets = f"/api/v1/namespaces/{namespace}/secrets"

    def read(self) -> tuple[dict[str, str], str | None]:
        """The keys, and the Secret's version if it exists."""
        reply = self._kubernetes.get(f"{self._secrets}/{self.name}")
        if reply.status_code == httpx.codes.NOT_FOUND:
            return {}, None
        secret = reply.raise_for_status().json()
        keys = {name: base64.b64decode(value).decode() for name, value in secret.get("data", {}).items()}
        return keys, secret["metadata"]["resourceVersion"]

    def ensure(self, *names: str) -> dict[str, str]:
        """Add those that are missing. A write that races with another fails, so no key is ever overwritten."""
        keys, version = self.read()
        missing = {name: MAKERS[name]() for name in names if name not in keys}
        if missing and version is None:
            secret = {"metadata": {"name": self.name}, "stringData": missing}
            self._kubernetes.post(self._secrets, json=secret).raise_for_status()
        elif missing:
            self._kubernetes.patch(
                f"{self._secrets}/{self.name}",
                json={"metadata": {"resourceVersion": version}, "stringData": missing},
                headers={"Content-Type": "application/merge-patch+json"},
            ).raise_for_status()
        return keys | missing


def holds_encrypted_rows(database: Connection) -> bool:
    return any(
        has_table(database, table) and database.execute(f'SELECT 1 FROM "{table}" WHERE {condition}').fetchone()
        for table, condition in _ENCRYPTED_ROWS.items()
    )

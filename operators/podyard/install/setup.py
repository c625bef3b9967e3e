"""The setup Job: keys, then the schema, the teams and the first admin. Running it again changes nothing."""

import os
import sys

import httpx

from podyard import kube, settings
from podyard.install import database as metadata
from podyard.install.keys import MAKERS, KeyStore, holds_encrypted_rows

LOCK = int.from_bytes(b"podyard")
POD_SECURITY = "pod-security.kubernetes.io/enforce"


def set_up(kubernetes: httpx.Client) -> None:
    install = settings.current()
    for team in install.teams:
        if team.namespace:
            _require_restricted(kubernetes, team.namespace)
    store = KeyStore(kubernetes, install.namespace, os.environ["PODYARD_KEYS_SECRET"])
    if os.environ.get("PODYARD_BUNDLED_DATABASE"):
        os.environ["PGPASSWORD"] = store.ensure("postgres-password")["postgres-password"]
    metadata.wait_until(lambda _: None)
    # The lock is held by a transaction, so that it also holds through a pooler.
    with metadata.connect() as lock, lock.transaction(), metadata.connect() as database:
        lock.execute(f"SET LOCAL lock_timeout = '{metadata.WAIT_SECONDS}s'")
        lock.execute("SELECT pg_advisory_xact_lock(%s)", [LOCK])
        if "fernet-key" not in store.read()[0] and holds_encrypted_rows(database):
            sys.exit(
                f"The database holds encrypted rows, but the Secret {store.name} has no fernet-key. "
                "A new key could not read them: put the old one back."
            )
        keys = store.ensure(*(name for name in MAKERS if name != "postgres-password"))
        os.environ["AIRFLOW__CORE__FERNET_KEY"] = keys["fernet-key"]

        # Airflow reads its settings on import, so not before the keys are there.
        from podyard.install import schema

        schema.migrate(database)
        schema.add_teams(database, install.teams)
        schema.add_first_admin(database, keys["admin-password"])
        schema.stamp(database)


def _require_restricted(kubernetes: httpx.Client, namespace: str) -> None:
    labels = kubernetes.get(f"/api/v1/namespaces/{namespace}").raise_for_status().json()["metadata"]["labels"]
    if labels.get(POD_SECURITY) != "restricted":
        sys.exit(
            f"A task could take over a node from the namespace {namespace}. "
            f"Run: kubectl label namespace {namespace} {POD_SECURITY}=restricted"
        )


if __name__ == "__main__":
    set_up(kube.connect())

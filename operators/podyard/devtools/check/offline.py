"""Blocks secret look-ups and network access while DAG code is checked, and records each attempt."""

import sys
import traceback
from typing import Any

from airflow.sdk.bases.secrets_backend import BaseSecretsBackend
from airflow.sdk.exceptions import AirflowSecretsBackendAccessDenied

attempts: list[tuple[str, traceback.StackSummary]] = []


def _refuse(what: str) -> None:
    attempts.append((what, traceback.extract_stack()))
    # After this error Airflow tries no other backend. It is also an OSError, which socket code expects.
    raise AirflowSecretsBackendAccessDenied(f"podyard check does not let a DAG {what}")


class NoStore(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> None:
        _refuse(f"look up the connection {conn_id!r}")

    def get_variable(self, key: str, team_name: str | None = None) -> None:
        _refuse(f"look up the Variable {key!r}")


def refuse_network() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto"):
            _refuse(f"connect to {arguments[1]!r}")
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            _refuse(f"contact {arguments[0]!r}")

    sys.addaudithook(audit)

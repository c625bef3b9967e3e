"""Airflow's `[workers] secrets_backend`."""

import json
from typing import Any

from airflow.sdk import Variable
from airflow.sdk.bases.secrets_backend import BaseSecretsBackend
from airflow.sdk.exceptions import AirflowSecretsBackendAccessDenied
from airflow.sdk.log import mask_secret

from podyard.secrets.errors import SecretAbsent, SecretError
from podyard.secrets.layout import Kind
from podyard.secrets.lookup import own_lookup, report


class PodyardBackend(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        return _find("connection", conn_id)

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return _find("variable", key)


def _find(kind: Kind, name: str) -> str | None:
    try:
        return own_lookup().find(kind, name).value
    except SecretError as error:
        raise AirflowSecretsBackendAccessDenied(str(error)) from None


def read_secret(name: str) -> str:
    answer = own_lookup().find("variable", name)
    value = answer.value if answer.value is not None else Variable.get(name, None)
    if value is None:
        raise SecretAbsent(report("variable", name, "absent", answer.tried))
    mask_secret(value)
    return str(value)


def read_settings(name: str) -> dict[str, Any] | None:
    value = Variable.get(name, None)
    return None if value is None else dict(json.loads(value))

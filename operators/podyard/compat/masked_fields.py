"""The secret fields of Variables and Connections, as they are stored and as the REST API shows them.

Relies on the models `Variable` and `Connection`, and on the REST API's response models, which mask a field by its
name, by what its provider declares, and by the secrets that the process has seen. No public function does the same.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from airflow.api_fastapi.core_api.datamodels.connections import ConnectionResponse
from airflow.api_fastapi.core_api.datamodels.variables import VariableResponse
from airflow.models import Connection, Variable
from airflow.utils.session import create_session
from sqlalchemy import select


class StoredEntry(NamedTuple):
    team: str | None
    fields: dict[str, str | None]


def stored_entries(kind: str, names: Collection[str]) -> dict[str, StoredEntry]:
    with create_session(scoped=False) as session:
        if kind == "variable":
            variables = session.scalars(select(Variable).where(Variable.key.in_(names)))
            return {each.key: StoredEntry(each.team_name, {"value": each.val}) for each in variables}
        return {
            each.conn_id: StoredEntry(each.team_name, {"password": each.password, "extra": each.extra})
            for each in session.scalars(select(Connection).where(Connection.conn_id.in_(names)))
        }


def as_shown(name: str, field: str, text: str) -> str:
    """Returns what a GET gives for a Variable's `value`, or for a Connection's `password` or `extra`."""
    unset: dict[str, Any] = dict.fromkeys(["description", "team_name"])
    if field == "value":
        return VariableResponse(key=name, value=text, is_encrypted=False, **unset).val or ""
    unset |= dict.fromkeys(["host", "login", "schema", "port", "password", "extra"])
    return str(getattr(ConnectionResponse(connection_id=name, conn_type="", **unset | {field: text}), field))

"""Reads Connections and Variables from Airflow's database, through the task's supervisor."""

from podyard.compat import supervisor_comms
from podyard.secrets.errors import SecretDenied, StoreUnreachable
from podyard.secrets.layout import Kind


def read(kind: Kind, name: str) -> str | None:
    get = supervisor_comms.get_connection_json if kind == "connection" else supervisor_comms.get_variable
    try:
        return get(name)
    except PermissionError:
        raise SecretDenied("the API server refuses it to this task; it may be another team's") from None
    except ConnectionError as error:
        raise StoreUnreachable(f"the API server failed: {error}") from None

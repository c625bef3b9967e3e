"""Parses a stored Connection. Airflow's own parse errors are replaced, because they quote the secret text."""

import json
import re
from contextlib import suppress

from airflow.sdk import Connection

from podyard.secrets.errors import SecretUnusable

_KEYS = ("conn_type", "description", "host", "schema", "login", "password", "port", "extra")
# Matches a password with an unescaped `/`, `?` or `#`. Airflow would read its parts as the port and the schema.
_UNESCAPED_PASSWORD = re.compile(r"//[^/?#@:]*:[0-9]*(?!//)[/?#][^=@]*@")
_ESCAPING_HINT = "percent-encode `/`, `?`, `#` and `@` in its login and password, or store it as JSON"


def parse_connection(name: str, text: str) -> Connection:
    text = text.lstrip("\ufeff").strip()
    return _from_json(name, text) if text.startswith("{") else _from_uri(name, text)


def _from_json(name: str, text: str) -> Connection:
    try:
        fields = json.loads(text)
    except json.JSONDecodeError as error:
        raise SecretUnusable(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
    if unknown := fields.keys() - _KEYS:
        raise SecretUnusable(f"it has the keys {sorted(unknown)}; a connection has `conn_uri`, or {', '.join(_KEYS)}")
    if not str(fields.get("port") or 0).strip().isdecimal():
        raise SecretUnusable("its port is not a number")
    return Connection.from_json(text, conn_id=name)


def _from_uri(name: str, text: str) -> Connection:
    if not re.match(r"([A-Za-z][A-Za-z0-9+.-]*:)?//", text):
        raise SecretUnusable("it is neither a JSON object nor a URI such as `postgres://login:password@host/schema`")
    if not _UNESCAPED_PASSWORD.search(text):
        with suppress(Exception):
            return Connection.from_uri(text, conn_id=name)
    raise SecretUnusable(f"its URI is malformed: {_ESCAPING_HINT}")

"""The rule for which parts of a Connection or Variable are secret."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from airflow.sdk import Connection

from podyard.secrets.masking import airflow_redact

# Options that say where or how to connect. Masking `require` or `utf-8` would ruin logs and protect nothing.
_PLAIN_KEY = re.compile(
    r"(.*_)?(host|hostname|port|schema|database|dbname|catalog|warehouse|role|region|region_name|location|project"
    r"|project_id|bucket|share|domain|folder|mailbox|endpoint_url|endpoint_override|scheme|protocol|driver|type"
    r"|method|mode|sslmode|encoding|charset|timezone|timeout|version|scopes?|application_name|from_email|channel"
    r"|user|username)",
    re.IGNORECASE,
)
_SMALL_OR_ROUND = re.compile(r"-?[0-9.]{1,3}|[0-9]{2,3}00")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
# An API key that serves as a login or as a JSON key. Names are shorter, or have no digit, or have an `@`.
_TOKEN = re.compile(r"(?=.*[0-9])[^@\\\s]{20,}")


def connection_secrets(connection: Connection) -> Iterator[str]:
    if connection.password:
        yield str(connection.password)
    if connection.login and _TOKEN.fullmatch(str(connection.login)):
        yield str(connection.login)
    yield from url_passwords(connection.host or "")
    if connection.extra:
        yield from value_secrets(connection.extra)


def value_secrets(text: str) -> Iterator[str]:
    """Text is secret whole, and JSON value by value."""
    parsed = _parsed(text)
    if not isinstance(parsed, dict | list):
        yield text
        yield from url_passwords(text)
    if isinstance(parsed, dict | list | str):
        yield from _fields(parsed, "", by_name=False)


def settings_secrets(name: str, text: str) -> Iterator[str]:
    """Settings are plain, but for sensitive names and passwords in URLs."""
    parsed = _parsed(text)
    if isinstance(parsed, dict | list):
        return _fields(parsed, "" if isinstance(parsed, dict) else name, by_name=True)
    return _fields(text, name, by_name=True)


def url_passwords(text: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(text):
        yield from (password, unquote(password))


def _is_sensitive(name: str) -> bool:
    """By Airflow's list, which `[core] sensitive_var_conn_names` extends."""
    return bool(airflow_redact("", name=name))


def _fields(value: Any, key: str, *, by_name: bool) -> Iterator[str]:
    sensitive = _is_sensitive(key)
    if isinstance(value, dict):
        for inner, item in value.items():
            if not by_name and _TOKEN.fullmatch(inner):
                yield inner
            yield from _fields(item, inner, by_name=by_name and not sensitive)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, key, by_name=by_name)
    elif value is not None and not isinstance(value, bool):
        text = str(value)
        if sensitive or not (by_name or _PLAIN_KEY.fullmatch(key) or _SMALL_OR_ROUND.fullmatch(text)):
            yield from value_secrets(text)
        else:
            yield from url_passwords(text)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"))
    except ValueError:
        return None

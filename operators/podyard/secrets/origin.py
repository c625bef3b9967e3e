"""Finds what to mask in a Connection or Variable: most of a secret store's value, but only credentials in settings."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from airflow.sdk import Connection

from podyard.secrets.masking import airflow_redact

# These options describe where or how to connect. Masking `require` or `utf-8` would only make logs unreadable.
_PLAIN_KEY = re.compile(
    r"(.*_)?(host|hostname|port|schema|database|dbname|catalog|warehouse|role|region|region_name|location|project"
    r"|project_id|bucket|share|domain|folder|mailbox|endpoint_url|endpoint_override|scheme|protocol|driver|type"
    r"|method|mode|sslmode|encoding|charset|timezone|timeout|version|scopes?|application_name|from_email|channel"
    r"|user|username)",
    re.IGNORECASE,
)
_PLAIN_NUMBER = re.compile(r"-?[0-9.]{1,3}|[0-9]{2,3}00")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
# Matches an API key that is used as a login or a JSON key. A real name is shorter, has no digit, or has `@`.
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
    """Yields the secrets in a secret value: all of a plain text, or each value of a JSON document."""
    parsed = _parse_json(text)
    if not isinstance(parsed, dict | list):
        yield text
        yield from url_passwords(text)
    if isinstance(parsed, dict | list | str):
        yield from _json_secrets(parsed, "", only_sensitive=False)


def settings_secrets(name: str, text: str) -> Iterator[str]:
    """Yields the secrets in plain settings: the values of sensitive keys, and passwords in URLs."""
    parsed = _parse_json(text)
    if isinstance(parsed, dict | list):
        return _json_secrets(parsed, "" if isinstance(parsed, dict) else name, only_sensitive=True)
    return _json_secrets(text, name, only_sensitive=True)


def url_passwords(text: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(text):
        yield from (password, unquote(password))


def _json_secrets(value: Any, key: str, *, only_sensitive: bool) -> Iterator[str]:
    # Airflow has the list of sensitive keys, which `[core] sensitive_var_conn_names` extends.
    sensitive = bool(airflow_redact("", name=key))
    if isinstance(value, dict):
        for inner, item in value.items():
            if not only_sensitive and _TOKEN.fullmatch(inner):
                yield inner
            yield from _json_secrets(item, inner, only_sensitive=only_sensitive and not sensitive)
    elif isinstance(value, list):
        for item in value:
            yield from _json_secrets(item, key, only_sensitive=only_sensitive)
    elif value is not None and not isinstance(value, bool):
        text = str(value)
        if sensitive or not (only_sensitive or _PLAIN_KEY.fullmatch(key) or _PLAIN_NUMBER.fullmatch(text)):
            yield from value_secrets(text)
        else:
            yield from url_passwords(text)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"))
    except ValueError:
        return None

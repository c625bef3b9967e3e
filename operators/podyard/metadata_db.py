"""The metadata database without Airflow, whose import costs seconds: too much for a probe or an init container."""

import os
import re
from typing import Any

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]

URL_VARIABLE = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
UNPREPARED: dict[str, Any] = {"prepare_threshold": None}
"""Through a pooler, a prepared statement may be on another connection."""


def url(variable: str = URL_VARIABLE) -> str:
    """As libpq takes it: SQLAlchemy's may name a driver."""
    return re.sub(r"^postgres[\w+]*:", "postgresql:", os.environ[variable])


def connect(variable: str = URL_VARIABLE) -> Connection:
    return psycopg.connect(url(variable), autocommit=True, connect_timeout=10, **UNPREPARED)


def has_table(database: Connection, name: str) -> bool:
    return database.execute("SELECT to_regclass(%s) IS NOT NULL", [name]).fetchone() == (True,)

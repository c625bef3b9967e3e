"""Whether the database is ready for this image, and waiting until it is."""

import sys
import time
from collections.abc import Callable
from importlib.metadata import version

import psycopg

from podyard.metadata_db import Connection, connect, has_table

WAIT_SECONDS = 900


def schema_stamp() -> str:
    """The packages that own tables. The Job stores this when it is done, and pods of the same image then start."""
    return " ".join(f"{name}=={version(name)}" for name in ("apache-airflow-core", "apache-airflow-providers-fab"))


def is_current(database: Connection) -> bool:
    return has_table(database, "podyard_schema") and bool(
        database.execute("SELECT 1 FROM podyard_schema WHERE stamp = %s", [schema_stamp()]).fetchone()
    )


def clear_stamp(database: Connection) -> None:
    """Makes new control-plane pods wait in their init container. Argo CD would undo a scaling to zero."""
    if has_table(database, "podyard_schema"):
        database.execute("DELETE FROM podyard_schema")


def wait_until(obstacle: Callable[[Connection], str | None]) -> None:
    """Wait for a database in which `obstacle` finds none, saying what is in the way."""
    deadline, said = time.monotonic() + WAIT_SECONDS, None
    while time.monotonic() < deadline:
        try:
            with connect() as database:
                problem = obstacle(database)
        except psycopg.OperationalError as error:
            problem = f"the database cannot be reached: {error}"
            if "password authentication failed" in problem:
                sys.exit(f"{problem}\nIf the release's Secret was lost while its database stayed, restore the Secret.")
        if problem is None:
            return
        if problem != said:
            print(f"Waiting: {problem}", flush=True)
        said = problem
        time.sleep(1)
    sys.exit(f"Gave up after {WAIT_SECONDS} s: {said}")

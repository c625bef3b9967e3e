"""A connection to PostgreSQL, whose errors are sorted into terminal and transient."""

import re
import select
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import psycopg
import pyarrow as pa

from podyard.loaders.destinations import postgres_copy
from podyard.loaders.destinations.spec import PostgresDestination
from podyard.loaders.errors import TerminalError, TransientError

# Only a batch that fits the socket lets the server work while the next is encoded.
_ROWS_AT_ONCE = 8192
_BYTES_AT_ONCE = 1 << 17
_DEFAULTS = {
    "application_name": "podyard",
    "connect_timeout": "20",
    "keepalives_idle": "60",
    "keepalives_interval": "10",
    "tcp_user_timeout": "600000",
}
# Connection, rollback, resources, lock not available, operator intervention, system, and read-only after a failover.
_TRANSIENT_STATES = ("08", "40", "53", "55", "57", "58", "25006")
# libpq gives no SQLSTATE while connecting.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied|not permitted to log"
    r"|invalid (URI|percent|integer|\w+ value|connection option)|certificate|does not support SSL"
)


def identifier(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    """For the statements that take no parameters. It reads the same under any `standard_conforming_strings`."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class Session:
    def __init__(self, spec: PostgresDestination) -> None:
        with _errors():
            # Nothing is prepared, so that a pooler may stand between.
            self._connection = psycopg.connect(
                _url(spec), autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None
            )
        self._lock_timeout = round(spec.lock_timeout * 1000)
        self._in_transaction = False

    def begin(self, isolation: str) -> None:
        self.rollback()
        self._in_transaction = True
        self.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        # The keepalives make the server notice a dead node, and free its locks. A float's text must be exact.
        self.rows(
            "SELECT set_config('lock_timeout', $1, true), set_config('tcp_keepalives_idle', '60', true), "
            "set_config('tcp_keepalives_interval', '10', true), set_config('extra_float_digits', '1', true)",
            str(self._lock_timeout),
        )

    def commit(self) -> None:
        self.execute("COMMIT")
        self._in_transaction = False

    def rollback(self) -> None:
        if self._in_transaction:
            self.execute("ROLLBACK")
            self._in_transaction = False

    def execute(self, sql: str, *parameters: str) -> None:
        with _errors():
            self._connection.execute(sql, parameters or None)

    def rows(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        with _errors():
            return self._connection.execute(sql, parameters or None).fetchall()

    def stream(self, sql: str, schema: pa.Schema, *parameters: str) -> Iterator[pa.Table]:
        """A large result, in pieces."""
        self.execute("SET LOCAL TimeZone = 'UTC'")
        self.execute(f"DECLARE podyard NO SCROLL CURSOR FOR {sql}", *parameters)
        with _errors():
            while rows := self._connection.execute(f"FETCH {_ROWS_AT_ONCE} FROM podyard", binary=True).fetchall():
                yield pa.table(list(zip(*rows, strict=True)), schema=schema)

    def copy(self, table: str, columns: str, rows: Iterable[pa.Table]) -> None:
        link = self._connection.pgconn
        with _errors(), self._connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)") as copy:
            copy.write(postgres_copy.HEADER)
            for batch in (batch for part in rows for batch in part.to_batches(_ROWS_AT_ONCE) if batch.num_rows):
                encoded = memoryview(postgres_copy.encode(batch)).cast("B")
                for start in range(0, len(encoded), _BYTES_AT_ONCE):
                    copy.write(encoded[start : start + _BYTES_AT_ONCE])
                    # libpq would hold in memory all that the server has not yet taken.
                    while link.flush():
                        if select.select([link.socket], [link.socket], [])[0]:
                            link.consume_input()
            copy.write(postgres_copy.TRAILER)

    def close(self) -> None:
        self._connection.close()


def _url(spec: PostgresDestination) -> str:
    """In libpq the last of a repeated parameter wins."""
    address, _, given = spec.url.get_secret_value().partition("?")
    parameters = [*(f"{name}={value}" for name, value in _DEFAULTS.items()), given, "client_encoding=UTF8"]
    if spec.password:
        parameters.append(f"password={quote(spec.password.get_secret_value(), safe='')}")
    return f"{address}?{'&'.join(filter(None, parameters))}"


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        message = " ".join(str(error).split())
        terminal = not error.sqlstate.startswith(_TRANSIENT_STATES) if error.sqlstate else _REFUSED.search(message)
        passing = not terminal and (error.sqlstate or isinstance(error, psycopg.OperationalError))
        raise (TransientError if passing else TerminalError)(f"PostgreSQL: {message}") from None

"""A PostgreSQL connection over ADBC's low-level API, whose DB-API layer takes longer to import than a small load."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa

from podyard.loaders.destinations.spec import PostgresDestination
from podyard.loaders.errors import TerminalError, TransientError

# The driver encodes a batch and then sends it. Only one that fits the socket lets the server work meanwhile.
_ROWS_AT_ONCE = 1024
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
            self._database = adbc_driver_postgresql.connect(_url(spec))
            self._connection = adbc.AdbcConnection(self._database)
        self._lock_timeout = round(spec.lock_timeout * 1000)
        self._in_transaction = False

    def begin(self, isolation: str) -> None:
        self.rollback()
        self._in_transaction = True
        self.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        # The keepalives make the server notice a dead node, and free its locks.
        self.rows(
            "SELECT set_config('lock_timeout', $1, true), set_config('tcp_keepalives_idle', '60', true), "
            "set_config('tcp_keepalives_interval', '10', true)",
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
        with self._statement(sql, parameters) as statement:
            statement.execute_update()

    def rows(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        with self._statement(sql, parameters) as statement:
            stream, _ = statement.execute_query()
            with pa.RecordBatchReader.from_stream(stream) as reader:
                return list(zip(*(column.to_pylist() for column in reader.read_all().columns), strict=True))

    @contextmanager
    def stream(self, sql: str) -> Iterator[Iterator[pa.RecordBatch]]:
        """A large result, in batches."""
        with _errors(), adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(4 * 2**20)})
            statement.set_sql_query(sql)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                yield reader

    def copy(self, schema: str, table: str, rows: pa.Table) -> None:
        with _errors(), adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(
                **{
                    "adbc.ingest.target_db_schema": schema,
                    "adbc.ingest.target_table": table,
                    "adbc.ingest.mode": "adbc.ingest.mode.append",
                }
            )
            statement.bind_stream(rows.to_reader(_ROWS_AT_ONCE).__arrow_c_stream__())
            statement.execute_update()

    def close(self) -> None:
        self._connection.close()
        self._database.close()

    @contextmanager
    def _statement(self, sql: str, parameters: tuple[str, ...]) -> Iterator[adbc.AdbcStatement]:
        with _errors(), adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            statement.set_sql_query(sql)
            if parameters:
                row = pa.table({str(number): pa.array([text], pa.string()) for number, text in enumerate(parameters)})
                statement.bind_stream(row.__arrow_c_stream__())
            yield statement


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
    except adbc.Error as error:
        message = " ".join(str(error).partition("Query was:")[0].split())
        message = re.sub(r"^\w+: (\[libpq\] )?(.*?ERROR: )?", "", message)
        terminal = not error.sqlstate.startswith(_TRANSIENT_STATES) if error.sqlstate else _REFUSED.search(message)
        raise (TerminalError if terminal else TransientError)(f"PostgreSQL: {message}") from None

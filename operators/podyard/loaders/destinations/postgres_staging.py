"""Rows that pass through a temporary table: for a merge, or for columns that the server must convert."""

from collections.abc import Iterator

import pyarrow as pa

from podyard.loaders.destinations.base import BOOKKEEPING
from podyard.loaders.destinations.postgres_columns import Column, sql_type
from podyard.loaders.destinations.postgres_session import Session, identifier
from podyard.loaders.errors import TerminalError

_STAGED = "pg_temp._podyard_staged"


class StagedRows:
    def __init__(self, session: Session, table: str, columns: list[Column]) -> None:
        self._session = session
        self._table = table
        self._columns = columns
        self._names = [identifier(name) for name in (*(column.stored_name for column in columns), *BOOKKEEPING)]
        self._listed = ", ".join(self._names)

    def append(self, tables: Iterator[pa.Table]) -> None:
        if self._stage(tables):
            self._session.execute(f"INSERT INTO {self._table} ({self._listed}) SELECT {self._listed} FROM {_STAGED}")

    def merge(self, tables: Iterator[pa.Table], key: list[str], *, is_first: bool) -> None:
        """An UPDATE and an INSERT, since ON CONFLICT would need a unique index that a user's table may lack."""
        if not self._stage(tables):
            return
        keys = [self._key_column(name) for name in key]
        self._refuse_null_keys(dict(zip(key, keys, strict=True)))
        self._keep_one_row_per_key(", ".join(keys), ", ".join(key))
        self._session.execute(f"ANALYZE {_STAGED} ({', '.join(keys)})")
        same_key = " AND ".join(f"old.{name} = new.{name}" for name in keys)
        assignments = ", ".join(f"{name} = new.{name}" for name in self._names if name not in keys)
        self._session.execute(f"UPDATE {self._table} AS old SET {assignments} FROM {_STAGED} AS new WHERE {same_key}")
        self._session.execute(
            f"INSERT INTO {self._table} ({self._listed}) SELECT {self._listed} FROM {_STAGED} AS new "
            f"WHERE NOT EXISTS (SELECT FROM {self._table} AS old WHERE {same_key})"
        )
        if is_first:
            self._session.execute(f"ALTER TABLE {self._table} ADD UNIQUE ({', '.join(keys)})")

    def _stage(self, tables: Iterator[pa.Table]) -> bool:
        kinds = [*(sql_type(column.field.type) for column in self._columns), "text", "text"]
        definitions = ", ".join(f"{name} {kind}" for name, kind in zip(self._names, kinds, strict=True))
        self._session.execute(f"CREATE TABLE {_STAGED} ({definitions}, _podyard_row bigserial) ON COMMIT DROP")
        self._session.copy(_STAGED, self._listed, tables)
        for name, column in zip(self._names, self._columns, strict=False):
            if column.second_digits is not None:
                self._refuse_rounding(name, column)
            if column.cast:
                self._convert(name, column)
        return bool(self._session.rows(f"SELECT FROM {_STAGED} LIMIT 1"))

    def _convert(self, name: str, column: Column) -> None:
        try:
            self._session.execute(f"ALTER TABLE {_STAGED} ALTER {name} TYPE {column.cast} USING {name}::{column.cast}")
        except TerminalError as error:
            raise TerminalError(f"column {column.field.name!r}: {error}") from None

    def _refuse_rounding(self, name: str, column: Column) -> None:
        kind = f"{sql_type(column.field.type)}({column.second_digits})"
        query = f"SELECT _source, {name}::text FROM {_STAGED} WHERE {name} <> {name}::{kind} LIMIT 1"
        for source, value in self._session.rows(query):
            raise TerminalError(
                f"{source}: column {column.field.name!r} is {kind} in the table, and would round {value}"
            )

    def _key_column(self, name: str) -> str:
        for column in sorted(self._columns, key=lambda column: column.field.name != name):
            if column.field.name.casefold() == name.casefold():
                return identifier(column.stored_name)
        names = ", ".join(column.field.name for column in self._columns)
        raise TerminalError(f"the key column {name!r} is not in the input, which has {names}")

    def _refuse_null_keys(self, keys: dict[str, str]) -> None:
        for name, column in keys.items():
            for (source,) in self._session.rows(f"SELECT _source FROM {_STAGED} WHERE {column} IS NULL LIMIT 1"):
                raise TerminalError(f"{source}: a row has no value in the key column {name!r}")

    def _keep_one_row_per_key(self, keys: str, label: str) -> None:
        """A later file wins, as if each were loaded by itself. Within a file nothing says which row is right."""
        if not self._session.rows(f"SELECT 1 FROM {_STAGED} GROUP BY {keys} HAVING count(*) > 1 LIMIT 1"):
            return
        for source, value in self._session.rows(
            f"SELECT _source, concat_ws(', ', {keys}) FROM {_STAGED} GROUP BY _source, {keys} "
            f"HAVING count(DISTINCT ROW({self._listed})::text) > 1 LIMIT 1"
        ):
            raise TerminalError(f"{source}: duplicate key: different rows have {label} = {value}")
        self._session.execute(
            f"DELETE FROM {_STAGED} WHERE _podyard_row IN (SELECT _podyard_row FROM (SELECT _podyard_row, row_number() "
            f"OVER (PARTITION BY {keys} ORDER BY _podyard_row DESC) AS age FROM {_STAGED}) AS ranked WHERE age > 1)"
        )

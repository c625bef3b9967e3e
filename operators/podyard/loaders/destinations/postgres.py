"""A PostgreSQL table. Columns, rows, rejects and the load record all change in one transaction."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from podyard.loaders.destinations.base import BOOKKEEPING, Change, Destination, Snapshot
from podyard.loaders.destinations.evolution import Evolution, conform, holds
from podyard.loaders.destinations.postgres_columns import (
    Column,
    read_columns,
    sql_type,
    stem,
    stored_name,
    takes_as_it_is,
)
from podyard.loaders.destinations.postgres_session import Session, identifier, literal
from podyard.loaders.destinations.postgres_staging import StagedRows
from podyard.loaders.destinations.spec import POSTGRES_NAME_BYTES, PostgresDestination
from podyard.loaders.errors import TerminalError
from podyard.loaders.ledger import Ledger, Load

RECORDS = "_podyard_loads"
REJECTS = "_podyard_rejects"


class Postgres(Destination):
    def __init__(self, spec: PostgresDestination, *, merge_key: list[str], shares_table: bool) -> None:
        self._session = Session(spec)
        self._schema, _, self._name = spec.table.rpartition(".")
        self._merge_key = merge_key
        self._shares_table = shares_table
        self._columns: dict[str, Column] = {}
        self._oid: int | None = None
        self._evolution = Evolution(pa.schema([]))
        self._ledger = Ledger()
        self._untyped = False
        self._holds_unrecorded_rows = False

    @property
    def _table(self) -> str:
        return identifier(self._schema, self._name)

    def snapshot(self) -> Snapshot:
        self._session.begin("READ COMMITTED")
        self._schema = self._schema or self._default_schema()
        snapshot = self._look()
        self._session.rollback()
        return snapshot

    def write(self, change: Change, tables: Iterator[pa.Table]) -> None:
        now = self._lock(change)
        if self._holds_unrecorded_rows and not change.replaces_all and not self._merge_key:
            raise TerminalError(
                f"{self._table} holds loaded rows, but {RECORDS} has no record of them, so files could be loaded "
                f"twice. If the table was renamed or copied, do the same to its row in {RECORDS}; or use mode=replace."
            )
        self._untyped = now.untyped or self._oid is None
        if self._oid and change.replaces_all:
            # Not TRUNCATE: that blocks readers, and shows an empty table to those with an older snapshot.
            self._session.execute(f"DELETE FROM {self._table}")
        self._alter()
        if change.dropped and not change.replaces_all and not self._merge_key:
            self._session.execute(
                f"DELETE FROM {self._table} WHERE (_load_id, _source) IN "
                "(SELECT origin ->> 0, origin ->> 1 FROM json_array_elements($1::json) origin)",
                json.dumps(list(change.dropped)),
            )
        self._insert(tables)

    def write_rejects(self, change: Change, lines: list[str]) -> str:
        table = self._own_table(REJECTS, "table_name text, load_id text, reject json")
        self._session.execute(
            f"INSERT INTO {table} SELECT $1, $2, json_array_elements($3::json)",
            self._name,
            change.load_id,
            f"[{','.join(lines)}]".replace("\\u0000", "\\ufffd"),
        )
        return f"{self._schema}.{REJECTS}"

    def commit(self, change: Change, load: Load) -> Evolution:
        records = self._own_table(RECORDS, "table_name text PRIMARY KEY, record json NOT NULL")
        ledger = self._ledger
        if self._shares_table:
            self._advisory_lock(f"record of {self._table}")
            now = self._look()
            change.applied_to(now)
            ledger = now.ledger
        untyped = self._untyped and not any(entry.rows for entry in load.entries)
        self._session.execute(
            f"INSERT INTO {records} VALUES ($1, $2::json) "
            "ON CONFLICT (table_name) DO UPDATE SET record = excluded.record",
            self._name,
            ledger.after(load, change.dropped, change.stamps).to_json(oid=self._oid, untyped=untyped),
        )
        self._session.commit()
        return self._evolution

    def close(self) -> None:
        self._session.close()

    def _default_schema(self) -> str:
        [(schema,)] = self._session.rows(
            "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE pg_class.oid = to_regclass($1)), current_schema())::text",
            identifier(self._name),
        )
        if schema is None:
            raise TerminalError("no schema in the search path can be used: name the table as schema.table")
        return str(schema)

    def _find(self, name: str) -> int | None:
        # Unlike to_regclass, a query of the catalog sees a table that was committed while we waited for a lock.
        found = self._session.rows(
            "SELECT c.oid::int8 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = $1::name AND relname = $2::name",
            self._schema,
            name,
        )
        return found[0][0] if found else None

    def _look(self) -> Snapshot:
        self._oid = self._find(self._name)
        self._columns, self._holds_unrecorded_rows = {}, False
        if self._oid is None:
            return Snapshot(Ledger(), pa.schema([]))
        [(has_rows,)] = self._session.rows(f"SELECT EXISTS (SELECT FROM {self._table})")
        self._columns = read_columns(self._session, self._oid)
        schema = pa.schema(column.field for name, column in self._columns.items() if name not in BOOKKEEPING)
        query = f"SELECT record::text FROM {identifier(self._schema, RECORDS)} WHERE table_name = $1"
        if records := self._find(RECORDS) and self._session.rows(query, self._name):
            ledger, more = Ledger.from_json(records[0][0])
            # A restore changes the oid too, but brings the rows. Another and empty table has none of what was loaded.
            if has_rows or more["oid"] == self._oid:
                return Snapshot(ledger, schema, has_rows, more["untyped"] and not has_rows)
        elif has_rows and "_load_id" in self._columns:
            [(self._holds_unrecorded_rows,)] = self._session.rows(f"SELECT count(_load_id) > 0 FROM {self._table}")
        return Snapshot(Ledger(), schema, has_rows)

    def _lock(self, change: Change) -> Snapshot:
        """Loads of a table take turns, but for the shards of an append that leaves its columns alone."""
        while True:
            self._session.begin("READ COMMITTED")
            self._advisory_lock(self._table, shared=self._shares_table)
            now = self._look()
            self._ledger, self._evolution = now.ledger, change.applied_to(now)
            self._evolution.retyped = [
                name
                for name in self._evolution.retyped
                if not takes_as_it_is(self._columns[name].field, self._evolution.schema.field(name).type)
            ]
            if not (self._shares_table and self._alterations()):
                return now
            self._shares_table = False

    def _advisory_lock(self, name: str, *, shared: bool = False) -> None:
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self._session.execute(f"SELECT {function}(hashtextextended({literal(f'podyard {name}')}, 0))")

    def _own_table(self, name: str, columns: str) -> str:
        table = identifier(self._schema, name)
        if self._find(name) is None:
            self._advisory_lock(identifier(self._schema))
            if self._find(name) is None:
                self._session.execute(f"CREATE TABLE {table} ({columns})")
        return table

    def _alterations(self) -> list[str]:
        schema, steps = self._evolution.schema, []
        for name in self._evolution.added:
            steps.append(f"ADD {identifier(stored_name(name))} {sql_type(schema.field(name).type)}")
        for name in self._evolution.retyped:
            column, kind = self._columns[name], schema.field(name).type
            # A type that does not hold the old one gets this far only when no row is left.
            using = "" if holds(kind, column.field.type) else " USING NULL"
            steps.append(f"ALTER {identifier(column.stored_name)} TYPE {sql_type(kind)}{using}")
        return [*steps, *(f"ADD {name} text" for name in BOOKKEEPING if name not in self._columns)]

    def _alter(self) -> None:
        if not (steps := self._alterations()):
            return
        if self._oid is None:
            self._create_schema()
            self._session.execute(f"CREATE TABLE {self._table} ()")
        self._session.execute(f"ALTER TABLE {self._table} {', '.join(steps)}")
        for name in self._evolution.added:
            if (stored := stored_name(name)) != name:
                self._record_full_name(name, stored)
        self._oid = self._find(self._name)
        self._columns = read_columns(self._session, self._oid or 0)

    def _create_schema(self) -> None:
        query = "SELECT 1 FROM pg_namespace WHERE nspname = $1::name"
        if not self._session.rows(query, self._schema):
            self._advisory_lock(identifier(self._schema))
            if not self._session.rows(query, self._schema):
                self._session.execute(f"CREATE SCHEMA {identifier(self._schema)}")

    def _record_full_name(self, name: str, stored: str) -> None:
        if (cut := stem(name, POSTGRES_NAME_BYTES)) in self._columns and cut not in self._evolution.names:
            raise TerminalError(
                f"the table's column {cut!r} may be the input's {name!r}, cut short. If it is, make the full name "
                "its comment (COMMENT ON COLUMN); if not, rename it."
            )
        self._session.execute(f"COMMENT ON COLUMN {self._table}.{identifier(stored)} IS {literal(name)}")
        self._evolution.notes.append(f"PostgreSQL cannot name a column {name!r}: it is {stored!r}")

    def _insert(self, tables: Iterator[pa.Table]) -> None:
        incoming = self._evolution.incoming
        columns = [replace(self._columns[field.name], field=field) for field in incoming]
        names = [*(column.stored_name for column in columns), *BOOKKEEPING]
        tables = (conform(table, incoming) for table in tables)
        if self._merge_key or any(column.cast or column.second_digits is not None for column in columns):
            staged = StagedRows(self._session, self._table, columns)
            if self._merge_key:
                staged.merge(tables, self._merge_key, is_first=self._untyped)
            else:
                staged.append(tables)
        else:
            self._session.copy(self._table, ", ".join(map(identifier, names)), tables)

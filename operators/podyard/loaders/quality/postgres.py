"""Streams the rows of any PostgreSQL table or view. It fetches only the values that the profile and checks need."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from podyard.loaders.columns.types import is_moment, is_number
from podyard.loaders.destinations.base import BOOKKEEPING
from podyard.loaders.destinations.postgres_columns import PostgresColumn, read_columns, select_expression, sql_type
from podyard.loaders.destinations.postgres_session import Session, identifier
from podyard.loaders.destinations.spec import PostgresDestination
from podyard.loaders.errors import NoInputError
from podyard.loaders.quality.checks import infinity


@contextmanager
def open_table(spec: PostgresDestination, checked: set[str]) -> Iterator[tuple[pa.Schema, Iterator[pa.Table]]]:
    table = identifier(*spec.table.split("."))
    with closing(Session(spec)) as session:
        session.begin("READ COMMITTED READ ONLY")
        [(oid,)] = session.rows("SELECT to_regclass($1)::oid::int8", table)
        if oid is None:
            raise NoInputError(f"no input: there is no table {table}")
        columns = {name: column for name, column in read_columns(session, oid).items() if name not in BOOKKEEPING}
        schema = pa.schema(each.field.with_metadata({"stored_as": each.cast or ""}) for each in columns.values())
        selected = {
            name: _select_for_checks(each, is_checked=name.casefold() in checked) for name, each in columns.items()
        }
        query = f"SELECT {', '.join(sql for sql, _ in selected.values())} FROM {table}"
        yield schema, session.stream(query, pa.schema((name, kind) for name, (_, kind) in selected.items()))


def _select_for_checks(column: PostgresColumn, *, is_checked: bool) -> tuple[str, pa.DataType]:
    name, kind = identifier(column.stored_name), column.field.type
    if pa.types.is_decimal(kind):
        return select_expression(column)
    if not (is_checked or is_number(kind)):
        return f"nullif(num_nonnulls({name}), 0)", pa.int32()
    if is_moment(kind):
        return _since_1970(f"{name}::{sql_type(kind)}", kind), kind
    return f"{name}::{sql_type(kind)}", kind


def _since_1970(value: str, kind: pa.DataType) -> str:
    """Returns SQL for the days or microseconds since 1970, because Python has no year before 1 or after 9999."""
    count = f"({value}::date - DATE '1970-01-01')"
    if pa.types.is_timestamp(kind):
        # The time is added separately, because PostgreSQL 13 extracts an epoch as a float, which loses precision.
        count += f" * 86400000000 + (extract(epoch FROM {value}::time) * 1000000)::int8"
    end = infinity(kind)
    return f"CASE {value} WHEN 'infinity' THEN {end} WHEN '-infinity' THEN -{end} ELSE {count} END"

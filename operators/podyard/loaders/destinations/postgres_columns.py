"""Maps column types and names between Arrow and PostgreSQL."""

import hashlib
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.destinations.base import SOURCE_COLUMN
from podyard.loaders.destinations.postgres_session import Session, identifier
from podyard.loaders.destinations.spec import POSTGRES_NAME_BYTES
from podyard.loaders.errors import TerminalError

_TYPES = {
    "text": pa.string(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bool": pa.bool_(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_SQL_NAMES = {kind: name for name, kind in _TYPES.items()}
_TEXT = ("text", "varchar", "bpchar")
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_PREFIX_BYTES = POSTGRES_NAME_BYTES - 9
_FIXED_SCALE = {b"fixed": b"1"}
_ROUNDED_BY_MODIFIER = ("time", "timetz", "timestamp", "timestamptz", "interval", "numeric", "varchar")
# A float is exact if it reads back as the same number, or if it came from a float of the same width.
_EXACT_IF = {
    "float4": "{0}::float8 IN ({0}::float4::text::float8, {0}::float4::float8)",
    "_float4": "{0}::numeric[] = {0}::float4[]::text::numeric[]",
    "_float8": "{0}::numeric[] = {0}::float8[]::text::numeric[]",
    "name": "{0} = {0}::name::text",
    "char": '{0} = {0}::"char"::text',
}

# A domain is resolved to its base type, because that type's modifier may round values.
_COLUMNS = """
WITH RECURSIVE resolved AS (
    SELECT attnum, attname, atttypid AS type, atttypmod AS modifier
    FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, typbasetype, greatest(modifier, typtypmod)
    FROM resolved JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT attname::text, col_description($1::oid, attnum), typname::text, modifier, format_type(type, -1),
    format_type(type, modifier)
FROM resolved JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""


@dataclass(frozen=True)
class PostgresColumn:
    field: pa.Field
    """The column's Arrow type, and its name in the input."""
    stored_name: str
    cast: str | None = None
    """The SQL type to which the server converts the text, for a type such as uuid, jsonb or an enum."""
    declared_as: str = ""
    """The type as the table declares it, with its modifier."""
    exact_if: str | None = None
    """For a type that silently rounds or truncates, the SQL condition that the value `{0}` is stored unchanged."""
    max_length: int | None = None
    """The limit of a `varchar`. The loader checks it, because the server silently truncates trailing spaces."""


def read_columns(session: Session, oid: int) -> dict[str, PostgresColumn]:
    columns = {}
    for stored, comment, kind, modifier, sql, declared_as in session.rows(_COLUMNS, str(oid)):
        is_shortened = comment and stored_name(comment) != comment and stored.startswith(truncate_name(comment))
        field = pa.field(comment if is_shortened else stored, _TYPES.get(kind, pa.string()))
        if kind == "numeric" and modifier < 0:
            field = field.with_type(pa.decimal128(38, 0))
        elif kind == "numeric":
            precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 1024) - 1024
            field = pa.field(field.name, pa.decimal128(min(precision, 38), min(scale, 38)), metadata=_FIXED_SCALE)
        elif kind == "money":
            field = pa.field(field.name, pa.decimal128(19, 2), metadata=_FIXED_SCALE)
        cast = None if kind in (*_TYPES, *_TEXT, "numeric") else sql
        exact_if = _EXACT_IF.get(kind)
        # A plain `numeric` or `varchar` is checked before it reaches the server, which spares the staging table.
        if modifier >= 0 and kind.removeprefix("_") in _ROUNDED_BY_MODIFIER and kind not in ("numeric", "varchar"):
            exact_if = f"{{0}}::{sql} = {{0}}::{declared_as}"
        max_length = modifier - 4 if kind == "varchar" and modifier >= 0 else None
        columns[field.name] = PostgresColumn(field, stored, cast, declared_as, exact_if, max_length)
    return columns


def columns_with_dependents(session: Session, oid: int) -> set[str]:
    """Returns the stored names of the columns that a view, index, default or constraint depends on."""
    query = (
        "SELECT attname::text FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid) "
        "WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid"
    )
    return {name for (name,) in session.rows(query, str(oid))}


def select_expression(column: PostgresColumn) -> tuple[str, pa.DataType]:
    """Returns the SQL that selects the column's values as a load would have read them, and their Arrow type."""
    name, kind = identifier(column.stored_name), column.field.type
    if pa.types.is_decimal(kind):
        # No Arrow type holds every `numeric`, so it is read as text. trim_scale gives equal numbers equal text.
        return f"trim_scale({name}::numeric)::text", pa.string()
    return (f"{name}::text::float8", pa.float64()) if kind == pa.float32() else (f"{name}::{sql_type(kind)}", kind)


def check_lengths(table: pa.Table, columns: list[PostgresColumn]) -> pa.Table:
    for values, column in zip(table.columns, columns, strict=False):
        if column.max_length is not None and values.type == pa.string():
            row = pc.index(pc.greater(pc.utf8_length(values), column.max_length), True).as_py()
            if row >= 0:
                raise inexact_value(table[SOURCE_COLUMN][row].as_py(), column, values[row].as_py())
    return table


def inexact_value(source: str, column: PostgresColumn, value: str) -> TerminalError:
    name = column.field.name
    remedy = f"Set columns.{name}=float" if column.declared_as == "real" else "Use ALTER TABLE"
    return TerminalError(
        f"{source}: column {name!r} is {column.declared_as} in the table, and would round or cut the value "
        f"{value[:80]!r}. {remedy} to widen the column."
    )


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return "numeric" if kind.precision == 38 else f"numeric({kind.precision},{kind.scale})"
    return _SQL_NAMES[kind]


def accepts_without_alter(column: pa.Field, kind: pa.DataType, is_declared: bool) -> bool:
    """A plain `numeric` accepts any scale. A `real` accepts doubles, unless the spec declares the column's type."""
    if (column.type, kind) == (pa.float32(), pa.float64()):
        return not is_declared
    return pa.types.is_decimal(column.type) and not column.metadata and pa.types.is_decimal(kind)


def stored_name(name: str) -> str:
    """Shortens a name over 63 bytes and adds a hash, so that long names stay distinct. System names get a hash too."""
    if "\0" in name:
        raise TerminalError(f"the column name {name!r} holds a NUL character, which PostgreSQL cannot store")
    if len(name.encode()) <= POSTGRES_NAME_BYTES and name not in _SYSTEM_COLUMNS:
        return name
    return f"{truncate_name(name)}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def truncate_name(name: str, size: int = _PREFIX_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")

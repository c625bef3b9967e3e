"""Arrow's column types and names as PostgreSQL's, and back."""

import hashlib
from dataclasses import dataclass

import pyarrow as pa

from podyard.loaders.destinations.postgres_session import Session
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
_STEM_BYTES = POSTGRES_NAME_BYTES - 9
_FIXED = {b"fixed": b"1"}

# A domain is followed down to its base type, whose modifier may round.
_COLUMNS = """
WITH RECURSIVE resolved AS (
    SELECT attnum, attname, atttypid AS type, atttypmod AS modifier
    FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, typbasetype, greatest(modifier, typtypmod)
    FROM resolved JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT attname::text, col_description($1::oid, attnum), typname::text, modifier, format_type(type, -1)
FROM resolved JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""


@dataclass(frozen=True)
class Column:
    field: pa.Field
    """Under the input's name."""
    stored_name: str
    cast: str | None = None
    """For a type such as uuid, jsonb or an enum, which the server makes from text."""
    second_digits: int | None = None
    """Where the server would round the fractions of a second."""


def read_columns(session: Session, oid: int) -> dict[str, Column]:
    columns = {}
    for stored, comment, kind, modifier, sql in session.rows(_COLUMNS, str(oid)):
        stands_for_comment = comment and stored_name(comment) != comment and stored.startswith(stem(comment))
        field = pa.field(comment if stands_for_comment else stored, _TYPES.get(kind, pa.string()))
        if kind == "numeric":
            field = _numeric(field, modifier)
        elif kind == "money":
            field = pa.field(field.name, pa.decimal128(19, 2), metadata=_FIXED)
        cast = None if kind in (*_TYPES, *_TEXT, "numeric") else sql
        rounds = kind in ("time", "timestamp", "timestamptz") and 0 <= modifier < 6
        columns[field.name] = Column(field, stored, cast, modifier if rounds else None)
    return columns


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return "numeric" if kind.precision == 38 else f"numeric({kind.precision},{kind.scale})"
    return _SQL_NAMES[kind]


def takes_as_it_is(column: pa.Field, kind: pa.DataType) -> bool:
    """A plain `numeric` takes any number of places."""
    return pa.types.is_decimal(column.type) and not column.metadata and pa.types.is_decimal(kind)


def stored_name(name: str) -> str:
    """PostgreSQL cuts a long name, and 32 Cyrillic letters are long. A hash keeps two such names apart."""
    if "\0" in name:
        raise TerminalError(f"the column name {name!r} holds a NUL character, which PostgreSQL cannot store")
    if len(name.encode()) <= POSTGRES_NAME_BYTES and name not in _SYSTEM_COLUMNS:
        return name
    return f"{stem(name)}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def stem(name: str, size: int = _STEM_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")


def _numeric(field: pa.Field, modifier: int) -> pa.Field:
    if modifier < 0:
        return field.with_type(pa.decimal128(38, 0))
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 1024) - 1024
    return pa.field(field.name, pa.decimal128(min(precision, 38), min(scale, 38)), metadata=_FIXED)

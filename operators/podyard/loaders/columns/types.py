"""Maps the type names of the `columns` option to Arrow types, and classifies Arrow types."""

import pyarrow as pa

from podyard.loaders.formats.options import MAX_DIGITS, TYPE_NAME

TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "decimal": pa.decimal128(MAX_DIGITS, 0),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


def type_named(name: str) -> pa.DataType:
    match = TYPE_NAME.fullmatch(name)
    return pa.decimal128(int(match[1]), int(match[2])) if match and match[1] else TYPES[name]


def name_of(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return next((name for name, known in TYPES.items() if known == kind), str(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def widest(kinds: set[pa.DataType]) -> pa.DataType:
    """Returns the narrowest type that holds the values of all these types."""
    if len(kinds) == 1:
        return next(iter(kinds))
    if kinds and all(pa.types.is_integer(kind) or pa.types.is_decimal(kind) for kind in kinds):
        return pa.decimal128(MAX_DIGITS, max(getattr(kind, "scale", 0) for kind in kinds))
    if kinds and all(map(is_moment, kinds)):
        return TYPES["timestamptz" if TYPES["timestamptz"] in kinds else "timestamp"]
    return pa.string()

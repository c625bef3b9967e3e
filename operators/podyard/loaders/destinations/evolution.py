"""Schema evolution: a load may add a column, or widen a column to a type that holds every value of the old type."""

from collections.abc import Container
from dataclasses import dataclass, field

import pyarrow as pa

from podyard.loaders.errors import TerminalError

_INTEGER_DIGITS = {pa.int16(): 5, pa.int32(): 10, pa.int64(): 19}
_TYPE_NAMES = {
    pa.string(): "text",
    pa.bool_(): "boolean",
    pa.date32(): "date",
    pa.float32(): "float",
    pa.float64(): "float",
    pa.time64("us"): "time",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
} | dict.fromkeys(_INTEGER_DIGITS, "integer")


@dataclass
class Evolution:
    schema: pa.Schema
    """All columns after the load."""
    names: list[str] = field(default_factory=list)
    """The names of the incoming columns, in the destination's letter case."""
    added: list[str] = field(default_factory=list)
    retyped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def incoming(self) -> pa.Schema:
        return pa.schema(self.schema.field(name) for name in self.names)


def evolve(existing: pa.Schema, incoming: pa.Schema, empty: Container[str]) -> Evolution:
    """Fits the incoming schema to the existing one. The `empty` columns hold no value, so they can take any type."""
    columns = {column.name: column for column in existing}
    spellings = {name.casefold(): name for name in existing.names if name not in incoming.names}
    evolution = Evolution(existing)
    for new in incoming:
        name = new.name if new.name in columns else spellings.pop(new.name.casefold(), new.name)
        evolution.names.append(name)
        if name not in columns:
            evolution.added.append(name)
        elif holds(old := columns[name].type, new.type):
            continue
        elif holds(new.type, old) or name in empty:
            evolution.retyped.append(name)
        else:
            raise TerminalError(
                f"column {name!r} is {type_name(old)} in the destination; making it {type_name(new.type)} could "
                "lose data. Load it as it is, change the destination yourself, or use mode=replace."
            )
        columns[name] = pa.field(name, new.type)
    evolution.schema = pa.schema(columns.values())
    return evolution


def type_name(kind: pa.DataType) -> str:
    """Returns the type's name as the `columns` option spells it."""
    if pa.types.is_decimal(kind):
        return "decimal" if kind == pa.decimal128(38, 0) else f"decimal({kind.precision},{kind.scale})"
    return _TYPE_NAMES.get(kind, str(kind))


def type_names(schema: pa.Schema) -> dict[str, str]:
    return {column.name: type_name(column.type) for column in schema}


def holds(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Whether values of the type `narrow` can be cast to `wide` without loss.

    A decimal of 38 digits counts as unbounded. If a value does not fit it, the later cast fails instead of rounding.
    """
    if wide == narrow or (narrow, wide) == (pa.float32(), pa.float64()):
        return True
    if narrow in _INTEGER_DIGITS and wide in _INTEGER_DIGITS:
        return _INTEGER_DIGITS[wide] > _INTEGER_DIGITS[narrow]
    if not pa.types.is_decimal(wide):
        return False
    if narrow in _INTEGER_DIGITS:
        return bool(wide.precision - wide.scale >= _INTEGER_DIGITS[narrow])
    return bool(
        pa.types.is_decimal(narrow)
        and wide.scale >= narrow.scale
        and (wide.precision == 38 or wide.precision - wide.scale >= narrow.precision - narrow.scale)
    )


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Gives the table's leading columns the destination's names and types."""
    columns = table.columns
    for index, target in enumerate(schema):
        if columns[index].type != target.type:
            try:
                columns[index] = columns[index].cast(target.type)
            except pa.ArrowInvalid as error:
                raise TerminalError(f"column {target.name!r} does not fit {type_name(target.type)}: {error}") from None
    return pa.Table.from_arrays(columns, [*schema.names, *table.column_names[len(schema) :]])

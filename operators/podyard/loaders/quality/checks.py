"""Runs the declared checks on every row. A failure message gives counts, and never a cell's value."""

import operator
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.types import is_moment, is_number
from podyard.loaders.destinations.evolution import type_name
from podyard.loaders.errors import TerminalError
from podyard.loaders.quality.duplicate_keys import DuplicateKeyCounter
from podyard.loaders.quality.spec import Checks, parse_age, parse_bound

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Checker:
    def __init__(self, checks: Checks, schema: pa.Schema) -> None:
        self._checks = checks
        # An input such as `[]` has no columns, and no row that could break a rule.
        self._columns = {name: _find_column(name, schema) for name in checks.columns if schema}
        self._duplicate_counters = {tuple(key): DuplicateKeyCounter() for key in checks.keys}
        self._out_of_bounds: Counter[tuple[str, str]] = Counter()
        self._fresh: set[str] = set()
        self._newest: dict[str, Any] = {}
        self._as_of = checks.as_of or datetime.now(UTC)

    def add(self, table: pa.Table) -> None:
        cells = {name: table[column.name] for name, column in self._columns.items()}
        for key, counter in self._duplicate_counters.items():
            try:
                counter.add([cells[name] for name in key])
            except pa.ArrowNotImplementedError:
                raise TerminalError(f"unique cannot compare the nested values of {_quoted(key)}") from None
        # Columns with only nulls are skipped, because they are text by default and would fail the type check.
        cells = {name: values for name, values in cells.items() if values.null_count < len(values)}
        for check, bounds in (("min", self._checks.min), ("max", self._checks.max)):
            for name in bounds.keys() & cells.keys():
                bound = _convert_bound(parse_bound(bounds[name]), self._columns[name], check)
                self._out_of_bounds[check, name] += _count_outside(cells[name], bound, check)
        for name in self._checks.max_age.keys() & cells.keys():
            oldest = _convert_bound(self._as_of - parse_age(self._checks.max_age[name]), self._columns[name], "max_age")
            newest = pc.max(_as_numbers(cells[name])).as_py()
            self._newest[name] = max(newest, self._newest.get(name, newest))
            if newest >= oldest:
                self._fresh.add(name)

    def failures(self, rows: int, nulls: dict[str, int]) -> Iterator[str]:
        checks = self._checks
        if rows < (checks.min_rows or 0):
            yield f"min_rows: {rows:,} row(s), fewer than {checks.min_rows:,}"
        if checks.max_rows is not None and rows > checks.max_rows:
            yield f"max_rows: {rows:,} row(s), more than {checks.max_rows:,}"
        for name in checks.not_null if rows else ():
            if count := nulls[self._columns[name].name]:
                yield f"not_null: {name!r} is null in {count:,} of {rows:,} row(s)"
        for key, counter in self._duplicate_counters.items():
            if count := counter.count():
                yield f"unique: {_quoted(key)} repeats an earlier value in {count:,} of {rows:,} row(s)"
        for (check, name), count in sorted((+self._out_of_bounds).items()):
            side = f"below {checks.min[name]}" if check == "min" else f"above {checks.max[name]}"
            yield f"{check}: {name!r} is {side} in {count:,} of {rows:,} row(s)"
        for name, age in checks.max_age.items():
            if name not in self._fresh:
                newest = f"; the newest is from {self._newest_date(name)}" if name in self._newest else ""
                when = self._as_of.isoformat(timespec="minutes")
                yield f"max_age: {name!r} is within {age} of {when} in 0 of {rows:,} row(s){newest}"

    def close(self) -> None:
        for counter in self._duplicate_counters.values():
            counter.close()

    def _newest_date(self, name: str) -> str:
        kind = self._columns[name].type
        if self._newest[name] == -infinity(kind):
            return "-infinity"
        when = pa.scalar(self._newest[name], kind if pa.types.is_timestamp(kind) else pa.date32())
        return str(when.cast(pa.date32()).cast(pa.string()))


def _find_column(name: str, schema: pa.Schema) -> pa.Field:
    for column in sorted(schema, key=lambda column: column.name != name):
        if column.name.casefold() == name.casefold():
            return column
    raise TerminalError(f"a check names the column {name!r}, but the columns are {_quoted(tuple(schema.names))}")


def infinity(kind: pa.DataType) -> int:
    """Returns the number of days or ticks that represents PostgreSQL's `infinity` for this type."""
    return (1 << (31 if pa.types.is_date(kind) else 63)) - 1


def _convert_bound(bound: Decimal | date, column: pa.Field, check: str) -> Any:
    """Converts a bound, without rounding, to the unit that `_as_numbers` gives for the column."""
    kind = column.type
    if isinstance(bound, Decimal) and is_number(kind):
        # The bound is rounded to the column's float type, so that a stored 0.1 equals a bound of 0.1.
        return pa.scalar(float(bound), kind).as_py() if pa.types.is_floating(kind) else bound
    if isinstance(bound, Decimal) or not is_moment(kind):
        needed = "numbers" if isinstance(bound, Decimal) else "dates or timestamps"
        raise TerminalError(f"{check}: {column.name!r} is {type_name(kind)}, and this check needs {needed}")
    if pa.types.is_date(kind):
        return bound.toordinal() - _EPOCH.toordinal()
    when = bound if isinstance(bound, datetime) else datetime.combine(bound, time.max if check == "max" else time.min)
    if not (kind.tz and when.tzinfo):
        when = when.replace(tzinfo=UTC)
    return Fraction((when - _EPOCH) // timedelta(microseconds=1), 10**6) * _TICKS_IN_A_SECOND[kind.unit]


def _as_numbers(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Converts dates and timestamps to integers, because Python's datetime lacks nanoseconds and years after 9999."""
    if pa.types.is_date(values.type):
        return values.cast(pa.date32()).cast(pa.int32())
    return values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values


def _count_outside(values: pa.ChunkedArray, bound: Any, check: str) -> int:
    """Counts the values beyond the bound. Python compares exactly across types, and usually needs only the extreme."""
    values, is_inside = _as_numbers(values), operator.ge if check == "min" else operator.le
    # PostgreSQL's `numeric` comes as text.
    is_text = values.type == pa.string()
    has_nan = pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()
    if not (is_text or has_nan) and is_inside(pc.min_max(values)[check].as_py(), bound):
        return 0
    distinct, counts = (each.to_pylist() for each in pc.value_counts(values.drop_null()).flatten())
    numbers = map(Decimal, distinct) if is_text else distinct
    return sum(n for value, n in zip(numbers, counts, strict=True) if value != value or not is_inside(value, bound))


def _quoted(names: tuple[str, ...]) -> str:
    return ", ".join(map(repr, names))

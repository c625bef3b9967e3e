"""One column of a load: it sees every value, settles on a type, and then converts."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from podyard.loaders.columns.moments import Moments
from podyard.loaders.columns.numbers import Numbers
from podyard.loaders.columns.simple import Booleans, Times
from podyard.loaders.columns.types import is_moment, is_number, name_of, type_named, widest
from podyard.loaders.columns.values import CURRENCY, Place, Style, Values, trimmed
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.names import fold
from podyard.loaders.formats.options import MAX_DIGITS, ReadOptions

T = TypeVar("T", bound=str)


class Family(Protocol):
    """Types that are spelled alike."""

    def observe(self, values: Values, place: Place) -> bool: ...
    def inferred(self) -> pa.DataType | None: ...
    def convert(self, values: Values, target: pa.DataType) -> pa.Array: ...


def _for_column(option: T | Mapping[str, T] | None, name: str) -> T | None:
    if option is None or isinstance(option, str):
        return option
    return next((value for key, value in option.items() if fold(key) == fold(name)), None)


class Column:
    def __init__(self, name: str, options: ReadOptions, existing: pa.Field | None):
        self.name = name
        self.declared = _for_column(options.columns, name)
        given = type_named(self.declared) if self.declared else existing.type if existing else None
        fixed = b"fixed" in (existing.metadata or {}) if existing else False
        if self.declared == "decimal" and existing and pa.types.is_decimal(existing.type):
            given = existing.type
        else:
            fixed |= bool(self.declared)
            fixed &= self.declared != "decimal"
        self.given: pa.DataType | None = given
        self.grows = given is not None and pa.types.is_decimal(given) and not fixed
        """A decimal that takes as many places as the input has."""
        self.type: pa.DataType = given or pa.string()
        self.has_values = self.has_text = self.nested = False
        self.own_types: set[pa.DataType] = set()
        """Those of Parquet files."""
        mark, date_format = _for_column(options.decimal_mark, name), _for_column(options.date_format, name)
        self.numbers = Numbers(name, mark, given, declared=bool(self.declared), measure=given is None or self.grows)
        self.moments = Moments(name, date_format, options.timezone, given)
        self.dated = bool(date_format) and not isinstance(options.date_format, str)
        self.families: list[Family] = [self.moments, self.numbers, Booleans(), Times()]
        """Those that every value so far belongs to."""
        if given is not None or self.dated:
            self.families = [family for family in (self.numbers, self.moments) if family is self._family(given)]

    @property
    def known(self) -> bool:
        """Whether the type does not depend on the values."""
        return self.given is not None and not self.grows

    @property
    def empty(self) -> bool:
        return not (self.has_values or self.own_types)

    def observe(self, values: Values, place: Place) -> None:
        if values.style is Style.TYPED:
            self.own_types.add(values.array.type)
        elif values.array.null_count < len(values.array):
            self.has_values = True
            fitting = [family for family in self.families if family.observe(values, place)]
            if self.given is None and not self.dated:
                self.families = fitting
                self.has_text = self.has_text or not fitting or trimmed(values.array).null_count < len(values.array)

    def settle(self, others: Sequence["Column"]) -> bool:
        """Choose the type. The load's columns are given once the input has ended; until then False asks to wait."""
        family = self.families[0] if self.families else None
        if family is self.numbers and not self.numbers.settle([c.numbers for c in others if c.numeric]):
            return False
        if family is self.moments and not self.moments.settle([c.moments for c in others if c.temporal]):
            return False
        if self.grows:
            scales = [self.numbers.scale, *(getattr(kind, "scale", 0) for kind in self.own_types)]
            if self.type.scale < (scale := min(max(scales), MAX_DIGITS)):
                self.type = pa.decimal128(min(self.type.precision + scale - self.type.scale, MAX_DIGITS), scale)
        elif self.given is None:
            inferred = family.inferred() if family and (self.has_text or self.dated) else None
            inferred = inferred or (pa.date32() if self.dated else pa.string())
            self.type = widest(self.own_types | ({inferred} if self.has_values else set()))
        return True

    @property
    def numeric(self) -> bool:
        return self.families[:1] == [self.numbers]

    @property
    def temporal(self) -> bool:
        return self.families[:1] == [self.moments]

    def convert(self, values: Values) -> pa.Array:
        """The values in the column's type, and null where they do not fit it."""
        array = values.array
        if array.type == self.type:
            return array
        if array.null_count == len(array):
            return pa.nulls(len(array), self.type)
        family = self._family(self.type)
        try:
            if values.style is Style.TYPED:
                values = Values(values.name, array.cast(pa.string()), Style.EXACT)
            return family.convert(values, self.type) if family else values.array.cast(self.type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise TerminalError(f"Column {self.name!r} cannot be read as {name_of(self.type)}: {error}") from None

    def misfit(self, text: str) -> str:
        """Why a value is refused."""
        reason = f"{text[:80]!r} does not fit {name_of(self.type)}"
        if self.given is not None:
            reason += ", the declared type" if self.declared else ", the type at the destination"
        if getattr(self.type, "tz", None):
            if self.moments.timezone:
                return f"{reason} (it must be a time that occurs exactly once in {self.moments.timezone})"
            return f"{reason} (for a time without an offset, set `timezone`)"
        if pa.types.is_floating(self.type) and not self.declared and re.search(r"[\d.,]{15}", text):
            return f"{reason} (it would be rounded; to allow that, set columns.{self.name}=float)"
        if is_number(self.type) and re.search(CURRENCY, text):
            return f"{reason} (a column that `columns` declares as a number may have one currency sign throughout)"
        return f"{reason} (see `date_format`)" if is_moment(self.type) else reason

    def _family(self, kind: pa.DataType | None) -> Family | None:
        if kind is None or is_moment(kind):
            return self.moments
        if is_number(kind):
            return self.numbers
        return Booleans() if pa.types.is_boolean(kind) else Times() if pa.types.is_time(kind) else None

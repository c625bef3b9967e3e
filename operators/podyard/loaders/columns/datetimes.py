"""Recognizes dates and timestamps, decides whether the day or the month comes first, and converts them."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.date_patterns import DATE_LENGTH, LOCAL_LENGTH, defaults, from_format, may_be_date, to_iso
from podyard.loaders.columns.values import (
    Origin,
    Place,
    Style,
    Values,
    all_true,
    example,
    first,
    matches,
    null_unless,
    trimmed,
)
from podyard.loaders.errors import TerminalError

DATE, LOCAL, ZONED = pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")
ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?P<zone>Z|[+-][\d:]+)?)?")
FIXED_WIDTH = r"^\d\d{0}\d\d{0}[1-9]\d\d\d(?: \d\d:\d\d(?::\d\d)?)?$"
ANY_DATE = r"^\d\d?[./-]\d\d?[./-](?:\d{4}|\d\d)(?: |$)"


class Datetimes:
    """Collects the evidence for the type and the day order of one column, and converts its values."""

    def __init__(self, name: str, date_format: str | None, timezone: str | None, target: pa.DataType | None):
        self.name, self.date_format, self.timezone, self.target = name, date_format, timezone, target
        self.kinds: set[pa.DataType] = set()
        self.orders: dict[bool, tuple[str, str]] = {}
        """One unambiguous value for each order that was seen. The key is True if the day comes first."""
        self.ordered_dialects: set[Origin] = set()
        """The dialects that have an unambiguous value. It is no evidence for files in other dialects."""
        self.ambiguous: dict[Origin, tuple[str, str]] = {}
        self.short_year: tuple[str, str] | None = None
        order = [letter for letter in re.findall("%(.)", date_format or "") if letter in "Yymd"]
        self.chosen_order = {"dm": True, "md": False}.get("".join(order[:2]))
        self.year_day_month = order[1:] == ["d", "m"]
        self.day_first = self.chosen_order is not False

    def observe(self, values: Values, place: Place) -> bool:
        """Records the values, and returns whether all of them are dates."""
        values.dates = self._fast_cast(values)
        if values.dates is not None:
            self.kinds.add(values.dates.type)
            return True
        hint = first(values.array).strip()
        if hint and self.target is None and not self.date_format and not may_be_date(hint):
            return False
        text = trimmed(values.array)
        iso = self._iso(text, values.style)
        if self.chosen_order is None:
            if iso.null_count > text.null_count:
                iso = pc.coalesce(iso, to_iso(text, defaults(not self.day_first)))
            self._observe_order(null_unless(text, iso.is_valid()), values.origin, place)
        unread = null_unless(text, iso.is_null())
        if unread.null_count < len(unread) and self.date_format:
            # These values look like dates, so they become bad rows and do not make the column text.
            iso = pc.coalesce(iso, pc.if_else(matches(unread, ANY_DATE), "2000-01-01", None))
        elif unread.null_count < len(unread):
            short = to_iso(unread, [*defaults(True, "%y"), *defaults(False, "%y")])
            if short.null_count < len(short):
                self.short_year = self.short_year or example(text, short.is_valid(), place)
                iso = pc.coalesce(iso, short)
        lengths = pc.unique(pc.binary_length(iso)).drop_null().to_pylist()
        self.kinds |= {{DATE_LENGTH: DATE, LOCAL_LENGTH: LOCAL}.get(length, ZONED) for length in lengths}
        return bool(iso.null_count == text.null_count)

    def resolve(self, others: Sequence["Datetimes"]) -> bool:
        """Chooses the order. `others` is empty until the input ends, and False means that more input is needed."""
        if self.short_year:
            raise self._error(self.short_year, "has a two-digit year", "%d.%m.%y")
        if len(self.orders) > 1:
            place, text = self.orders[True]
            raise self._error(self.orders[False], f"has the month first, unlike {text!r} ({place})", "%d/%m/%Y")
        orders = set(self.orders)
        for origin, value in self.ambiguous.items():
            candidates = [self] if origin in self.ordered_dialects else others
            evidence = [column for column in candidates if origin in column.ordered_dialects]
            orders |= {order for column in evidence for order in column.orders}
            if not evidence and not others:
                return False
            if not evidence or len(orders) > 1:
                raise self._error(value, "is ambiguous: the day or the month may be first", "%d/%m/%Y")
        if self.chosen_order is None and orders:
            self.day_first = orders.pop()
        return True

    def inferred(self) -> pa.DataType | None:
        if ZONED in self.kinds or (LOCAL in self.kinds and self.timezone):
            return ZONED
        return LOCAL if LOCAL in self.kinds else DATE if self.kinds else None

    def convert(self, values: Values, target: pa.DataType) -> pa.Array:
        """Returns the values as `target`, with null for each value that does not fit."""
        if values.dates is not None and values.dates.type == target:
            return values.dates
        iso = self._iso(trimmed(values.array), values.style)
        zoned = pc.greater(pc.binary_length(iso), LOCAL_LENGTH)
        local = null_unless(iso, pc.invert(zoned)).cast(LOCAL)
        if pa.types.is_date(target):
            dates = local.cast(DATE, safe=False)
            return null_unless(dates, pc.equal(dates.cast(LOCAL), local))
        if not target.tz:
            return local.cast(target)
        instants = null_unless(iso, zoned).cast(ZONED)
        if self.timezone:
            # The two results differ for a time that a clock change skipped or repeated.
            early, late = (
                pc.assume_timezone(local, self.timezone, ambiguous=side, nonexistent=side).cast(ZONED)
                for side in ("earliest", "latest")
            )
            instants = pc.coalesce(instants, null_unless(early, pc.equal(early, late)))
        return instants.cast(target)

    def _fast_cast(self, values: Values) -> pa.Array | None:
        """The fast path: casts the values if all are ISO 8601, or become so when their parts are reordered."""
        text = values.array if self.year_day_month else self._reordered(values)
        shape = ISO.fullmatch(first(text))
        if not shape or (self.year_day_month and values.style is not Style.EXACT):
            return None
        try:
            return text.cast(ZONED if shape["zone"] else LOCAL if shape["time"] else DATE)
        except pa.ArrowInvalid:
            return None

    def _reordered(self, values: Values) -> pa.Array:
        text = values.array
        separator = first(text)[2:3]
        shown = set(self.orders) if values.origin in self.ordered_dialects else set()
        orders = shown if self.chosen_order is None else {self.chosen_order}
        if separator == "." and self.chosen_order is not False:
            orders = {True}
        elif separator not in ("/", "-"):
            return text
        if len(orders) != 1 or not all_true(matches(text, FIXED_WIDTH.format(f"[{separator}]"))):
            return text
        raw = text.cast(pa.binary())
        one, two, year, rest = (pc.binary_slice(raw, *span) for span in ((0, 2), (3, 5), (6, 10), (10, 19)))
        day, month = (one, two) if True in orders else (two, one)
        return pc.binary_join_element_wise(year, b"-", month, b"-", day, rest, b"").cast(pa.string())

    def _iso(self, text: pa.Array, style: Style) -> pa.Array:
        patterns = defaults(self.day_first)
        if self.date_format and style is not Style.EXACT:
            short = defaults(self.day_first, "%y") if "%y" in self.date_format and self.chosen_order is not None else []
            if self.year_day_month:
                patterns = []
            elif self.chosen_order is False and "." in self.date_format:
                patterns, short = [each for each in patterns if r"%d\.%m" not in each], short[1:]
            patterns = [from_format(self.date_format), *patterns, *short]
        return to_iso(text, patterns)

    def _observe_order(self, text: pa.Array, origin: Origin, place: Place) -> None:
        for day_first, pattern in ((True, r"^(?:1[3-9]|[23]\d)[/-]\d\d?"), (False, r"^\d\d?[/-](?:1[3-9]|[23]\d)")):
            if (clear := matches(text, pattern + r"[/-]\d{4}")).true_count:
                self.orders.setdefault(day_first, example(text, clear, place))
                self.ordered_dialects.add(origin)
        if origin not in self.ordered_dialects and origin not in self.ambiguous:
            parts = pc.extract_regex(text, r"^0?(?P<first>\d\d?)[/-]0?(?P<second>\d\d?)[/-]\d{4}")
            if (ambiguous := pc.not_equal(*parts.flatten())).true_count:
                self.ambiguous[origin] = example(text, ambiguous, place)

    def _error(self, where: tuple[str, str], problem: str, like: str) -> TerminalError:
        return TerminalError(
            f"{where[0]}, column {self.name!r}: {where[1]!r} {problem}. Set date_format, such as {like}, "
            "or declare the column as text in `columns`"
        )

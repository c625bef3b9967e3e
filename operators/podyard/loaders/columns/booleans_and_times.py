"""Recognizes and converts columns of booleans and of times of day. Both classes implement `column.TypeFamily`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.date_patterns import CLOCK, to_iso
from podyard.loaders.columns.values import Place, Values, all_true, first, matches, null_unless, trimmed

TRUE = "true|t|1|yes|y|да|истина|ja|sann|oui|vrai"
FALSE = "false|f|0|no|n|нет|ложь|nei|usann|non|faux"


class Booleans:
    """Infers booleans only from `true` and `false`, because `NO` may be Norway. Conversion accepts more words."""

    def observe(self, values: Values, place: Place) -> bool:
        if first(values.array).strip().lower() not in ("true", "false", ""):
            return False
        return all_true(matches(trimmed(values.array), "(?i)^(?:true|false)$"))

    def inferred(self) -> pa.DataType:
        return pa.bool_()

    def convert(self, values: Values, target: pa.DataType) -> pa.Array:
        try:
            return values.array.cast(target)
        except pa.ArrowInvalid:
            text = trimmed(values.array)
            return matches(null_unless(text, matches(text, f"(?i)^(?:{TRUE}|{FALSE})$")), f"(?i)^(?:{TRUE})$")


class Times:
    def observe(self, values: Values, place: Place) -> bool:
        if not re.match(r"\d\d?:\d\d|$", first(values.array).strip()):
            return False
        return bool(self.convert(values, self.inferred()).null_count == trimmed(values.array).null_count)

    def inferred(self) -> pa.DataType:
        return pa.time64("us")

    def convert(self, values: Values, target: pa.DataType) -> pa.Array:
        dated = pc.binary_join_element_wise("1970-01-01", trimmed(values.array), " ")
        return to_iso(dated, [f"%Y-%m-%d {CLOCK}"]).cast(pa.timestamp("us")).cast(target)

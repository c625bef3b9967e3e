"""A stretch of one column as a format found it, before it has a type."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY = r"[A-Z]{0,2}[$€£¥₽₹₩₪₺₴]|USD|EUR|GBP|CHF|NOK|SEK|DKK|RUB|kr\.?|руб\.?|zł|Kč"

Place = Callable[[int], str]
"""Names the file and line of a row, given its index."""


class Style(Enum):
    """What the format itself says about the spelling of its values."""

    REGIONAL = "in any country's spelling: a sheet's text cell, or a CSV that is not separated by commas"
    POINT = "the same, but a decimal point is the rule: comma-separated CSV, and XML"
    QUOTED = "the same, but the writer chose text over a number: a JSON string, or a CSV formula"
    EXACT = "a number, date or boolean of the format's own, spelled as in JSON and ISO 8601"
    TYPED = "already an Arrow array of its proper type"


Origin = tuple[Style, str]


@dataclass
class Values:
    name: str
    array: pa.Array
    style: Style
    dialect: str = ""
    """The delimiter of a CSV file. Values show how to read others only if their style and dialect are the same."""
    plain: bool = False
    """Found to hold only numbers that Arrow's own cast reads rightly, which saves a second check."""
    dates: pa.Array | None = None
    """What Arrow's own cast made of them, if it took them all for dates."""

    @property
    def origin(self) -> Origin:
        return self.style, self.dialect


def trimmed(text: pa.Array) -> pa.Array:
    """Without the padding around each value, and null where there is nothing else."""
    text = pc.utf8_trim_whitespace(text)
    return only(text, pc.binary_length(text).cast(pa.bool_()))


def only(array: pa.Array, keep: pa.Array) -> pa.Array:
    """Null wherever `keep` is not true."""
    return array if keep.true_count == len(array) - array.null_count else pc.if_else(keep, array, None)


def raw_bytes(text: pa.Array) -> bytes:
    """All the text end to end, which is far quicker to search than value by value. A slice may give more."""
    return bytes(text.buffers()[2] or b"")


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def every(mask: pa.Array) -> bool:
    """Whether all that are not null are true."""
    return not mask.false_count


def first(array: pa.Array) -> str:
    """The first value that is not null, as a cheap hint of what the others are."""
    return str(array[pc.index(array.is_valid(), True).as_py() if array.null_count else 0].as_py() or "")


def example(text: pa.Array, mask: pa.Array, place: Place) -> tuple[str, str]:
    """The place and the text of the first value under the mask."""
    index = pc.index(mask, True).as_py()
    return place(index), text[index].as_py()

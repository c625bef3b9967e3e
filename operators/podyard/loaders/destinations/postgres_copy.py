"""Encodes Arrow batches in PostgreSQL's binary COPY format, one column at a time.

A row is its number of fields, then each field's length and bytes; a null has the length -1. Numbers are big-endian.
The drivers encode this format cell by cell, which takes at least twice as long.
"""

import array
import struct
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = struct.pack(">h", -1)

_DAYS_TO_2000 = 10_957
_NEGATIVE = 0x4000
_INTEGERS = {1: ("b", pa.int8()), 2: ("h", pa.int16()), 4: ("i", pa.int32()), 8: ("q", pa.int64())}

Part: TypeAlias = bytes | pa.Array
"""A piece of each encoded row: bytes that are the same for all rows, or an array in which a null adds nothing."""


def encode(batch: pa.RecordBatch) -> pa.Buffer:
    parts: list[Part] = [struct.pack(">h", batch.num_columns)]
    for part in (part for column in batch.columns for part in _encode_column(column)):
        if isinstance(part, bytes) and isinstance(parts[-1], bytes):
            parts[-1] += part
        else:
            parts.append(part)
    if len(parts) == 1:
        return pa.py_buffer(parts[0] * batch.num_rows)
    rows = _join(parts)
    return rows.buffers()[2][: rows.total_values_length]


def _join(parts: list[Part]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, b"", null_handling="replace")


def _encode_column(column: pa.Array) -> list[Part]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        fields = _join(_encode_column(column.dictionary))
        return [fields[0].as_py() if len(fields) == 1 else fields.take(column.indices)]
    if kind in (pa.string(), pa.binary()):
        return [_big_endian(pc.binary_length(column).fill_null(-1)), column.view(pa.binary())]
    value = _big_endian(*_encode_numeric(column)) if pa.types.is_decimal(kind) else _big_endian(_as_integers(column))
    length = struct.pack(">i", value.total_values_length // len(value))
    if not column.null_count:
        return [length, value]
    present = column.is_valid()
    return [pc.if_else(present, length, struct.pack(">i", -1)), pc.if_else(present, value, b"")]


def _as_integers(column: pa.Array) -> pa.Array:
    """Views the values as integers. Dates and timestamps are shifted to PostgreSQL's epoch, the year 2000."""
    if pa.types.is_boolean(column.type):
        return column.cast(pa.int8())
    bits = column.view(_INTEGERS[column.type.byte_width][1])
    if pa.types.is_date(column.type):
        return pc.subtract_checked(bits, pa.scalar(_DAYS_TO_2000, pa.int32()))
    return pc.subtract_checked(bits, _DAYS_TO_2000 * 86_400 * 10**6) if pa.types.is_timestamp(column.type) else bits


def _encode_numeric(column: pa.Array) -> list[pa.Array]:
    """Returns a `numeric`'s fields: the digit count, the weight, the sign, the scale, and the digits in base 10,000."""
    scale = column.type.scale
    unscaled, padding = column.view(pa.decimal128(38, 0)), -scale % 4
    digits: list[pa.Array] = []
    try:
        numbers = pc.multiply_checked(unscaled.cast(pa.int64()), 10**padding)
        negative, rest = pc.less(numbers, 0), pc.abs_checked(numbers)
        while not digits or pc.max(rest).as_py():
            higher = pc.divide(rest, 10_000)
            digits.insert(0, pc.subtract(rest, pc.multiply(higher, 10_000)))
            rest = higher
    except pa.ArrowInvalid:  # A value has more than 18 digits, so it does not fit an int64.
        texts = pc.binary_join_element_wise(unscaled.cast(pa.string()), "0" * padding, "")
        negative, padded = pc.starts_with(texts, "-"), pc.ascii_lpad(pc.ascii_ltrim(texts, "-"), 44, "0")
        digits = [pc.utf8_slice_codeunits(padded, start, start + 4) for start in range(0, 44, 4)]
    count, weight, dscale = (
        pa.repeat(number, len(column))
        for number in (len(digits), len(digits) - 1 - (scale + padding) // 4, max(scale, 0))
    )
    return [each.cast(pa.int16()) for each in (count, weight, pc.if_else(negative, _NEGATIVE, 0), dscale, *digits)]


def _big_endian(*columns: pa.Array) -> pa.Array:
    """Packs each row's integers, which all have the same width, into one big-endian binary value."""
    rows, width = len(columns[0]), columns[0].type.byte_width
    code = _INTEGERS[width][0]
    values = array.array(code, bytes(rows * width * len(columns)))
    for position, column in enumerate(columns):
        buffer = column.buffers()[1][column.offset * width : (column.offset + rows) * width]
        values[position :: len(columns)] = array.array(code, buffer.to_pybytes())
    values.byteswap()
    return pa.Array.from_buffers(pa.binary(), rows, [None, _offsets(rows, width * len(columns)), pa.py_buffer(values)])


@lru_cache(64)
def _offsets(rows: int, width: int) -> pa.Buffer:
    return pc.cumulative_sum(pa.repeat(pa.scalar(width, pa.int32()), rows + 1), start=-width).buffers()[1]

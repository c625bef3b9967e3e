"""Reads Parquet. Each column keeps its type, widened to one of the types that a load supports."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from podyard.loaders.columns.values import Style, Values
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import BATCH_ROWS, Cells, Context, InputFile
from podyard.loaders.formats.options import MAX_DIGITS
from podyard.loaders.formats.records import to_json


def read(file: InputFile, context: Context) -> Iterator[Cells]:
    file = InputFile(file.name, file.path, file.source, unit="row")
    try:
        with pyarrow.parquet.ParquetFile(file.path, page_checksum_verification=True) as parquet:
            empty = pa.RecordBatch.from_pylist([], parquet.schema_arrow)
            row = 1
            for batch in parquet.iter_batches(BATCH_ROWS, use_threads=False) if parquet.metadata.num_rows else [empty]:
                values = [each for flat in map(_flatten, batch.schema.names, batch.columns) for each in flat]
                if len({each.name for each in values}) < len(values):
                    raise TerminalError(f"{file.name}: two columns have the same name")
                yield Cells(values, range(row, row + len(batch)), [(file, len(batch))])
                row += len(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise TerminalError(f"{file.name}: this Parquet file cannot be read: {error}") from None


def _flatten(name: str, array: pa.Array) -> Iterator[Values]:
    kind = array.type
    if pa.types.is_struct(kind):
        for child, column in zip(kind.names, array.flatten(), strict=True):
            yield from _flatten(f"{name}.{child}", column)
    elif pa.types.is_dictionary(kind):
        yield from _flatten(name, array.dictionary_decode())
    elif pa.types.is_null(kind):
        yield Values(name, array.cast(pa.string()), Style.EXACT)
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        plain = map(_json_value, array.to_pylist(maps_as_pydicts="strict"))
        texts = [value if value is None or isinstance(value, str) else to_json(value) for value in plain]
        yield Values(name, pa.array(texts, pa.string()), Style.TYPED)
    else:
        try:
            yield Values(name, array.cast(_widened_type(kind)), Style.TYPED)
        except pa.ArrowInvalid:
            # The values have nanoseconds, or more digits than a decimal holds.
            yield Values(name, array.cast(pa.string()), Style.TYPED)


def _widened_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind) or pa.types.is_duration(kind):
        return pa.decimal128(MAX_DIGITS, 0) if kind == pa.uint64() else pa.int64()
    if pa.types.is_decimal(kind):
        return pa.decimal128(MAX_DIGITS, min(max(kind.scale, 0), MAX_DIGITS))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    others = {"floating": pa.float64(), "date": pa.date32(), "time": pa.time64("us"), "boolean": pa.bool_()}
    widened = (wider for name, wider in others.items() if getattr(pa.types, f"is_{name}")(kind))
    return next(widened, pa.binary() if "binary" in str(kind) else pa.string())


def _json_value(value: Any) -> Any:
    """Converts a value to the form that `to_json` takes."""
    if isinstance(value, dict):
        return {str(key): _json_value(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_json_value(each) for each in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float | Decimal):
        return (format(value, "f") if isinstance(value, Decimal) else json.dumps(value)).encode()
    return value.hex() if isinstance(value, bytes) else str(value)

"""Streams the rows of any Parquet file or folder. It avoids `pyarrow.dataset`, which reads ahead without limit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from podyard.loaders.destinations.base import BOOKKEEPING
from podyard.loaders.destinations.spec import ParquetDestination
from podyard.loaders.destinations.store import ObjectStore
from podyard.loaders.errors import NoInputError, TerminalError
from podyard.loaders.sources.storage import filesystem, translate_errors

BATCH_CELLS = 500_000
BATCH_ROWS = 20_000
BUFFER_BYTES = 8 * 2**20


@contextmanager
def open_data_set(spec: ParquetDestination) -> Iterator[tuple[pa.Schema, Iterator[pa.Table]]]:
    with translate_errors(spec.url):
        files, root = filesystem(spec.url, spec.storage)
        if not (parts := {path: _hive_partitions(path.removeprefix(root)) for path in _paths(files, root)}):
            raise NoInputError(f"no input: there is no Parquet file at {spec.url}")
        schema = pa.schema([])
        for path in parts:
            with _open_file(files, path, width=1) as file:
                schema = pa.unify_schemas([schema, _normalize_schema(file.schema_arrow)], promote_options="permissive")
        for name in dict.fromkeys(name for keys in parts.values() for name in keys if name not in schema.names):
            is_integer = all(re.fullmatch(r"-?[0-9]{1,18}", keys.get(name) or "0") for keys in parts.values())
            schema = schema.append(pa.field(name, pa.int64() if is_integer else pa.string()))
        yield schema, (rows for path, keys in parts.items() for rows in _rows(files, path, keys, schema))


def _paths(files: fs.FileSystem, root: str) -> list[str]:
    if files.get_file_info(root).is_file:
        return [root]
    found = files.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    return sorted(info.path for info in found if info.is_file and not re.search("/[_.]", info.path.removeprefix(root)))


def _hive_partitions(path: str) -> dict[str, str | None]:
    pairs = re.findall(r"([^/=]+)=([^/]*)/", path)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


@contextmanager
def _open_file(files: fs.FileSystem, path: str, width: int) -> Iterator[pq.ParquetFile]:
    folder, _, name = path.rpartition("/")
    try:
        with (
            # pyarrow's GCS file hangs when it seeks in a small object, so that takes a local copy.
            ObjectStore(files, folder).open(name)
            if files.type_name == "gcs"
            else files.open_input_file(path) as stream,
            pq.ParquetFile(stream, pre_buffer=False, buffer_size=BUFFER_BYTES // width) as file,
        ):
            yield file
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TerminalError(f"{path} cannot be read as a part of the data set: {error}") from None


def _rows(files: fs.FileSystem, path: str, keys: dict[str, str | None], schema: pa.Schema) -> Iterator[pa.Table]:
    width = max(len(schema), 1)
    with _open_file(files, path, width) as file:
        for batch in file.iter_batches(min(BATCH_ROWS, BATCH_CELLS // width), use_threads=False):
            columns = {name: pa.repeat(value, len(batch)) for name, value in keys.items()}
            columns |= zip(batch.column_names, batch.columns, strict=True)
            columns |= {each.name: pa.nulls(len(batch), each.type) for each in schema if each.name not in columns}
            yield pa.table({each.name: columns[each.name].cast(each.type) for each in schema})


def _normalize_schema(schema: pa.Schema) -> pa.Schema:
    """Drops the bookkeeping columns, and replaces dictionary and large-string types by their plain types."""
    kinds = {each.name: each.type.value_type if pa.types.is_dictionary(each.type) else each.type for each in schema}
    texts = (pa.large_string(), pa.string_view())
    plain = {name: pa.string() if kind in texts else kind for name, kind in kinds.items() if name not in BOOKKEEPING}
    return pa.schema(plain)

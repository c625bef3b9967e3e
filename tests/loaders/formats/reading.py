"""Reads files as the engine does, and gives the result in a form that is easy to compare."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest

from podyard.loaders.columns.types import name_of
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.reader import read
from podyard.loaders.items import File


@dataclass
class Result:
    table: pa.Table
    rejects: list
    notes: list
    sources: list

    @property
    def types(self):
        return {field.name: name_of(field.type).split("(")[0] for field in self.table.schema}

    @property
    def rows(self):
        return [[None if value is None else str(value) for value in row.values()] for row in self.table.to_pylist()]


def load(content, name="in.csv", existing=None, **options):
    """`content` is text, bytes, or a dict of them by file name."""
    with TemporaryDirectory() as folder:
        files = []
        for index, (each, data) in enumerate((content if isinstance(content, dict) else {name: content}).items()):
            files.append(File(each, Path(folder, str(index))))
            files[-1].path.write_bytes(data.encode() if isinstance(data, str) else data)
        with read(files, ReadOptions(**options), existing and pa.schema(existing)) as reader:
            pairs = list(reader.batches())
            table = pa.Table.from_batches([batch for _, batch in pairs], reader.schema)
            table.validate(full=True)
            sources = [file.name for file, batch in pairs for _ in range(len(batch))]
            return Result(table, reader.rejects, reader.notes, sources)


def refusal(content, name="in.csv", **options):
    """Returns the message of the error that reading this content must raise."""
    with pytest.raises(TerminalError) as caught:
        load(content, name, **options)
    return str(caught.value)

"""Files in, typed Arrow batches out, under one schema for all of them.

A type depends on every value, so the cells are normally spooled to disk until the last has been seen. One CSV file
whose types are all known beforehand goes straight through.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice

import pyarrow as pa

from podyard.loaders.ahead import read_ahead
from podyard.loaders.columns.table import Table
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import Cells, Context
from podyard.loaders.formats.files import all_cells, is_one_csv
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.spool import Spool, gathered
from podyard.loaders.items import File, ReadObserver


class Reading:
    def __init__(
        self, files: Sequence[File], context: Context, table: Table, chunks: Iterator[Cells], spool: Spool[Cells]
    ):
        self._files, self._table, self._spool = files, table, spool
        self.rejects, self.notes = context.rejects, context.notes
        head = list(islice(chunks, 1))
        self._chunks = gathered(chain(head, chunks))
        if head and is_one_csv(files, context.options):
            table.match(head[0])
            if all(column.known for column in table.columns.values()):
                table.make_schema()
                table.check_options()
                return
        for cells in self._chunks:
            table.observe(cells)
            spool.add(cells)
        table.settle(ended=True)
        table.check_options()

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Iterator[tuple[File, pa.RecordBatch]]:
        """The rows in order, each batch with the file that it came from."""
        for cells in self._settled():
            for index, batch in self._table.convert(cells):
                yield self._files[index], batch

    def _settled(self) -> Iterator[Cells]:
        for cells in self._chunks:
            self._table.observe(cells)
            if not self._spool.count and self._table.settle(ended=False):
                yield cells
            else:
                self._spool.add(cells)
        self._table.settle(ended=True)
        yield from self._spool.drain()


@contextmanager
def read(
    files: Sequence[File], options: ReadOptions, existing: pa.Schema | None = None, observer: ReadObserver | None = None
) -> Iterator[Reading]:
    """Bad input raises `TerminalError`, here or from `batches`. `existing` is the destination's schema."""
    if files and not any(file.path.stat().st_size for file in files):
        raise TerminalError(f"{files[0].name}: the file is empty, as a failed export leaves it")
    context = Context(
        options, lists={tuple(path.split(".")) for path in options.lists}, observer=observer or ReadObserver()
    )
    chunks = all_cells(files, context)
    # Parsing is half of a CSV's cost, so it gets a thread; but not with rejects, whose order must not vary.
    # It runs three blocks ahead, as the writer takes that many at once.
    parsed = read_ahead(chunks, 3) if is_one_csv(files, options) and not options.max_rejects else chunks
    with closing(chunks), closing(parsed), closing(Spool[Cells]()) as spool:
        yield Reading(files, context, Table(context, existing), parsed, spool)

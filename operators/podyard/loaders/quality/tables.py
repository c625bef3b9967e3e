"""The profile and checks of a stored table, whoever wrote it. It is only read, a few megabytes at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing

import pyarrow as pa

from podyard.loaders.destinations.spec import DestinationSpec
from podyard.loaders.quality.inspection import Inspection
from podyard.loaders.quality.spec import Checks
from podyard.loaders.result import TableResult

Rows = tuple[pa.Schema, Iterator[pa.Table]]


def check_table(table: DestinationSpec, checks: Checks | None, *, profiles: bool = True) -> TableResult:
    """Raises a `CheckError`, or another `LoadError` if the table cannot be read."""
    with (
        _open(table, checks.columns if checks else []) as (schema, tables),
        closing(Inspection(schema, checks, profiles=profiles)) as inspection,
    ):
        for rows in tables:
            inspection.add(rows)
        return TableResult(table.uri, inspection.rows, inspection.conclude(table.uri))


def _open(table: DestinationSpec, checked: list[str]) -> AbstractContextManager[Rows]:
    if table.kind == "parquet":
        from podyard.loaders.quality.parquet import open_data_set

        return open_data_set(table)
    from podyard.loaders.quality.postgres import open_table

    return open_table(table, {name.casefold() for name in checked})

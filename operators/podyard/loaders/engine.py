"""One load, from its spec to its result: list, plan, read, write, commit."""

import json
import logging
import secrets
import time
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from podyard.loaders.ahead import read_ahead
from podyard.loaders.destinations.base import BOOKKEEPING, Change, Conflict, Destination, Snapshot
from podyard.loaders.destinations.evolution import type_name
from podyard.loaders.duplicates import DuplicateFinder
from podyard.loaders.errors import NoInputError, TerminalError, TransientError
from podyard.loaders.formats.names import fold
from podyard.loaders.formats.reader import read
from podyard.loaders.identity import ReadIdentity
from podyard.loaders.inputs import Input, list_inputs
from podyard.loaders.items import Source
from podyard.loaders.ledger import Entry, Load
from podyard.loaders.merge_order import MergeOrder
from podyard.loaders.plan import Plan, Planner
from podyard.loaders.preview import Preview
from podyard.loaders.quality.inspection import Inspection
from podyard.loaders.quality.spec import Checks
from podyard.loaders.report import peak_memory_mib
from podyard.loaders.result import LoadResult
from podyard.loaders.sources import open_source
from podyard.loaders.spec import LoadSpec
from podyard.loaders.stream import labelled_tables
from podyard.loaders.tables import InputTables

log = logging.getLogger(__name__)

MAX_PLANS = 20


def run_load(spec: LoadSpec, preview: Preview | None = None) -> LoadResult:
    """Run a load, or raise a `LoadError`. With a `preview` it is a dry run, which fills that and writes nothing."""
    with closing(open_source(spec.source, spec.read)) as source:
        return load_from(source, spec, preview)


def load_from(source: Source, spec: LoadSpec, preview: Preview | None = None) -> LoadResult:
    started = time.monotonic()
    with TemporaryDirectory(prefix="podyard-") as scratch:
        inputs = list_inputs(source, spec, Path(scratch))
        with closing(_open_destination(spec, preview)) as destination:
            result = _load_until_committed(source, spec, inputs, destination, is_dry_run=preview is not None)
        if result.status == "already_loaded":
            _check_still_fresh(spec)
        if not preview:
            source.committed([each.item for each in inputs])
    result.notes += source.notes
    result.skipped_files = len(inputs) - result.files
    result.seconds = round(time.monotonic() - started, 3)
    result.peak_memory_mib = peak_memory_mib()
    if preview:
        return replace(result, status="dry_run", load_id=None, rejects=None)
    for note in result.notes:
        log.info("Note: %s", note)
    if result.skipped_files:
        log.info("Skipped %d of %d files: already loaded", result.skipped_files, len(inputs))
    if result.files:
        log.info("Loaded %d rows into %s", result.rows, result.destination)
    return result


def _open_destination(spec: LoadSpec, preview: Preview | None) -> Destination:
    if spec.destination.kind == "parquet":
        from podyard.loaders.destinations.parquet import Parquet
        from podyard.loaders.destinations.parquet_dry_run import ParquetDryRun

        return ParquetDryRun(spec.destination, preview) if preview else Parquet(spec.destination)
    from podyard.loaders.destinations.postgres import Postgres
    from podyard.loaders.destinations.postgres_dry_run import PostgresDryRun

    if preview:
        return PostgresDryRun(spec.destination, preview, merge_key=spec.key)
    return Postgres(spec.destination, merge_key=spec.key, shares_table=spec.shard is not None)


def _load_until_committed(
    source: Source, spec: LoadSpec, inputs: list[Input], destination: Destination, *, is_dry_run: bool
) -> LoadResult:
    for _ in range(MAX_PLANS):
        try:
            snapshot = destination.snapshot()
            plan = Planner(spec, source, inputs, snapshot, destination).plan()
            if not plan.load:
                schema = _names(snapshot.schema)
                return LoadResult("already_loaded", spec.destination.uri, schema=schema, notes=plan.notes)
            duplicates = DuplicateFinder(spec, plan, snapshot, by_interval=source.per_interval and bool(spec.owner))
            attempt = _Attempt(spec, plan, snapshot, duplicates, destination)
            return attempt.run(None if is_dry_run else spec.rejects_file)
        except Conflict:
            log.info("The destination has changed; planning again")
    raise TransientError("other loads kept changing the destination")


class _Attempt:
    """Carries out one plan. Until its commit, whatever fails changes nothing."""

    def __init__(
        self, spec: LoadSpec, plan: Plan, snapshot: Snapshot, duplicates: DuplicateFinder, destination: Destination
    ) -> None:
        self._spec, self._plan, self._snapshot = spec, plan, snapshot
        self._duplicates, self._destination = duplicates, destination
        self._inputs = [each for each in plan.load if each not in duplicates.skipped]
        self._order = MergeOrder(spec.file_order, self._inputs, snapshot.ledger) if spec.mode == "merge" else None
        if self._order:
            self._inputs = self._order.sorted(self._inputs)
        self._tables = InputTables(self._inputs, duplicates)
        self._load_id = f"{time.time_ns() // 10**6:011x}{secrets.token_hex(4)}"
        self._rows: Counter[Input] = Counter()
        self._filled: set[str] = set()

    def run(self, rejects_file: str | None) -> LoadResult:
        spec, inputs = self._spec, self._inputs
        result = LoadResult("loaded", spec.destination.uri, self._load_id, files=len(inputs))
        result.bytes = sum(each.size for each in inputs)
        log.info("Reading %d files, %d bytes", result.files, result.bytes)
        origins = {id(file): each for each in inputs for file in each.files}
        files = [file for each in inputs for file in each.files]
        with read(files, spec.read, self._snapshot.typed_schema, self._tables) as reading:
            self._check_input(reading.schema)
            change = self._change(reading.schema)
            batches = ((origins[id(file)], batch) for file, batch in reading.batches())
            labelled = labelled_tables(batches, self._load_id, self._rows, self._filled)
            # A load of nothing but skipped copies only records them, so it has no rows to check.
            checks = spec.checks if reading.schema or not self._duplicates.notes else None
            with closing(Inspection(reading.schema, checks, profiles=spec.profile)) as inspection:
                with closing(read_ahead(inspection.passing(labelled))) as tables:
                    self._destination.write(change, tables)
                result.profile = inspection.conclude("Nothing was loaded: the input")
            rejects = [json.dumps(asdict(reject), ensure_ascii=False) for reject in reading.rejects]
            result.notes = [*self._plan.notes, *self._duplicates.notes, *reading.notes]

        for each in self._plan.load:
            each.check_unchanged()
        if rejects:
            result.rejected_rows, result.rejects = len(rejects), self._destination.write_rejects(change, rejects)
            if rejects_file:
                _copy_rejects(Path(rejects_file), rejects)

        evolution = self._destination.commit(change, self._record(), self._filled)
        if not inputs:
            schema = _names(evolution.schema)
            return LoadResult("already_loaded", spec.destination.uri, schema=schema, notes=result.notes)
        result.rows, result.replaced_files = self._rows.total(), len(self._plan.dropped)
        result.schema = _names(evolution.incoming)
        if len(evolution.added) < len(evolution.schema):
            result.added_columns, result.widened_columns = evolution.added, evolution.retyped
        result.notes += evolution.notes
        return result

    def _check_input(self, schema: pa.Schema) -> None:
        """By now the reader has seen every table whole, or the head of the load's only table."""
        _refuse_reserved_names(schema)
        replaces_all = self._spec.mode == "replace"
        if replaces_all and not schema:
            raise NoInputError("no input: the input has neither rows nor columns, so nothing is replaced")
        self._duplicates.check(self._tables.has_rows)
        if not self._spec.allow_unrelated:
            self._tables.check_related(self._snapshot, self._plan.deleted, replaces_all=replaces_all)

    def _change(self, schema: pa.Schema) -> Change:
        declared = {fold(name) for name in self._spec.read.columns}
        return Change(
            self._load_id,
            self._snapshot,
            schema,
            declared={name for name in schema.names if fold(name) in declared},
            keys={each.key for each in self._plan.load},
            dropped=self._plan.dropped,
            deleted=self._plan.deleted,
            amendments=self._plan.amendments,
            replaces_all=self._spec.mode == "replace",
            refuses_duplicates=self._duplicates.guards_the_commit,
            merge_order=self._order,
        )

    def _record(self) -> Load:
        entries = [
            Entry(
                each.key,
                each.digest,
                each.item.stamp,
                self._rows[each],
                each.size,
                self._duplicates.member_digests(each, self._tables.has_rows),
                copy_of=self._duplicates.skipped.get(each),
            )
            for each in (*self._inputs, *self._duplicates.skipped)
        ]
        owner, identity = self._spec.owner, ReadIdentity(self._spec.read)
        task, run = (owner.task, owner.run) if owner else (None, None)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return Load(self._load_id, now, task, run, identity.options_hash, entries, identity.selection)


def _check_still_fresh(spec: LoadSpec) -> None:
    """An export that has stopped looks like one that is already loaded, and that is what `max_age` is there to tell."""
    if spec.checks and spec.checks.max_age:
        from podyard.loaders.quality.tables import check_table

        log.info("Nothing is new, so max_age is checked on the destination")
        check_table(spec.destination, Checks(max_age=spec.checks.max_age, as_of=spec.checks.as_of), profiles=False)


def _refuse_reserved_names(schema: pa.Schema) -> None:
    for name in schema.names:
        if name.casefold() in BOOKKEEPING:
            raise TerminalError(f"the input has a column {name!r}, a name that is kept for bookkeeping")


def _copy_rejects(path: Path, lines: list[str]) -> None:
    try:
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    except OSError as error:
        raise TerminalError(f"cannot write rejects_file: {error}") from None


def _names(schema: pa.Schema) -> dict[str, str]:
    return {column.name: type_name(column.type) for column in schema}

"""One load, from its spec to its result: list, plan, read, write, commit."""

import json
import logging
import secrets
import time
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from podyard.loaders.ahead import read_ahead
from podyard.loaders.destinations.base import BOOKKEEPING, Change, Conflict, Destination, Snapshot
from podyard.loaders.destinations.evolution import type_name
from podyard.loaders.errors import NoInputError, TerminalError, TransientError
from podyard.loaders.formats.reader import read
from podyard.loaders.inputs import Input, list_inputs
from podyard.loaders.items import Source
from podyard.loaders.ledger import Entry, Load
from podyard.loaders.plan import Plan, Planner, options_hash
from podyard.loaders.quality.inspection import Inspection
from podyard.loaders.quality.spec import Checks
from podyard.loaders.report import peak_memory_mib
from podyard.loaders.result import LoadResult
from podyard.loaders.sources import open_source
from podyard.loaders.spec import LoadSpec
from podyard.loaders.stream import labelled_tables

log = logging.getLogger(__name__)

MAX_PLANS = 20


def run_load(spec: LoadSpec) -> LoadResult:
    """Run a load, or raise a `LoadError`."""
    with closing(open_source(spec.source, spec.read)) as source:
        return load_from(source, spec)


def load_from(source: Source, spec: LoadSpec) -> LoadResult:
    started = time.monotonic()
    with TemporaryDirectory(prefix="podyard-") as scratch:
        inputs = list_inputs(source, spec, Path(scratch))
        with closing(_open_destination(spec)) as destination:
            result = _load_until_committed(source, spec, inputs, destination)
        if result.status == "already_loaded":
            _check_still_fresh(spec)
        source.committed([each.item for each in inputs])
    result.notes += source.notes
    result.skipped_files = len(inputs) - result.files
    result.seconds = round(time.monotonic() - started, 3)
    result.peak_memory_mib = peak_memory_mib()
    for note in result.notes:
        log.info("Note: %s", note)
    if result.skipped_files:
        log.info("Skipped %d of %d files: already loaded", result.skipped_files, len(inputs))
    if result.files:
        log.info("Loaded %d rows into %s", result.rows, result.destination)
    return result


def _open_destination(spec: LoadSpec) -> Destination:
    if spec.destination.kind == "parquet":
        from podyard.loaders.destinations.parquet import Parquet

        return Parquet(spec.destination)
    from podyard.loaders.destinations.postgres import Postgres

    return Postgres(spec.destination, merge_key=spec.key, shares_table=spec.shard is not None)


def _load_until_committed(source: Source, spec: LoadSpec, inputs: list[Input], destination: Destination) -> LoadResult:
    for _ in range(MAX_PLANS):
        snapshot = destination.snapshot()
        plan = Planner(spec, source, inputs, snapshot.ledger).plan(has_rows=snapshot.has_rows)
        if not plan.load:
            return LoadResult("already_loaded", spec.destination.uri, schema=_names(snapshot.schema), notes=plan.notes)
        try:
            return _load(spec, plan, snapshot, destination)
        except Conflict:
            log.info("Another load committed first; planning again")
    raise TransientError("other loads kept changing the destination")


def _load(spec: LoadSpec, plan: Plan, snapshot: Snapshot, destination: Destination) -> LoadResult:
    load_id = f"{time.time_ns() // 10**6:011x}{secrets.token_hex(4)}"
    result = LoadResult("loaded", spec.destination.uri, load_id, files=len(plan.load))
    result.bytes = sum(each.size for each in plan.load)
    log.info("Reading %d files, %d bytes", result.files, result.bytes)
    origins = {id(file): each for each in plan.load for file in each.files}
    existing = pa.schema(column for column in snapshot.schema if not (snapshot.untyped and column.type == pa.string()))
    rows: Counter[Input] = Counter()
    with read([file for each in plan.load for file in each.files], spec.read, existing) as reading:
        _refuse_reserved_names(reading.schema)
        if spec.mode == "replace" and not reading.schema:
            raise NoInputError("no input: the input has neither rows nor columns, so nothing is replaced")
        keys = {each.key for each in plan.load}
        change = Change(load_id, snapshot, reading.schema, keys, plan.dropped, spec.mode == "replace", plan.stamps)
        batches = ((origins[id(file)], batch) for file, batch in reading.batches())
        with closing(Inspection(reading.schema, spec.checks, profiles=spec.profile)) as inspection:
            with closing(read_ahead(inspection.passing(labelled_tables(batches, load_id, rows)))) as tables:
                destination.write(change, tables)
            result.profile = inspection.conclude("Nothing was loaded: the input")
        rejects = [json.dumps(asdict(reject), ensure_ascii=False) for reject in reading.rejects]
        result.notes = [*plan.notes, *reading.notes]

    # Every row has been seen and none is visible: whatever fails from here to the commit changes nothing.
    for each in plan.load:
        each.check_unchanged()
    if rejects:
        result.rejected_rows, result.rejects = len(rejects), destination.write_rejects(change, rejects)
        if spec.rejects_file:
            _copy_rejects(Path(spec.rejects_file), rejects)

    task, run = (spec.owner.task, spec.owner.run) if spec.owner else (None, None)
    entries = [Entry(each.key, each.digest, each.item.stamp, rows[each]) for each in plan.load]
    now = datetime.now(UTC).isoformat(timespec="seconds")
    evolution = destination.commit(change, Load(load_id, now, task, run, options_hash(spec), entries))
    result.rows, result.replaced_files = rows.total(), len(plan.dropped)
    result.schema = _names(evolution.incoming)
    if len(evolution.added) < len(evolution.schema):
        result.added_columns, result.widened_columns = evolution.added, evolution.retyped
    result.notes += evolution.notes
    return result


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

"""The tables that a load reads, and the refusal of one that does not belong, such as an exporter's error text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from podyard.loaders.destinations.base import Snapshot
from podyard.loaders.destinations.spec import POSTGRES_NAME_BYTES
from podyard.loaders.duplicates import DuplicateFinder
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.names import fold
from podyard.loaders.inputs import Input
from podyard.loaders.items import ReadObserver
from podyard.loaders.ledger import Origin
from podyard.loaders.sources.status_fields import ERROR, SUCCESS, is_status_field, normalize_name

_REMEDY = "If it is meant to be loaded, set allow_unrelated=true."


@dataclass
class _Table:
    name: str
    columns: dict[str, str] = field(default_factory=dict)
    """The names as written, by their folded form."""
    rows: int = 0

    def described(self) -> str:
        return f"{self.name} (its columns are {', '.join(map(repr, self.columns.values()))[:200]})"


class InputTables(ReadObserver):
    def __init__(self, inputs: list[Input], duplicates: DuplicateFinder) -> None:
        self._inputs = [each for each in inputs for _ in each.files]
        self._duplicates = duplicates
        self._tables: dict[Input, dict[str, _Table]] = {each: {} for each in inputs}
        self._with_skipped_members: set[Input] = set()

    def admits(self, source: int, name: str, path: Path) -> bool:
        if not (admitted := self._duplicates.admits(self._inputs[source], name, path)):
            self._with_skipped_members.add(self._inputs[source])
        return admitted

    def saw(self, source: int, name: str, columns: Iterable[str], rows: int) -> None:
        table = self._tables[self._inputs[source]].setdefault(name, _Table(name))
        # Another thread may be checking the columns, so they are swapped and not changed in place.
        table.columns = table.columns | {fold(column): column for column in columns}
        table.rows += rows

    def has_rows(self, each: Input, member: str | None) -> bool:
        """A sheet's name begins with the name of its workbook."""
        tables = self._tables[each]
        if member in tables:
            return tables[member].rows > 0
        return any(table.rows for name, table in tables.items() if name.startswith(member or ""))

    def lacking_inputs(self, names: list[str]) -> dict[str, list[str]]:
        """For each of these columns that only some inputs have, the keys of the inputs with rows that lack it."""
        columns = {
            each.key: {name for table in tables.values() for name in table.columns}
            for each, tables in self._tables.items()
            if self.has_rows(each, None)
        }
        lacking = {name: [key for key, own in columns.items() if fold(name) not in own] for name in names}
        return {name: keys for name, keys in lacking.items() if 0 < len(keys) < len(columns)}

    def check_related(self, snapshot: Snapshot, deleted: set[Origin]) -> None:
        """Every table must share a column with the destination, or with another table that does."""
        tables = [table for own in self._tables.values() for table in own.values() if table.columns]
        existing = {fold(name) for name in snapshot.schema.names}
        # A table that the user created may hold a long name as PostgreSQL cut it, which the destination explains.
        cut = tuple(name for name in existing if len(name.encode()) >= POSTGRES_NAME_BYTES - 3)
        existing |= {name for table in tables for name in table.columns if name.startswith(cut)}
        # A few columns that have never held a value may themselves have come from an error text.
        if not snapshot.typed_schema and any(table.rows and len(table.columns) >= len(existing) for table in tables):
            existing = set()
        if tables:
            largest = max(tables, key=lambda table: (table.rows, len(table.columns)))
            for table in _unconnected(tables, existing or set(largest.columns)):
                other = "the destination" if existing else largest.name
                raise TerminalError(f"{table.described()} shares no column with {other}. {_REMEDY}")
        _refuse_an_error_document(tables, existing)
        self._refuse_a_blank(snapshot, deleted)

    def _refuse_a_blank(self, snapshot: Snapshot, deleted: set[Origin]) -> None:
        """An empty file is what a failed export leaves, so it does not take the place of its path's rows."""
        losses = Counter[str]()
        for recorded in snapshot.ledger if deleted else ():
            losses[recorded.entry.key] += recorded.entry.rows * (recorded.origin in deleted)
        for each, tables in self._tables.items():
            is_blank = not any(table.columns for table in tables.values()) and each not in self._with_skipped_members
            if is_blank and losses[each.key]:
                raise TerminalError(
                    f"{each.key} has no columns, and would take the place of {losses[each.key]} rows that were loaded "
                    f"from it before. {_REMEDY}"
                )


def _refuse_an_error_document(tables: list[_Table], existing: set[str]) -> None:
    """Such a document is one record, and may share a name such as `status` with the real rows by chance."""

    def describes_a_call(names: Iterable[str]) -> bool:
        return all(is_status_field(normalize_name(name.partition(".")[0])) for name in names)

    known = existing | {name for table in tables if table.rows > 1 for name in table.columns}
    for table in tables:
        new = table.columns.keys() - known if table.rows == 1 else set()
        # Beside a new `error` or `success`, an `id` may be that of the request.
        reports = any(
            words.fullmatch(normalize_name(name.partition(".")[0])) for name in new for words in (ERROR, SUCCESS)
        )
        if (
            new
            and describes_a_call(table.columns.keys() - ({"id"} if reports else set()))
            and not describes_a_call(known - {"id"})
        ):
            raise TerminalError(f"{table.described()} looks like an error document, and not like rows. {_REMEDY}")


def _unconnected(tables: list[_Table], columns: set[str]) -> list[_Table]:
    """The tables that no chain of shared names links to these columns."""
    by_column = defaultdict(list)
    for number, table in enumerate(tables):
        for name in table.columns:
            by_column[name].append(number)
    waiting, reached = list(columns), set()
    while waiting:
        for number in by_column.pop(waiting.pop(), ()):
            if number not in reached:
                reached.add(number)
                waiting += tables[number].columns
    return [table for number, table in enumerate(tables) if number not in reached]

"""The ledger, or load record, lists the loads that a destination holds. It is committed with the rows, as JSON."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from podyard.loaders.errors import TerminalError

FORMAT = 2
"""The version of the JSON. Format 1, from Podyard 0.1.0, is still read. It lacks the fields that have a default."""


class Entry(NamedTuple):
    """One item of one load. Its rows carry `key` in `_source`, and the load's id in `_load_id`."""

    key: str
    digest: str
    stamp: str | None
    rows: int
    size: int | None = None
    members: tuple[str, ...] = ()
    """The digests of an archive's members that gave rows."""
    copy_of: str | None = None
    """The key of the item whose content this one repeats. The copy's own rows were not loaded."""
    equivalent_options: str | None = None
    """A hash of other read options that were found to give the same rows."""
    missing: bool = False
    """Whether a load found that these rows had been deleted from the destination."""
    grown: bool = False
    """Whether the file had grown, so that these rows include those that other runs loaded from its shorter versions."""


@dataclass(frozen=True)
class Load:
    id: str
    at: str
    task: str | None
    run: str | None
    options: str
    """A hash of the read options."""
    entries: list[Entry] = field(default_factory=list)
    selection: dict[str, str] | None = None
    """The read options that chose a part of each file, such as `sheet`. Format 1 did not record them."""


Origin = tuple[str, str]
"""A load's id and an item's key, which together identify the item's rows in the destination."""


class Recorded(NamedTuple):
    """An entry with the load that it belongs to."""

    load: Load
    entry: Entry

    @property
    def origin(self) -> Origin:
        return self.load.id, self.entry.key


Amendments = dict[tuple[str, Entry], Entry]
"""Maps a load's id and one of its entries to the updated entry."""


@dataclass(frozen=True)
class Ledger:
    loads: list[Load] = field(default_factory=list)
    untyped_columns: frozenset[str] | None = None
    """The columns that are text only because they have never held a value. Format 1 did not record them."""

    def __iter__(self) -> Iterator[Recorded]:
        return (Recorded(load, entry) for load in self.loads for entry in load.entries)

    def origins(self, keys: Collection[str] | None = None) -> set[Origin]:
        return {(load.id, entry.key) for load, entry in self if keys is None or entry.key in keys}

    def plus(self, load: Load, dropped: Collection[Origin], amendments: Amendments, untyped: frozenset[str]) -> Self:
        loads = []
        for earlier in self.loads:
            if entries := [
                amendments.get((earlier.id, entry), entry)
                for entry in earlier.entries
                if (earlier.id, entry.key) not in dropped
            ]:
                loads.append(replace(earlier, entries=entries))
        return type(self)([*loads, load], untyped)

    def to_json(self, **extra: Any) -> str:
        loads = [vars(load) | {"entries": [_entry_to_json(entry) for entry in load.entries]} for load in self.loads]
        record = {"format": FORMAT, "loads": loads, "untyped_columns": sorted(self.untyped_columns or ()), **extra}
        return json.dumps(record, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> tuple[Self, dict[str, Any]]:
        """Returns the ledger, and the extra fields that the destination stored with it."""
        try:
            record = json.loads(text)
            if (version := record.pop("format")) not in (1, FORMAT):
                raise TerminalError(f"the destination's load record has format {version}: it needs a newer Podyard")
            loads = [Load(**load | {"entries": list(map(_entry, load["entries"]))}) for load in record.pop("loads")]
            untyped = frozenset(record.pop("untyped_columns")) if version == FORMAT else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise TerminalError(f"the destination's load record is damaged: {error}") from None
        return cls(loads, untyped), record


def _entry_to_json(entry: Entry) -> dict[str, Any]:
    defaults = Entry._field_defaults
    return {name: value for name, value in entry._asdict().items() if name not in defaults or value != defaults[name]}


def _entry(stored: dict[str, Any]) -> Entry:
    stored["members"] = tuple(stored.get("members", ()))
    return Entry(**stored)

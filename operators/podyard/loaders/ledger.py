"""The record of what a destination holds. It is committed together with the rows, and stored as JSON."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from podyard.loaders.errors import TerminalError

FORMAT = 1


class Entry(NamedTuple):
    """One item of one load. Its rows carry `key` in `_source`, and the load's id in `_load_id`."""

    key: str
    digest: str
    stamp: str | None
    rows: int


@dataclass(frozen=True)
class Load:
    id: str
    at: str
    task: str | None
    run: str | None
    options: str
    """A hash of how the input was read."""
    entries: list[Entry] = field(default_factory=list)


Origin = tuple[str, str]
"""A load's id and an item's key, which together pick out rows."""
Stamps = dict[tuple[str, str], str | None]
"""By an item's key and digest."""


@dataclass(frozen=True)
class Ledger:
    loads: list[Load] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Load, Entry]]:
        return ((load, entry) for load in self.loads for entry in load.entries)

    def by_key(self) -> dict[str, list[tuple[Load, Entry]]]:
        known = defaultdict(list)
        for load, entry in self:
            known[entry.key].append((load, entry))
        return known

    def origins(self, keys: Collection[str] | None = None) -> set[Origin]:
        return {(load.id, entry.key) for load, entry in self if keys is None or entry.key in keys}

    def after(self, load: Load, dropped: Collection[Origin], stamps: Stamps) -> Self:
        loads = []
        for earlier in self.loads:
            if entries := [
                entry._replace(stamp=stamps.get((entry.key, entry.digest), entry.stamp))
                for entry in earlier.entries
                if (earlier.id, entry.key) not in dropped
            ]:
                loads.append(replace(earlier, entries=entries))
        return type(self)([*loads, load])

    def to_json(self, **more: Any) -> str:
        loads = [vars(load) | {"entries": [entry._asdict() for entry in load.entries]} for load in self.loads]
        return json.dumps({"format": FORMAT, "loads": loads, **more}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> tuple[Self, dict[str, Any]]:
        """The ledger, and whatever more the destination stored with it."""
        try:
            record = json.loads(text)
            if (version := record.pop("format")) != FORMAT:
                raise TerminalError(f"the destination's load record has format {version}: it needs a newer Podyard")
            loads = [
                Load(**load | {"entries": [Entry(**entry) for entry in load["entries"]]})
                for load in record.pop("loads")
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise TerminalError(f"the destination's load record is damaged: {error}") from None
        return cls(loads), record

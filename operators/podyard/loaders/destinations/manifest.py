"""A Parquet data set's commits. Each is one numbered file that describes the whole data set; the highest counts."""

from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

import pyarrow as pa

from podyard.loaders.destinations.store import Store
from podyard.loaders.errors import TransientError
from podyard.loaders.ledger import Ledger

COMMITS = "_podyard/commits"
STAGED = "_podyard/staged"
VOTES = "_podyard/votes"
KEPT_COMMITS = 20
REMEMBERED = 1000
"""How many recent loads and retired files a commit names, for processes that were overtaken."""
ABANDONED_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Manifest:
    number: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    parts: dict[str, str] = field(default_factory=dict)
    """Each data file, and the load whose rows it holds."""
    header: str | None = None
    """A file without rows that sorts first, from which a reader takes the columns where the data files differ."""
    rejects: str | None = None
    retired: list[str] = field(default_factory=list)
    recent: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        more = {name: value for name, value in vars(self).items() if name != "ledger"}
        return self.ledger.to_json(**more | {"schema": b64encode(self.schema.serialize()).decode()}).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        ledger, more = Ledger.from_json(content)
        schema = pa.ipc.read_schema(pa.py_buffer(b64decode(more.pop("schema"))))
        return cls(ledger=ledger, schema=schema, **more)


def staged(name: str) -> str:
    """Under another suffix, so that a reader's `**/*.parquet` does not find it."""
    return f"{STAGED}/{name.rpartition('/')[2]}.staged"


class Commits:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._head = Manifest()

    def head(self) -> Manifest:
        for _ in range(10):
            newest = max(self._numbers(), default=0)
            with suppress(FileNotFoundError):
                if newest > self._head.number:
                    self._head = Manifest.from_json(self._store.read(_name(newest)))
                return self._head
        raise TransientError("the destination's newest commit keeps vanishing")

    def propose(self, manifest: Manifest) -> bool:
        """Try to make this the next commit."""
        self._store.create_once(_name(manifest.number), manifest.to_json(), VOTES)
        # The file alone proves nothing: its number may have been used, and swept away, long ago.
        head = self.head()
        if head.number - manifest.number >= REMEMBERED:
            raise TransientError("so many loads overtook this one that it cannot tell whether it committed")
        return manifest.recent[-1] in head.recent

    def publish(self) -> Manifest:
        """Make the visible files those of the newest commit. Anyone may do this, at any time, side by side."""
        head = self.head()
        while head.number:
            self._publish(head)
            # What was just put in place may have been retired meanwhile.
            if self.head() is head:
                break
            head = self._head
        return head

    def sweep(self) -> None:
        """Only right after a commit: before it, a killed load's vote could still bring its staged files to life."""
        for number in sorted(self._numbers())[:-KEPT_COMMITS]:
            self._store.delete(_name(number))
        limit = datetime.now(UTC) - ABANDONED_AFTER
        for folder in (STAGED, VOTES):
            for name, info in self._store.entries(folder).items():
                if info.is_file and info.mtime < limit:
                    self._store.delete(f"{folder}/{name}")

    def _publish(self, head: Manifest) -> None:
        waiting = {f"{STAGED}/{name}" for name in self._store.entries(STAGED)}
        self._reveal([head.header], waiting)
        # Old rows go before new ones come, so that no reader counts a row twice.
        for name in sorted(self._store.entries("").keys() & head.retired, reverse=True) if head.retired else ():
            self._store.delete(name)
        self._reveal([*head.parts, head.rejects], waiting)

    def _reveal(self, names: list[str | None], waiting: set[str]) -> None:
        for name in names:
            if name and staged(name) in waiting:
                try:
                    self._store.move(staged(name), name)
                except OSError:
                    if self._store.exists(staged(name)):
                        raise

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in self._store.entries(COMMITS))
        return [int(stem) for stem in stems if stem.isdecimal()]


def _name(number: int) -> str:
    return f"{COMMITS}/{number:010}.json"

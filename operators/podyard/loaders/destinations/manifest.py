"""The commit log of a Parquet data set. Each commit is a numbered manifest of the whole data set; the last counts."""

from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

import pyarrow as pa

from podyard.loaders.destinations.store import ObjectStore
from podyard.loaders.errors import TransientError
from podyard.loaders.ledger import Ledger

COMMITS = "_podyard/commits"
STAGED = "_podyard/staged"
VOTES = "_podyard/votes"
KEPT_COMMITS = 20
HISTORY_LENGTH = 1000
"""How many recent loads and retired files a manifest lists, so that a slow process can see what happened meanwhile."""
ABANDONED_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Manifest:
    number: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    parts: dict[str, str] = field(default_factory=dict)
    """Maps each data file to the id of the load whose rows it holds."""
    header: str | None = None
    """A file without rows that sorts first. It gives readers the full schema when the data files differ."""
    rejects: str | None = None
    retired: list[str] = field(default_factory=list)
    recent: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        extra = {name: value for name, value in vars(self).items() if name != "ledger"}
        return self.ledger.to_json(**extra | {"schema": b64encode(self.schema.serialize()).decode()}).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        ledger, extra = Ledger.from_json(content)
        schema = pa.ipc.read_schema(pa.py_buffer(b64decode(extra.pop("schema"))))
        return cls(ledger=ledger, schema=schema, **extra)


def staged_path(name: str) -> str:
    """Returns a file's path before it is published. The suffix keeps a reader's `**/*.parquet` from matching it."""
    return f"{STAGED}/{name.rpartition('/')[2]}.staged"


class CommitLog:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._head = Manifest()

    def head(self) -> Manifest:
        for _ in range(10):
            newest = max(self._numbers(), default=0)
            with suppress(FileNotFoundError):
                if newest > self._head.number:
                    self._head = Manifest.from_json(self._store.read(_commit_path(newest)))
                return self._head
        raise TransientError("the destination's newest commit was repeatedly deleted before it could be read")

    def propose(self, manifest: Manifest) -> bool:
        """Tries to make this manifest the next commit, and returns whether that succeeded."""
        self._store.create_once(_commit_path(manifest.number), manifest.to_json(), VOTES)
        # Creating the file does not prove success: an old commit with this number may have been cleaned up.
        head = self.head()
        if head.number - manifest.number >= HISTORY_LENGTH:
            raise TransientError("too many other loads committed meanwhile to tell whether this one did")
        return manifest.recent[-1] in head.recent

    def publish(self) -> Manifest:
        """Makes the visible files match the newest commit. Several processes may do this at the same time."""
        head = self.head()
        while head.number:
            self._publish(head)
            # A newer commit may have retired a file that was just published.
            if self.head() is head:
                break
            head = self._head
        return head

    def clean_up(self) -> None:
        """Deletes old files. It is safe only after a commit: until then a killed load's vote can still win."""
        for number in sorted(self._numbers())[:-KEPT_COMMITS]:
            self._store.delete(_commit_path(number))
        limit = datetime.now(UTC) - ABANDONED_AFTER
        for folder in (STAGED, VOTES):
            for name, info in self._store.entries(folder).items():
                if info.is_file and info.mtime < limit:
                    self._store.delete(f"{folder}/{name}")

    def _publish(self, head: Manifest) -> None:
        staged_files = {f"{STAGED}/{name}" for name in self._store.entries(STAGED)}
        self._move_into_place([head.header], staged_files)
        # Old files are deleted before new ones appear, so that no reader counts a row twice.
        for name in sorted(self._store.entries("").keys() & head.retired, reverse=True) if head.retired else ():
            self._store.delete(name)
        self._move_into_place([*head.parts, head.rejects], staged_files)

    def _move_into_place(self, names: list[str | None], staged_files: set[str]) -> None:
        for name in names:
            if name and staged_path(name) in staged_files:
                try:
                    self._store.move(staged_path(name), name)
                except OSError:
                    if self._store.exists(staged_path(name)):
                        raise

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in self._store.entries(COMMITS))
        return [int(stem) for stem in stems if stem.isdecimal()]


def _commit_path(number: int) -> str:
    return f"{COMMITS}/{number:010}.json"

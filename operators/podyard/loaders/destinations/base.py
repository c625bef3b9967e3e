"""What the engine asks of a destination.

A load plans against a snapshot, taken without a lock. The destination commits only if the plan still holds, and
otherwise raises `Conflict`, upon which the engine plans again.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from podyard.loaders.destinations.evolution import Evolution, evolve
from podyard.loaders.errors import TerminalError
from podyard.loaders.ledger import Ledger, Load, Origin, Stamps

SOURCE_COLUMN = "_source"
LOAD_COLUMN = "_load_id"
BOOKKEEPING = (SOURCE_COLUMN, LOAD_COLUMN)


class Conflict(Exception):
    """Another load committed something that this one's plan did not foresee."""


@dataclass(frozen=True)
class Snapshot:
    ledger: Ledger
    schema: pa.Schema
    """The data columns, without the bookkeeping ones."""
    has_rows: bool = False
    untyped: bool = False
    """Only headers were ever loaded, so a text column is text for want of a value."""


@dataclass(frozen=True)
class Change:
    load_id: str
    base: Snapshot
    schema: pa.Schema
    keys: set[str]
    """Of the items being loaded."""
    dropped: set[Origin]
    replaces_all: bool
    stamps: Stamps

    def applied_to(self, now: Snapshot) -> Evolution:
        """What this change does to the columns as they are now."""
        touched = None if self.replaces_all else self.keys | {key for _, key in self.dropped}
        if now.ledger.origins(touched) != self.base.ledger.origins(touched):
            raise Conflict
        try:
            return evolve(now.schema, self.schema, keeps_rows=not (self.replaces_all or now.untyped))
        except TerminalError:
            if now.schema != self.base.schema:
                raise Conflict from None
            raise


class Destination(ABC):
    @abstractmethod
    def snapshot(self) -> Snapshot:
        """What is committed now. Whatever was written since the last snapshot is abandoned."""

    @abstractmethod
    def write(self, change: Change, tables: Iterator[pa.Table]) -> None:
        """Take the rows, unseen by readers. The bookkeeping columns come last, dictionary-encoded."""

    @abstractmethod
    def write_rejects(self, change: Change, lines: list[str]) -> str:
        """Take the rejected rows, each a JSON object, and say where they will be."""

    @abstractmethod
    def commit(self, change: Change, load: Load) -> Evolution:
        """Make the rows and their record last, both or neither."""

    @abstractmethod
    def close(self) -> None:
        """Abandon whatever is not committed."""

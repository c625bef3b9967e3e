"""What sources give to the engine, and what the engine gives to the readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class File:
    """Bytes on the local disk, which a reader may go over more than once."""

    name: str
    """As the user knows it. It picks the format and stands in errors, but is never used as a path."""
    path: Path
    format: str | None = None
    """What the server said the format is, for a name that does not tell."""
    encoding: str | None = None
    """What the server said the character set is. The `encoding` option wins."""


@dataclass(frozen=True)
class Item:
    """What is loaded, skipped or replaced as a whole: a file, a mail part, or all pages of a REST call."""

    key: str
    """The same in every run, and free of credentials: it is stored with each row."""
    fetch: Callable[[Path], Sequence[File]]
    """Brings the content to disk. It is given an unused path, at which it may make one file or a folder."""
    stamp: str | None = None
    """Anything cheap that changes whenever the content does, such as an ETag. A known stamp saves the fetch."""
    arrival: tuple[float, int] | None = None
    """When a mail arrived, and its UID. A merge orders mail by these, and files by their names."""


class ReadObserver:
    """Follows a reading table by table. A table is one of the load's files, or a member of an archive."""

    def admits(self, source: int, name: str, path: Path) -> bool:
        """Whether to read this member of the archive at index `source`. It is on disk only during the call."""
        return True

    def saw(self, source: int, name: str, columns: Iterable[str], rows: int) -> None:
        """Called for each piece of a table, also for one without rows."""


class Source(ABC):
    """An open connection to wherever the input is."""

    concurrency = 1
    """How many items may be fetched at once, each on a thread."""
    per_interval = False
    """The item is a live answer, known by the task and its interval rather than by its key and content."""
    consumes = False
    """`committed` takes items out of later listings, so a retry must not expect to find them again."""
    notes: Sequence[str] = ()
    """What was left out on purpose, for the result."""

    @abstractmethod
    def items(self) -> Iterable[Item]:
        """Everything that matches, in a stable order."""

    def committed(self, items: Sequence[Item]) -> None:  # noqa: B027
        """Called once these items are safely in the destination, by this load or an earlier one."""

    def close(self) -> None:  # noqa: B027
        """Called last, whatever happened, and perhaps twice. It wakes any fetch that is waiting."""

"""The source for local files. They are read in place, without a copy."""

import fcntl
import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from urllib.parse import unquote

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.globbing import FileTree, FolderEntry, split_pattern
from podyard.loaders.sources.spec import FileSource
from podyard.loaders.sources.unfinished_files import FileState, WriteWaiter, is_recent


class LocalTree(FileTree):
    def children(self, folder: str) -> Sequence[FolderEntry]:
        try:
            names = os.listdir(folder or "/")  # noqa: PTH208 (a Path for each name would double the time)
        except (FileNotFoundError, NotADirectoryError):
            return []
        entries = (self.child(folder, name) for name in names)
        return [entry for entry in entries if entry and (entry.is_folder or entry.version)]

    def child(self, folder: str, name: str) -> FolderEntry | None:
        try:
            status = os.stat(path := f"{folder}/{name}")  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return FolderEntry(path, True, is_link=Path(path).is_symlink())
        version = _version(status) if stat.S_ISREG(status.st_mode) else ""
        return FolderEntry(path, False, version, status.st_size, status.st_ctime)


class LocalFiles(Source):
    def __init__(self, spec: FileSource) -> None:
        self._spec = spec
        self._closed = Event()

    def items(self) -> Iterator[Item]:
        with _translate_errors():
            entries = LocalTree().find(*split_pattern(local_path(self._spec.path)))
        waiter = WriteWaiter(self._spec, self._closed)
        for entry in entries:
            yield Item(_printable(entry.path), partial(self._fetch, entry, waiter), entry.version or None)

    def close(self) -> None:
        self._closed.set()

    def _fetch(self, entry: FolderEntry, waiter: WriteWaiter, target: Path) -> list[File]:
        name, path = _printable(entry.path), Path(entry.path)
        with _translate_errors():
            if not entry.version:  # It is a pipe, which can be read only once.
                with path.open("rb") as pipe, target.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                return [File(name, target)]
            waiter.wait(name, entry, partial(self._state, entry))
        return [File(name, path)]

    def _state(self, entry: FolderEntry) -> FileState:
        with Path(entry.path).open("rb", buffering=0) as file:
            has_writer = is_recent(entry, self._spec) and _has_writer(file.fileno())
            return FileState(_version(os.fstat(file.fileno())), has_writer)


def local_path(location: str) -> str:
    if location.lower().startswith("file://"):
        location = unquote(location.partition("://")[2].removeprefix("localhost"))
    return os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111 (links are not resolved)


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Only its owner or root may ask for one."""
    if sys.platform != "linux":
        return False
    try:
        # A writer that opens the file during the lease causes a signal. The default, SIGIO, would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = TerminalError if isinstance(error, PermissionError) else TransientError
        raise kind(f"cannot read {_printable(error.filename or 'the source')}: {error.strerror}") from None

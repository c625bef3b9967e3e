"""Files on this machine's disks, read where they lie."""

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

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.globbing import Entry, Tree, split
from podyard.loaders.sources.settling import Look, Watch, is_fresh
from podyard.loaders.sources.spec import FileSource
from podyard.loaders.sources.storage import local_path


class LocalFiles(Source, Tree):
    def __init__(self, spec: FileSource) -> None:
        self._spec = spec
        self._closed = Event()

    def items(self) -> Iterator[Item]:
        with _explained():
            entries = self.find(*split(local_path(self._spec.path)))
        watch = Watch(self._spec, self._closed)
        for entry in entries:
            yield Item(_printable(entry.path), partial(self._fetch, entry, watch), entry.version or None)

    def close(self) -> None:
        self._closed.set()

    def children(self, folder: str) -> Sequence[Entry]:
        try:
            names = os.listdir(folder or "/")  # noqa: PTH208 (a Path for each name would double the time)
        except (FileNotFoundError, NotADirectoryError):
            return []
        entries = (self.child(folder, name) for name in names)
        return [entry for entry in entries if entry and (entry.is_folder or entry.version)]

    def child(self, folder: str, name: str) -> Entry | None:
        return _entry(f"{folder}/{name}")

    def _fetch(self, entry: Entry, watch: Watch, target: Path) -> list[File]:
        name, path = _printable(entry.path), Path(entry.path)
        with _explained():
            if not entry.version:  # A pipe can be read only once.
                with path.open("rb") as pipe, target.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                return [File(name, target)]
            watch.until_finished(name, entry, partial(self._look, entry))
        return [File(name, path)]

    def _look(self, entry: Entry) -> Look:
        with Path(entry.path).open("rb", buffering=0) as file:
            held = is_fresh(entry, self._spec) and _has_writer(file.fileno())
            return Look(_version(os.fstat(file.fileno())), held)


def _entry(path: str) -> Entry | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, True, is_link=Path(path).is_symlink())
    return Entry(path, False, _version(status) if stat.S_ISREG(status.st_mode) else "", status.st_size, status.st_ctime)


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing. It tells only the file's owner, or root."""
    if sys.platform != "linux":
        return False
    try:
        # A writer that comes during the lease raises a signal, and the default one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = TerminalError if isinstance(error, PermissionError) else TransientError
        raise kind(f"cannot read {_printable(error.filename or 'the source')}: {error.strerror}") from None

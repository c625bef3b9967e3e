"""Unpacks 7z archives. The members share one compressed stream, so all of them are unpacked at once."""

import io
from collections.abc import Callable, Iterator
from errno import EINVAL
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import py7zr
from py7zr.io import Py7zIO, WriterFactory

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import InputFile


class _Folder(WriterFactory):
    """Writes each member to a numbered file, ignoring its name, and counts the bytes written."""

    def __init__(self, path: Path, check_size: Callable[[int], None]):
        self.path, self.check_size = path, check_size
        self.names: list[str] = []
        self.written = 0

    def create(self, filename: str) -> Py7zIO:
        self.names.append(filename)
        return _Member(self, self.path / str(len(self.names)))


class _Member(Py7zIO):
    def __init__(self, folder: _Folder, path: Path):
        self.folder, self.path = folder, path
        path.touch()

    def write(self, s: bytes | bytearray) -> int:
        self.folder.written += len(s)
        self.folder.check_size(self.folder.written)
        with self.path.open("ab") as stream:
            return stream.write(s)

    def read(self, size: int | None = None) -> bytes:
        raise io.UnsupportedOperation

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def flush(self) -> None:
        pass

    def size(self) -> int:
        return self.path.stat().st_size


def members(
    file: InputFile,
    password: str | None,
    wanted: Callable[[str], bool],
    check_size: Callable[[int], None],
    password_error: TerminalError,
) -> Iterator[tuple[str, Callable[[], IO[Any]]]]:
    with TemporaryDirectory() as scratch:
        folder = _Folder(Path(scratch), check_size)
        try:
            # Given a stream rather than a path, py7zr unpacks on this thread, in order.
            with file.path.open("rb") as stream, py7zr.SevenZipFile(stream, password=password) as archive:
                entries = [entry for entry in archive.list() if not entry.is_directory]
                check_size(sum(entry.uncompressed for entry in entries))
                archive.extract(targets=[entry.filename for entry in entries if wanted(entry.filename)], factory=folder)
        except TerminalError:
            raise
        except Exception as error:
            # A wrong password decrypts to garbage, which can cause any exception.
            if isinstance(error, OSError) and error.errno not in (None, EINVAL):
                raise
            if password or isinstance(error, py7zr.PasswordRequired):
                raise password_error from None
            raise TerminalError(f"{file.name}: the archive is damaged or cannot be read: {error}") from None
        for number, name in enumerate(folder.names, 1):
            yield name, partial((folder.path / str(number)).open, "rb")

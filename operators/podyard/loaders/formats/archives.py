"""Unpacks zip, tar, 7z and compressed files within the load's limits.

Each member is copied to a temporary file. Its name is never used as a path, so it cannot escape a directory.
"""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from errno import EINVAL
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any
from unicodedata import normalize

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import BATCH_BYTES, Context, InputFile

COMPRESSORS = {"gz": "gzip", "bz2": "bz2", "xz": "lzma"}
ARCHIVES = {"zip", "tar", "sevenzip", *COMPRESSORS}
SYSTEM_FILES = re.compile(r"(?:^|/)(?:__MACOSX/|\._|~\$|\.~lock\.|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)", re.I)
DATA_SUFFIX = re.compile(r"\.(?:[ctp]sv|tab|txt|dat|jsonl?|ndjson|xml|\d+)|", re.IGNORECASE)
RATIO_CHECK_MIN_BYTES = 256 * 2**20
ENCRYPTED, UTF8_NAME, AES = 0x1, 0x800, 99
CORRUPT = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError)

Identify = Callable[[InputFile], str]
Member = tuple[str, Callable[[], Any]]
"""The name of an archive member, and a function that opens it."""


def zip_parts(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Returns the entries of an office document, keyed by their names with forward slashes."""
    return {entry.filename.replace("\\", "/").lstrip("/"): entry for entry in archive.infolist()}


def kind_of_zip(file: InputFile) -> str:
    """Tells a workbook from another office document and from an ordinary zip archive."""
    with translate_errors(file), zipfile.ZipFile(file.path) as archive:
        names = set(map(str.lower, zip_parts(archive)))
    book = any(re.search(r"^xl/|(?:^|/)workbook\d*\.xml$", name) for name in names)
    if (book and "_rels/.rels" in names) or {"mimetype", "content.xml"} <= names:
        return "excel"
    return "other" if "[content_types].xml" in names else "zip"


@contextmanager
def translate_errors(file: InputFile, *more: type[Exception]) -> Iterator[None]:
    """Turns the errors that a damaged file causes into a `TerminalError`."""
    errors: tuple[type[Exception], ...] = (*CORRUPT, *more, OSError)
    try:
        yield
    except errors as error:
        if isinstance(error, OSError) and error.errno not in (None, EINVAL):
            raise  # The disk failed, so the archive may be intact.
        raise TerminalError(f"{file.name}: the file is damaged or cannot be read: {error}") from None


class Unpacker:
    """Unpacks one input file. The archives that are nested in it count toward the same limits."""

    def __init__(self, file: InputFile, context: Context):
        self.file, self.context, self.limits = file, context, context.options.limits
        self.packed = file.path.stat().st_size
        self.unpacked = self.count = self.yielded = 0
        secret = context.options.archive_password
        self.password = secret.get_secret_value() if secret else None

    def members(self, kind: str, identify: Identify) -> Iterator[tuple[InputFile, str]]:
        """Yields each member that is not an archive, with its format. The previous member is then deleted."""
        yield from self._open(self.file, kind, identify, depth=1)
        if self.count and not self.yielded:
            pattern = self.context.options.members
            problem = f"nothing matches members={pattern!r}" if pattern else "the archive has no data files"
            raise TerminalError(f"{self.file.name}: {problem}")

    def check_size(self, more: int) -> None:
        size = self.unpacked + more
        if size > self.limits.unpacked_bytes:
            raise self.context.limit_error(self.file.name, "it unpacks to too much", "unpacked_bytes")
        if size > max(RATIO_CHECK_MIN_BYTES, self.packed * self.limits.unpack_ratio):
            raise self.context.limit_error(self.file.name, "it unpacks to too many times its size", "unpack_ratio")

    def _open(self, file: InputFile, kind: str, identify: Identify, depth: int) -> Iterator[tuple[InputFile, str]]:
        if depth > self.limits.archive_depth:
            raise self.context.limit_error(file.name, "archives are nested too deeply", "archive_depth")
        if kind in COMPRESSORS:
            inner = re.sub(r"(?i)\.(?:gz|gzip|bz2|xz)$", "", re.sub(r"(?i)\.tgz$", ".tar", file.name))
            entries: Iterator[Member] = iter([(inner, lambda: import_module(COMPRESSORS[kind]).open(file.path))])
        else:
            entries = {"zip": self._zip, "tar": self._tar, "sevenzip": self._sevenzip}[kind](file)
        for name, opener in entries:
            with NamedTemporaryFile() as copy:
                with translate_errors(file), opener() as stream:
                    while block := stream.read(BATCH_BYTES):
                        self.check_size(len(block))
                        self.unpacked += len(block)
                        copy.write(block)
                copy.flush()
                full_name = name if kind in COMPRESSORS else f"{file.name}/{name}"
                member = replace(file, name=full_name, path=Path(copy.name))
                member_kind = identify(member)
                if member_kind in ARCHIVES:
                    yield from self._open(member, member_kind, identify, depth + 1)
                    continue
                # Any text is identified as CSV, so the suffix must rule out files such as signatures and manuals.
                options = self.context.options
                is_data = kind in COMPRESSORS or options.members or DATA_SUFFIX.fullmatch(PurePosixPath(name).suffix)
                self.yielded += 1
                yield member, member_kind if is_data or options.format or member_kind != "csv" else "other"

    def _is_wanted(self, name: str) -> bool:
        self.count += 1
        if self.count > self.limits.archive_members:
            raise self.context.limit_error(self.file.name, "it holds too many files", "archive_members")
        if SYSTEM_FILES.search(name):
            self.context.note(f"{self.file.name}: left out system files such as Thumbs.db")
            return False
        name, pattern = name.lower().removeprefix("./"), (self.context.options.members or "*").lower()
        inner = re.sub(r"\.(?:gz|bz2|xz)$", "", name)
        candidates = (name, inner, PurePosixPath(name).name, PurePosixPath(inner).name)
        return inner.endswith((".zip", ".7z", ".tar", ".tgz")) or any(fnmatchcase(each, pattern) for each in candidates)

    def _zip(self, file: InputFile) -> Iterator[Member]:
        with translate_errors(file), zipfile.ZipFile(file.path) as plain:
            aes = any(entry.compress_type == AES for entry in plain.infolist())
        library: Any = import_module("pyzipper") if aes else zipfile
        with (library.AESZipFile if aes else library.ZipFile)(file.path) as archive:
            named = [(_zip_name(entry), entry) for entry in archive.infolist()]
            wanted = [(name, entry) for name, entry in named if not name.endswith("/") and self._is_wanted(name)]
            self.check_size(sum(entry.file_size for _, entry in wanted))
            for name, entry in wanted:
                yield name, partial(self._zip_member, file, archive, entry, library.BadZipFile)

    @contextmanager
    def _zip_member(self, file: InputFile, archive: Any, entry: Any, bad_zip: type[Exception]) -> Iterator[IO[bytes]]:
        if not entry.flag_bits & ENCRYPTED:
            with translate_errors(file, bad_zip), archive.open(entry) as stream:
                yield stream
            return
        # Windows encodes a password in its code page. One wrong password in 256 fails only at the checksum.
        for encoding in ("utf-8", "cp866", "cp1251", "cp1252") if self.password else ():
            try:
                stream = archive.open(entry, pwd=str(self.password).encode(encoding))
            except (RuntimeError, UnicodeEncodeError):
                continue
            with suppress(*CORRUPT, bad_zip), stream:
                yield stream
                return
            break
        raise self._password_error(file)

    def _password_error(self, file: InputFile) -> TerminalError:
        problem = "archive_password is wrong, or the archive is damaged" if self.password else "set archive_password"
        return TerminalError(f"{file.name}: the archive is encrypted: {problem}")

    def _tar(self, file: InputFile) -> Iterator[Member]:
        path = file.path
        with translate_errors(file), tarfile.open(path, "r:", errors="replace") as archive, path.open("rb") as raw:
            for entry in archive:
                if not entry.isdir() and self._is_wanted(entry.name):
                    if not entry.isfile():
                        raise TerminalError(f"{file.name}/{entry.name}: links are not read. Exclude it with `members`")
                    yield entry.name, partial(archive.extractfile, entry)
            # tarfile treats a broken or missing header as the end, so the end marker is checked here.
            raw.seek(archive.offset)
            if raw.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("it is truncated")

    def _sevenzip(self, file: InputFile) -> Iterator[Member]:
        from podyard.loaders.formats.sevenzip import members

        return members(file, self.password, self._is_wanted, self.check_size, self._password_error(file))


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """Decodes a member's name. Without the UTF-8 flag, macOS writes UTF-8 and Russian Windows writes cp866."""
    name = entry.filename
    if not entry.flag_bits & UTF8_NAME:
        with suppress(UnicodeError):
            raw = name.encode("cp437")
            name = raw.decode("cp866")
            name = raw.decode()
    return normalize("NFC", name.replace("\\", "/"))

"""Zip, tar, gz and 7z. A member's name is only ever shown or matched: its bytes go to a temporary file of ours."""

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
from podyard.loaders.formats.cells import BATCH_BYTES, Context, Input

COMPRESSORS = {"gz": "gzip", "bz2": "bz2", "xz": "lzma"}
ARCHIVES = {"zip", "tar", "sevenzip", *COMPRESSORS}
LITTER = re.compile(r"(?:^|/)(?:__MACOSX/|\._|~\$|\.~lock\.|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
DATA_SUFFIX = re.compile(r"\.(?:[ctp]sv|tab|txt|dat|jsonl?|ndjson|xml|\d+)|", re.IGNORECASE)
RATIO_FROM = 256 * 2**20
ENCRYPTED, UTF8_NAME, AES = 0x1, 0x800, 99
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError)

Member = tuple[str, Callable[[], Any]]
"""A name, and a way to open it."""


def zip_parts(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """An office document's parts, by their names with forward slashes."""
    return {entry.filename.replace("\\", "/").lstrip("/"): entry for entry in archive.infolist()}


def kind_of_zip(file: Input) -> str:
    with unharmed(file), zipfile.ZipFile(file.path) as archive:
        names = set(map(str.lower, zip_parts(archive)))
    book = any(re.search(r"^xl/|(?:^|/)workbook\d*\.xml$", name) for name in names)
    if (book and "_rels/.rels" in names) or {"mimetype", "content.xml"} <= names:
        return "excel"
    return "other" if "[content_types].xml" in names else "zip"


@contextmanager
def unharmed(file: Input, *more: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (*DAMAGE, *more, OSError)
    try:
        yield
    except errors as error:
        if isinstance(error, OSError) and error.errno not in (None, EINVAL):
            raise  # The disk's trouble, not the archive's.
        raise TerminalError(f"{file.name}: the file is damaged or cannot be read: {error}") from None


class Unpacker:
    """One file of the load and all that is nested in it, which share the limits."""

    def __init__(self, file: Input, context: Context):
        self.file, self.context, self.limits = file, context, context.options.limits
        self.packed = file.path.stat().st_size
        self.unpacked = self.count = self.taken = 0
        secret = context.options.archive_password
        self.password = secret.get_secret_value() if secret else None

    def members(self, kind: str, identify: Callable[[Input], str]) -> Iterator[tuple[Input, str]]:
        """Each file that is not an archive, and its format. It is on disk until the next is asked for."""
        yield from self._open(self.file, kind, identify, depth=1)
        if self.count and not self.taken:
            pattern = self.context.options.members
            raise TerminalError(
                f"{self.file.name}: " + (f"nothing matches members={pattern!r}" if pattern else "no data")
            )

    def check_size(self, more: int) -> None:
        size = self.unpacked + more
        if size > self.limits.unpacked_bytes:
            raise self.context.past_limit(self.file.name, "it unpacks to too much", "unpacked_bytes")
        if size > max(RATIO_FROM, self.packed * self.limits.unpack_ratio):
            raise self.context.past_limit(self.file.name, "it unpacks to too many times its size", "unpack_ratio")

    def _open(
        self, file: Input, kind: str, identify: Callable[[Input], str], depth: int
    ) -> Iterator[tuple[Input, str]]:
        if depth > self.limits.archive_depth:
            raise self.context.past_limit(file.name, "archives are nested too deeply", "archive_depth")
        if kind in COMPRESSORS:
            inner = re.sub(r"(?i)\.(?:gz|gzip|bz2|xz)$", "", re.sub(r"(?i)\.tgz$", ".tar", file.name))
            entries: Iterator[Member] = iter([(inner, lambda: import_module(COMPRESSORS[kind]).open(file.path))])
        else:
            entries = {"zip": self._zip, "tar": self._tar, "sevenzip": self._sevenzip}[kind](file)
        for name, opener in entries:
            with NamedTemporaryFile() as copy:
                with unharmed(file), opener() as stream:
                    while block := stream.read(BATCH_BYTES):
                        self.check_size(len(block))
                        self.unpacked += len(block)
                        copy.write(block)
                copy.flush()
                member = replace(
                    file, name=name if kind in COMPRESSORS else f"{file.name}/{name}", path=Path(copy.name)
                )
                member_kind = identify(member)
                if member_kind in ARCHIVES:
                    yield from self._open(member, member_kind, identify, depth + 1)
                    continue
                # Any text passes for CSV, but a signature or a manual beside the data is not a table.
                options = self.context.options
                vouched = kind in COMPRESSORS or options.members or DATA_SUFFIX.fullmatch(PurePosixPath(name).suffix)
                self.taken += 1
                yield member, member_kind if vouched or options.format or member_kind != "csv" else "other"

    def _wanted(self, name: str) -> bool:
        self.count += 1
        if self.count > self.limits.archive_members:
            raise self.context.past_limit(self.file.name, "it holds too many files", "archive_members")
        if LITTER.search(name):
            self.context.note(f"{self.file.name}: left out desktop litter")
            return False
        name, pattern = name.lower().removeprefix("./"), (self.context.options.members or "*").lower()
        inner = re.sub(r"\.(?:gz|bz2|xz)$", "", name)
        spellings = (name, inner, PurePosixPath(name).name, PurePosixPath(inner).name)
        return inner.endswith((".zip", ".7z", ".tar", ".tgz")) or any(fnmatchcase(each, pattern) for each in spellings)

    def _zip(self, file: Input) -> Iterator[Member]:
        with unharmed(file), zipfile.ZipFile(file.path) as plain:
            aes = any(entry.compress_type == AES for entry in plain.infolist())
        library: Any = import_module("pyzipper") if aes else zipfile
        with (library.AESZipFile if aes else library.ZipFile)(file.path) as archive:
            named = [(_zip_name(entry), entry) for entry in archive.infolist()]
            wanted = [(name, entry) for name, entry in named if not name.endswith("/") and self._wanted(name)]
            self.check_size(sum(entry.file_size for _, entry in wanted))
            for name, entry in wanted:
                yield name, partial(self._zip_member, file, archive, entry, library.BadZipFile)

    @contextmanager
    def _zip_member(self, file: Input, archive: Any, entry: Any, bad_zip: type[Exception]) -> Iterator[IO[bytes]]:
        if not entry.flag_bits & ENCRYPTED:
            with unharmed(file, bad_zip), archive.open(entry) as stream:
                yield stream
            return
        # Windows takes a password in its own code page. One wrong password in 256 passes until the checksum.
        for encoding in ("utf-8", "cp866", "cp1251", "cp1252") if self.password else ():
            try:
                stream = archive.open(entry, pwd=str(self.password).encode(encoding))
            except (RuntimeError, UnicodeEncodeError):
                continue
            with suppress(*DAMAGE, bad_zip), stream:
                yield stream
                return
            break
        raise self._locked(file)

    def _locked(self, file: Input) -> TerminalError:
        problem = "archive_password is wrong, or the archive is damaged" if self.password else "set archive_password"
        return TerminalError(f"{file.name}: the archive is encrypted: {problem}")

    def _tar(self, file: Input) -> Iterator[Member]:
        with unharmed(file), tarfile.open(file.path, "r:", errors="replace") as archive, file.path.open("rb") as raw:
            for entry in archive:
                if not entry.isdir() and self._wanted(entry.name):
                    if not entry.isfile():
                        raise TerminalError(
                            f"{file.name}/{entry.name}: a link is not read. Leave it out with `members`"
                        )
                    yield entry.name, partial(archive.extractfile, entry)
            # tarfile takes a broken or missing header for the end.
            raw.seek(archive.offset)
            if raw.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("it ends too soon")

    def _sevenzip(self, file: Input) -> Iterator[Member]:
        from podyard.loaders.formats.sevenzip import members

        return members(file, self.password, self._wanted, self.check_size, self._locked(file))


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """A name without the UTF-8 flag is still UTF-8 from a Mac, and in the DOS code page from Russian Windows."""
    name = entry.filename
    if not entry.flag_bits & UTF8_NAME:
        with suppress(UnicodeError):
            raw = name.encode("cp437")
            name = raw.decode("cp866")
            name = raw.decode()
    return normalize("NFC", name.replace("\\", "/"))

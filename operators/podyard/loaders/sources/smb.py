"""Files in a Windows or Samba share, over SMB 2 or 3."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, BinaryIO

from smbclient._io import SMBDirectoryIO, SMBFileIO, SMBFileTransaction
from smbprotocol import exceptions
from smbprotocol.file_info import FileAttributes, FileInformationClass
from smbprotocol.header import NtStatus
from smbprotocol.reparse_point import ReparseTags

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.globbing import Entry, Tree
from podyard.loaders.sources.settling import Look, Watch
from podyard.loaders.sources.spec import SmbSource

_SMALL = 2**16
"""What every dialect reads in one request."""
_CHUNK = 2**19
"""Four of these at once stay well within the 64 credits that a session starts with."""
_LOCK_CONFLICT = 0xC0000054
_BUSY = {NtStatus.STATUS_SHARING_VIOLATION, _LOCK_CONFLICT}
_REFUSED = {
    NtStatus.STATUS_LOGON_FAILURE: "the login was refused: check `username`, `password` and `domain`",
    NtStatus.STATUS_WRONG_PASSWORD: "the password is wrong",
    NtStatus.STATUS_PASSWORD_EXPIRED: "the password has expired",
    0xC0000224: "the password must be changed",
    0xC000006E: "the account may not log in",
    0xC000006F: "the account may not log in at this hour",
    0xC0000070: "the account may not log in from this machine",
    0xC000015B: "the account may not log in over the network",
    0xC0000064: "there is no such user",
    0xC0000418: "the server takes no NTLM login",
    0xC0000072: "the account is disabled",
    0xC0000193: "the account has expired",
    0xC0000234: "the account is locked out",
    NtStatus.STATUS_ACCESS_DENIED: "access is denied",
    NtStatus.STATUS_NOT_A_DIRECTORY: "the login may not list the folder that holds this file",
    NtStatus.STATUS_BAD_NETWORK_NAME: "there is no such share",
    NtStatus.STATUS_NOT_FOUND: "there is no such share",  # From a server that also looked in DFS.
    NtStatus.STATUS_OBJECT_NAME_INVALID: "this is not a valid name",
}
_LINKS = {ReparseTags.IO_REPARSE_TAG_MOUNT_POINT, ReparseTags.IO_REPARSE_TAG_SYMLINK}
_NO_FILE_ID = (0, 2**64 - 1)
"""From a file system that has none, or none that fits, such as ReFS (MS-FSCC 2.1.9)."""
_WINDOWS_FOLDERS = {"$recycle.bin", "system volume information", "dfsrprivate", "~snapshot", "#recycle", "#snapshot"}
"""They hold deleted files and old copies, which a recursive glob must not load."""

# The library logs each connection's end, even an orderly one, as a crash.
logging.getLogger("smbprotocol").setLevel(logging.CRITICAL)


class Share(Source, Tree):
    concurrency = 4
    ignore_case = True

    def __init__(self, spec: SmbSource) -> None:
        self._spec = spec
        self._root = "/".join(("/", spec.host, spec.share.replace("\\", "/").strip("/"))).lower()
        self._connections: dict[str, Any] = {}
        domain, _, user = (spec.username or "").replace(";", "\\").rpartition("\\")
        domain = domain or (spec.domain if "@" not in user and spec.domain else "")
        self._login = {
            "username": (f"{domain}\\{user}" if domain else user) or None,
            "password": spec.password.get_secret_value() if spec.password else None,
            "port": spec.port,
            "encrypt": spec.encrypt or None,
            "connection_timeout": spec.timeout,
            "connection_cache": self._connections,
        }
        self._closed = Event()
        self._waiting: dict[object, float] = {}
        self._timed_out = False
        Thread(target=self._cut_off_silence, daemon=True).start()

    def items(self) -> Iterator[Item]:
        pattern = [part for part in self._spec.path.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in pattern:
            raise TerminalError("`path` is counted from the top of the share, and cannot hold `..`")
        with self._explained(self._root):
            entries = self.find(self._root, pattern or ["**"])
        watch = Watch(self._spec, self._closed)
        for entry in entries:
            yield Item(f"smb:{entry.path}", partial(self._fetch, entry, watch), entry.version)

    def close(self) -> None:
        self._closed.set()
        self._disconnect()

    def children(self, folder: str) -> Sequence[Entry]:
        with self._explained(folder):
            return [entry for entry in self._list(folder, "*") if entry.name.lower() not in _WINDOWS_FOLDERS]

    def child(self, folder: str, name: str) -> Entry | None:
        """Asks for the server's own spelling, so that a file has one key however its path was typed."""
        try:
            entries = self._list(folder, name)
        except exceptions.SMBOSError as error:
            if error.ntstatus != NtStatus.STATUS_ACCESS_DENIED:
                raise
            return Entry(f"{folder}/{name}", is_folder=True)  # A login may pass through a folder that it cannot list.
        return min(entries, key=lambda entry: entry.name != name, default=None)

    def _list(self, folder: str, name: str) -> list[Entry]:
        entries = []
        with self._deadline() as ticket, SMBDirectoryIO(_unc(folder), share_access="rwd", **self._login) as listing:
            for info in listing.query_directory(name, FileInformationClass.FILE_ID_FULL_DIRECTORY_INFORMATION):
                entries.append(_entry(folder, info))
                self._waiting[ticket] = time.monotonic()
        return [entry for entry in entries if entry.name not in (".", "..")]

    def _fetch(self, entry: Entry, watch: Watch, target: Path) -> list[File]:
        name = f"smb:{entry.path}"
        with self._explained(entry.path):
            watch.until_finished(name, entry, partial(self._look, entry, target, []))
        return [File(name, target)]

    def _look(self, entry: Entry, target: Path, copied: list[str]) -> Look:
        """Also brings the copy at `target` up to date; `copied` remembers the versions copied so far."""
        # Only an open that denies writing shows whether there is a writer. It lasts a single request, since an
        # exporter that came meanwhile would be refused.
        for held, sharing in ((False, "rd"), (True, "rwd")):
            try:
                file = SMBFileIO(_unc(entry.path), share_access=sharing, **self._login)
                with self._deadline(), SMBFileTransaction(file) as request:  # Opens, reads and closes in one trip.
                    request += file.fd.read(0, _SMALL if entry.size <= _SMALL else 1, send=False)
                content = request.results[0]
            except exceptions.SMBOSError as error:
                if error.ntstatus in _BUSY:
                    continue
                if error.ntstatus != NtStatus.STATUS_END_OF_FILE:
                    raise
                content = b""
            version = _version(file.fd.end_of_file, file.fd.last_write_time, file.fd.change_time)
            if len(content) == file.fd.end_of_file:
                target.write_bytes(content)
            elif version not in copied[-1:]:
                with target.open("wb") as copy:
                    if self._copy(entry.path, copy) != version:
                        copied.clear()
                        return Look(None)
            copied.append(version)
            return Look(version, held)
        return Look(None)

    def _copy(self, path: str, copy: BinaryIO) -> str | None:
        """Copy a file without locking it, and give its version afterwards."""
        file = SMBFileIO(_unc(path), share_access="rwd", **self._login)
        try:
            with self._deadline() as ticket:
                file.open()
                try:
                    while chunk := file.read(_CHUNK):
                        copy.write(chunk)
                        self._waiting[ticket] = time.monotonic()
                finally:
                    file.fd.close(get_attributes=True)
        except (exceptions.SMBOSError, exceptions.SMBResponseException) as error:
            if _status(error) in (*_BUSY, NtStatus.STATUS_END_OF_FILE):
                return None
            raise
        return (
            _version(copy.tell(), file.fd.last_write_time, file.fd.change_time)
            if copy.tell() == file.fd.end_of_file
            else None
        )

    @contextmanager
    def _deadline(self) -> Iterator[object]:
        self._waiting[ticket := object()] = time.monotonic()
        try:
            yield ticket
        finally:
            del self._waiting[ticket]

    def _cut_off_silence(self) -> None:
        """The library waits for an answer without a timeout, but gives up when its socket closes."""
        while not self._closed.wait(min(self._spec.timeout / 4, 1)):
            if any(time.monotonic() - since > self._spec.timeout for since in list(self._waiting.values())):
                self._timed_out = True
                self._disconnect()

    def _disconnect(self) -> None:
        for connection in list(self._connections.values()):
            with suppress(OSError):
                connection.disconnect(close=False)

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except exceptions.SMBAuthenticationError as error:
            raise TerminalError(f"smb:{path}: cannot log in: {error}") from None
        except (exceptions.SMBException, OSError, ValueError) as error:  # A failed connection is a ValueError.
            if reason := _REFUSED.get(_status(error)):
                raise TerminalError(f"smb:{path}: {reason}") from None
            reason = f"no answer in {self._spec.timeout:g} s" if self._timed_out else str(error)
            raise TransientError(f"smb:{path}: {reason}") from None


def _unc(path: str) -> str:
    """The library takes either slash, but follows a DFS link only with backslashes."""
    return path.replace("/", "\\")


def _status(error: Exception) -> int:
    return int(getattr(error, "ntstatus", 0) or getattr(error, "status", 0))


def _entry(folder: str, info: Any) -> Entry:
    size, written, changed = (info[name].get_value() for name in ("end_of_file", "last_write_time", "change_time"))
    attributes, number = info["file_attributes"], info["file_id"].get_value()
    return Entry(
        path=f"{folder}/{info['file_name'].get_value().decode('utf-16-le')}",
        is_folder=attributes.has_flag(FileAttributes.FILE_ATTRIBUTE_DIRECTORY),
        version=_version(size, written, changed),
        size=size,
        modified=max(written, changed).replace(tzinfo=UTC).timestamp(),
        # For a reparse point, this field holds its tag.
        is_link=attributes.has_flag(FileAttributes.FILE_ATTRIBUTE_REPARSE_POINT)
        and info["ea_size"].get_value() in _LINKS,
        identity=None if number in _NO_FILE_ID else (number, written),
    )


def _version(size: int, written: Any, changed: Any) -> str:
    return f"{size}:{written:%Y%m%d%H%M%S%f}:{changed:%Y%m%d%H%M%S%f}"

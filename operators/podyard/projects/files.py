"""Holds a folder's files in memory, computes their version, and packs them into a zip archive."""

import hashlib
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

VERSION_PATTERN = r"^[0-9a-f]{24}$"


class File(NamedTuple):
    data: bytes
    executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


Files = dict[str, File]
"""Maps relative POSIX paths to regular files. It cannot hold a symbolic link, so none is ever delivered."""


def version_of(files: Files) -> str:
    """Hashes the files and not their archive, whose bytes differ between builds of zlib."""
    digest = hashlib.sha256()
    for path, file in sorted(files.items()):
        digest.update(f"{path}\0{file.mode}\0{len(file.data)}\0".encode())
        digest.update(file.data)
    return digest.hexdigest()[:24]


def pack(files: Files, target: BinaryIO) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        for path, file in sorted(files.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = file.mode << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)


def unpack(source: BinaryIO | Path, version: str) -> Files:
    with zipfile.ZipFile(source) as archive:
        files = {e.filename: File(archive.read(e), bool(e.external_attr >> 16 & 0o100)) for e in archive.infolist()}
    if version_of(files) != version:
        raise ValueError(f"the archive of DAG version {version} is damaged: its content has another checksum")
    return files


def write(files: Files, folder: Path) -> None:
    """Writes the files into a folder that is new or empty."""
    for path in files:
        if path.startswith("/") or ".." in path.split("/"):
            raise ValueError(f"{path!r} would leave {folder}")
    for parent in {PurePosixPath(path).parent for path in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for path, file in files.items():
        target = folder / path
        target.write_bytes(file.data)
        if file.executable:
            target.chmod(file.mode)


def remove(folder: Path) -> None:
    """Removes a folder if it exists. Unlike `shutil.rmtree`, a temporary directory also removes read-only folders."""
    with (
        suppress(FileNotFoundError),
        tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as removed,
    ):
        folder.replace(removed)

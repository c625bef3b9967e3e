"""Scheduled backups, in the bucket or else on the volume: `backups/v1/<UTC time>-<key id>.age`."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from podyard import settings
from podyard.hub import storage

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

FOLDER = "backups/v1"
NAME = r"^\d{8}T\d{6}Z-[0-9a-f]{8}\.age$"
LEFT_FOR_LOGS = 0.2


def store() -> "FileSystem":
    return storage.bucket() or storage.volume()


def names() -> list[str]:
    """Oldest first."""
    return sorted(each.base_name for each in storage.listing(store(), FOLDER) if each.extension == "age")


def add(name: str, file: Path) -> None:
    target = store()
    if not storage.bucket():
        _require_room(file.stat().st_size)
        target.create_dir(FOLDER)
    # So that an upload which is cut short never passes for a backup.
    partial = f"{FOLDER}/partial"
    try:
        storage.upload(file, target, partial)
        target.move(partial, f"{FOLDER}/{name}")
    except OSError:
        with suppress(OSError):
            target.delete_file(partial)
        raise
    _clock().touch()
    # Only those of the same key: a new install must not displace the backups that it is to be restored from.
    same_key = [each for each in names() if each.partition("-")[2] == name.partition("-")[2]]
    for old in same_key[: -max(settings.current().upkeep.backups, 1)]:
        target.delete_file(f"{FOLDER}/{old}")


def last_made() -> float:
    """When the last one was stored, or else when this was first asked."""
    if not _clock().exists():
        _clock().touch()
    return _clock().stat().st_mtime


def _clock() -> Path:
    return storage.root() / "last-backup"


def _require_room(size: int) -> None:
    usage = shutil.disk_usage(storage.root())
    # A folder on a node's own disk may have a small share of it free, and still plenty.
    if usage.free - size < min(usage.total * LEFT_FOR_LOGS, 2 << 30):
        raise OSError(f"{size >> 20} MiB would leave too little for logs: set `bucket`, or raise `hub.volume.size`")

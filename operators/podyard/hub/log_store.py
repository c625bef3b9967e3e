"""Task logs on the hub's volume.

Format 1: `logs/v1/<team>/<Airflow's log path>/<part>`, where a part holds the JSON lines of one writer. One try can
have several writers (a rescheduled sensor, a triggerer, the scheduler), and their names sort by starting time.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from podyard.hub import storage

MAX_PART_BYTES = 1 << 30


class Gap(Exception):
    """The writer is ahead of what is stored, and must go back to `stored`."""

    def __init__(self, stored: int) -> None:
        self.stored = stored


def folder(team: str, log_path: str) -> Path:
    relative = PurePosixPath(team, log_path)
    if relative.is_absolute() or ".." in relative.parts or "\0" in log_path or len(relative.parts) < 2:
        raise ValueError(f"not a log path: {log_path!r}")
    return storage.root() / "logs" / "v1" / relative


def write(part: Path, offset: int, lines: bytes) -> None:
    """Writing at an offset, not appending, makes a repeated request harmless."""
    part.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(part, os.O_WRONLY | os.O_CREAT, 0o660), "wb") as file:
        if offset > (stored := file.seek(0, os.SEEK_END)):
            raise Gap(stored)
        file.seek(offset)
        file.write(lines)


def read(log: Path) -> Iterator[bytes]:
    """Whole lines only: a part may be in the middle of a write."""
    for part in sorted(path for path in log.glob("*") if path.is_file()):
        with part.open("rb") as file:
            while lines := file.readlines(1 << 18):
                yield b"".join(line for line in lines if line.endswith(b"\n"))

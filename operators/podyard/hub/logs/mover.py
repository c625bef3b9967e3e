"""Moves logs that have gone quiet from the volume to the bucket. While the bucket is away, they wait."""

import logging
import os
import random
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from podyard.hub import storage
from podyard.hub.logs import store

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

log = logging.getLogger(__name__)

EVERY_SECONDS = 10
QUIET_SECONDS = 30
FAILURES_IN_A_ROW = 3
# A writer that speaks again must send all of its part anew, so a large one waits longer.
BYTES_A_QUIET_SECOND = 100_000


class Mover:
    def __init__(self) -> None:
        self.problem = ""

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(EVERY_SECONDS):
            self.move_quiet_parts()

    def move_quiet_parts(self) -> None:
        problems: list[str] = []
        try:
            if bucket := storage.bucket():
                for team in sorted((storage.root() / store.FOLDER).glob("*")):
                    problems += _move_parts_of_team(team, bucket)
        except Exception as error:
            problems.append(str(error))
        if problems and not self.problem:
            log.error("Logs stay on the volume, as the bucket does not take them: %s", problems[0])
        self.problem = problems[0] if problems else ""


def _move_parts_of_team(team: Path, bucket: "FileSystem") -> list[str]:
    """Returns the errors. It gives up after a few in a row, because each may be a slow timeout."""
    parts = [Path(folder, name) for folder, _, names in os.walk(team) for name in names]
    # In a fixed order, the same refused parts would block the rest on every pass.
    random.shuffle(parts)
    problems, failures = [], 0
    for part in parts:
        try:
            if _move_if_quiet(part, bucket):
                failures = 0
        except Exception as error:
            # Retention may have removed the part meanwhile.
            if part.exists():
                problems.append(f"{part.relative_to(team.parent)}: {error}")
                failures += 1
        if failures == FAILURES_IN_A_ROW:
            break
    return problems


def _move_if_quiet(part: Path, bucket: "FileSystem") -> bool:
    seen, path = part.stat(), str(part.relative_to(storage.root()))
    if time.time() - seen.st_mtime < QUIET_SECONDS + seen.st_size / BYTES_A_QUIET_SECOND:
        return False
    # A writer that died while sending anew has left less than the bucket holds.
    if seen.st_size > (bucket.get_file_info(path).size or 0):
        storage.upload(part, bucket, path)
    store.remove_if_unchanged(part, seen.st_size)
    return True

"""Moves logs that have gone quiet from the volume to the bucket. While the bucket is away, they wait."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from podyard.hub import log_store, storage

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

log = logging.getLogger(__name__)

EVERY_SECONDS = 10
QUIET_SECONDS = 30
# A writer that speaks again must send all of its part anew, so a large one waits longer.
BYTES_A_QUIET_SECOND = 100_000


class Mover:
    def __init__(self) -> None:
        self.problem = ""

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(EVERY_SECONDS):
            self.move_quiet_parts()

    def move_quiet_parts(self) -> None:
        try:
            if bucket := storage.bucket():
                for folder, _, names in os.walk(storage.root() / log_store.FOLDER):
                    for name in names:
                        _move_if_quiet(Path(folder, name), bucket)
        except Exception as error:
            if not self.problem:
                log.error("Logs stay on the volume, as the bucket does not take them: %s", error)
            self.problem = str(error)
        else:
            self.problem = ""


def _move_if_quiet(part: Path, bucket: "FileSystem") -> None:
    seen, path = part.stat(), str(part.relative_to(storage.root()))
    if time.time() - seen.st_mtime < QUIET_SECONDS + seen.st_size / BYTES_A_QUIET_SECOND:
        return
    # A writer that died while sending anew has left less than the bucket holds.
    if seen.st_size > (bucket.get_file_info(path).size or 0):
        storage.upload(part, bucket, path)
    with log_store.changing, suppress(OSError):
        if part.stat().st_size == seen.st_size:
            part.unlink()
            for folder in part.relative_to(storage.root() / log_store.FOLDER).parents[:-1]:
                (storage.root() / log_store.FOLDER / folder).rmdir()

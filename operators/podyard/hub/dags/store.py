"""The archives on the hub's volume: `dags/v1/<team>/<version>.zip`, and `latest`, which names one of them."""

import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from podyard.projects.files import Files, pack, unpack, version_of

FORMAT = 1
_changing = threading.Lock()


class Store:
    def __init__(self, volume: Path) -> None:
        self.root = volume / "dags" / f"v{FORMAT}"

    def archive(self, team: str, version: str) -> Path:
        return self.root / team / f"{version}.zip"

    def latest(self, team: str) -> str | None:
        pointer = self.root / team / "latest"
        return pointer.read_text() if pointer.exists() else None

    def latest_files(self, team: str) -> Files:
        version = self.latest(team)
        return unpack(self.archive(team, version), version) if version else {}

    def publish(self, team: str, files: Files) -> str:
        version = version_of(files)
        with _changing:
            if not self.archive(team, version).exists():
                with _replacing(self.archive(team, version)) as file:
                    pack(files, file)
            if (previous := self.latest(team)) != version:
                if previous and self.archive(team, previous).exists():
                    self.archive(team, previous).touch()
                with _replacing(self.root / team / "latest") as file:
                    file.write(version.encode())
        return version

    def remove_versions(self, keep: Collection[str], grace_seconds: float = 3600) -> list[Path]:
        """Remove the archives whose version is not in `keep`, and return them.

        A team's latest stays, and so does one that was the latest a moment ago: a run may have begun on it since
        the caller drew up `keep`.
        """
        with _changing:
            removed = [
                archive
                for archive in sorted(self.root.glob("*/*.zip"))
                if archive.stem not in keep
                and archive.stem != self.latest(archive.parent.name)
                and archive.stat().st_mtime <= time.time() - grace_seconds
            ]
            for archive in removed:
                archive.unlink()
        return removed


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, also if the node loses power."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name("partial")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)

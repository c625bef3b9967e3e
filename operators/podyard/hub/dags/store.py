"""The archives on the hub's volume: `dags/v1/<team>/<version>.zip`, and `latest`, which names one of them."""

import io
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from podyard.hub import budget
from podyard.projects.files import Files, pack, unpack, version_of

log = logging.getLogger(__name__)

FORMAT = 1
KEPT_HOURS = 24
"""How long a replaced version is safe from its team's budget, because runs that began on it may still be going."""
_changing = threading.Lock()


class BudgetExceededError(Exception):
    """The message is shown to the team's authors."""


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
                pack(files, packed := io.BytesIO())
                self._make_room(team, len(content := packed.getvalue()))
                _replace(self.archive(team, version), content)
            if (previous := self.latest(team)) != version:
                if previous and self.archive(team, previous).exists():
                    self.archive(team, previous).touch()
                _replace(self.root / team / "latest", version.encode())
        return version

    def current_budget(self) -> budget.Budget:
        with _changing:
            return self._budget()

    def _budget(self) -> budget.Budget:
        used: Counter[str] = Counter()
        for archive in self.root.glob("*/*.zip"):
            used[archive.parent.name] += archive.stat().st_size
        return budget.Budget(budget.space_for("dags", self.root), used)

    def _make_room(self, team: str, size: int) -> None:
        """Remove the team's oldest versions if a new one would pass its limit. Any team may store two versions."""
        now, latest = self._budget(), self.latest(team)
        needed, removed = now.bytes_to_free(team, size), []
        replaced = [(file.stat(), file) for file in (self.root / team).glob("*.zip") if file.stem != latest]
        for status, archive in sorted(replaced, key=lambda each: each[0].st_mtime):
            if needed <= 0:
                break
            if status.st_mtime > time.time() - KEPT_HOURS * 3600:
                raise BudgetExceededError(
                    f"The DAG versions of the last {KEPT_HOURS} hours have used up the {now.limit_of(team) >> 20} MiB "
                    f"that team {team} has on the hub's volume. Push again later, move large files out of dags/, or "
                    "raise hub.volume.size."
                )
            removed.append(archive)
            needed -= status.st_size
        for archive in removed:
            log.warning("DAG version %s of team %s is removed early, to stay within the budget.", archive.stem, team)
            archive.unlink()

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


def _replace(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, also if the node loses power."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name("partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)

"""Limits how much of the hub's volume each team's logs may take.

Half of the space for logs is reserved for the teams in equal shares. Any team may use the other half while it is free.
"""

import os
import shutil
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from podyard import settings
from podyard.hub import storage

SHARE_FOR_LOGS = 0.7
"""The rest of the volume is for DAG versions, monitoring records and backups."""
BLOCK_BYTES = 4096


def bytes_on_disk(size: int) -> int:
    """A file or a folder takes whole blocks, so a team cannot avoid its budget with many small files."""
    return max(1, -(-size // BLOCK_BYTES)) * BLOCK_BYTES


def space_for_logs() -> int:
    storage.root().mkdir(parents=True, exist_ok=True)
    return int(shutil.disk_usage(storage.root()).total * SHARE_FOR_LOGS)


class LogBudget:
    def __init__(self) -> None:
        self._used: Counter[str] = Counter()
        self._counting, self._measuring = threading.Lock(), threading.Lock()

    def add(self, team: str, size: int) -> None:
        with self._counting:
            self._used[team] += size

    def measure(self, logs: Path) -> None:
        """Correct the counts from the files. Writes go on meanwhile, and may count twice until the next measurement."""
        with self._measuring:
            before = self._snapshot()
            for team in before.keys() | {folder.name for folder in logs.glob("*") if folder.is_dir()}:
                self.add(team, _size_of_tree(logs / team) - before[team])

    def limit_of(self, team: str) -> int:
        used, space = self._snapshot(), space_for_logs()
        teams = {each.name for each in settings.current().teams} | {team}
        reserved = space // (2 * len(teams))
        # The logs of a removed team still take space, but nothing is reserved for it.
        taken = sum(max(used[other], reserved * (other in teams)) for other in (teams | used.keys()) - {team})
        return max(reserved, space - taken, 1)

    def free_ratio(self, team: str) -> float:
        return max(0.0, 1 - self._snapshot()[team] / self.limit_of(team))

    def refusal(self, team: str) -> str | None:
        """Returns why the team may store no more, or None if it may."""
        if self.free_ratio(team) > 0:
            return None
        return (
            f"The logs of team {team} have used up their {self.limit_of(team) >> 20} MiB of the hub's volume. "
            "Raise hub.volume.size, set bucket.url, or lower upkeep.runDays."
        )

    def _snapshot(self) -> Counter[str]:
        with self._counting:
            return self._used.copy()


def _size_of_tree(top: Path) -> int:
    size = 0
    for folder, _, names in os.walk(top):
        size += BLOCK_BYTES
        for name in names:
            with suppress(FileNotFoundError):
                size += bytes_on_disk(Path(folder, name).stat().st_size)
    return size

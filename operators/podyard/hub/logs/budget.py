"""Counts how much of the hub's volume each team's logs take."""

import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from podyard.hub import budget, storage

BLOCK_BYTES = 4096


def bytes_on_disk(size: int) -> int:
    """A file or a folder takes whole blocks, so a team cannot avoid its budget with many small files."""
    return max(1, -(-size // BLOCK_BYTES)) * BLOCK_BYTES


class LogBudget:
    def __init__(self) -> None:
        self._used: Counter[str] = Counter()
        self._count_lock, self._measure_lock = threading.Lock(), threading.Lock()

    def add(self, team: str, size: int) -> None:
        with self._count_lock:
            self._used[team] += size

    def measure(self, logs: Path) -> None:
        """Corrects the counts from the files. A concurrent write may count twice until the next measurement."""
        with self._measure_lock:
            before = self._snapshot()
            for team in before.keys() | {folder.name for folder in logs.glob("*") if folder.is_dir()}:
                self.add(team, _size_of_tree(logs / team) - before[team])

    def current(self) -> budget.Budget:
        return budget.Budget.of("logs", storage.root(), self._snapshot())

    def refusal(self, team: str) -> str | None:
        """Returns why the team may store no more, or None if it may."""
        if (now := self.current()).free_ratio(team) > 0:
            return None
        return (
            f"The logs of team {team} have used up their {now.limit_of(team) >> 20} MiB of the hub's volume. "
            "Raise hub.volume.size, set bucket.url, or lower upkeep.runDays."
        )

    def _snapshot(self) -> Counter[str]:
        with self._count_lock:
            return self._used.copy()


def _size_of_tree(top: Path) -> int:
    size = 0
    for folder, _, names in os.walk(top):
        size += BLOCK_BYTES
        for name in names:
            with suppress(FileNotFoundError):
                size += bytes_on_disk(Path(folder, name).stat().st_size)
    return size

"""Divides the hub's volume among logs, monitoring records and DAG versions, and each of those shares among the teams.

Half of a share is reserved for the teams in equal parts. Any team may use the other half while it is free.
"""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from podyard import settings

_stored: Counter[str] = Counter()
"""The bytes of each kind of data, as last counted."""


def space_for(kind: str, folder: Path) -> int:
    """Records and DAG versions may grow into space that the logs leave free. The last 15% is for backups."""
    folder.mkdir(parents=True, exist_ok=True)
    volume = shutil.disk_usage(folder).total
    logs, records = _stored["logs"] / volume, _stored["records"] / volume
    shares = {
        "logs": min(max(0.8 - records, 0.55), 0.7),
        "records": min(max(0.8 - logs, 0.1), 0.25),
        "dags": min(max(0.85 - logs - records, 0.05), 0.2),
    }
    return int(volume * shares[kind])


@dataclass(frozen=True)
class Budget:
    space: int
    used: Counter[str]
    """The bytes that each team has stored."""

    @classmethod
    def of(cls, kind: str, folder: Path, used: Counter[str]) -> "Budget":
        _stored[kind] = used.total()
        return cls(space_for(kind, folder), used)

    def limit_of(self, team: str) -> int:
        """Returns how many bytes the team may store in total, given what the other teams use or have reserved."""
        teams = {each.name for each in settings.current().teams} | {team}
        reserved = self.space // (2 * len(teams))
        # What a removed team stored still takes space, but nothing is reserved for it.
        others = (teams | self.used.keys()) - {team}
        taken = sum(max(self.used[other], reserved * (other in teams)) for other in others)
        return max(reserved, self.space - taken, 1)

    def free_ratio(self, team: str) -> float:
        return max(0.0, 1 - self.used[team] / self.limit_of(team))

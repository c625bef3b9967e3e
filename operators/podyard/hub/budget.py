"""Divides the hub's volume among logs, monitoring records and DAG versions, and each of those shares among the teams.

Half of a share is reserved for the teams in equal parts. Any team may use the other half while it is free. The rest of
the volume is for backups.
"""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from podyard import settings

SHARES = {"logs": 0.7, "records": 0.1, "dags": 0.05}


def space_for(kind: str, folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    return int(shutil.disk_usage(folder).total * SHARES[kind])


@dataclass(frozen=True)
class Budget:
    space: int
    used: Counter[str]
    """The bytes that each team has stored."""

    def limit_of(self, team: str) -> int:
        teams = {each.name for each in settings.current().teams} | {team}
        reserved = self.space // (2 * len(teams))
        # What a removed team stored still takes space, but nothing is reserved for it.
        others = (teams | self.used.keys()) - {team}
        taken = sum(max(self.used[other], reserved * (other in teams)) for other in others)
        return max(reserved, self.space - taken, 1)

    def free_ratio(self, team: str) -> float:
        return max(0.0, 1 - self.used[team] / self.limit_of(team))

    def bytes_to_free(self, team: str, added: int) -> int:
        """Never more than `added`, so a team that is past a lowered limit keeps as much as it had."""
        return min(added, self.used[team] + added - self.limit_of(team))

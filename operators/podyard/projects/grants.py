"""What a DAG allows other teams to do with it. Grants are tags, which plain DAGs can set and the API server reads."""

from collections.abc import Iterable
from enum import StrEnum


class Grant(StrEnum):
    TRIGGER = "triggered-by"
    WATCH = "watched-by"
    ASSETS = "assets-from"

    def tag(self, team: str) -> str:
        return f"{self}:{team}"

    def teams(self, tags: Iterable[str]) -> set[str]:
        """Returns the teams to which a DAG with these tags gives this grant."""
        prefix = self.tag("")
        return {tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix)}

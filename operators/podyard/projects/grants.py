"""What a DAG lets other teams do with it. Tags carry this, so plain DAGs can say it and the API server can read it."""

from collections.abc import Iterable
from enum import StrEnum


class Grant(StrEnum):
    TRIGGER = "triggered-by"
    WATCH = "watched-by"
    ASSETS = "assets-from"

    def tag(self, team: str) -> str:
        return f"{self}:{team}"

    def teams(self, tags: Iterable[str]) -> set[str]:
        """The teams to which a DAG with these tags gives this grant."""
        prefix = self.tag("")
        return {tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix)}

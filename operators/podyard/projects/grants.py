"""A grant lets another team use a DAG. Grants are DAG tags, so plain DAGs can set them and the API server read them."""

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

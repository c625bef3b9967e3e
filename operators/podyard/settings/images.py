from typing import Literal

from pydantic import Field

from podyard.settings.base import Section


class Images(Section):
    registry: str = "localhost"
    """What you gave `make images` as REGISTRY. Every image of the install is `<registry>/podyard-<name>:<tag>`."""
    tag: str = "0.2.0"
    """What you gave it as TAG."""
    overrides: dict[Literal["airflow", "loader", "postgres"], str] = Field(default_factory=dict)
    """A whole reference in place of one image's, such as a digest or your own build of `airflow`."""
    pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    pull_secrets: list[str] = Field(default_factory=list)
    """Secrets in the release's namespace. They are copied to each team's that has none of that name."""

    def reference(self, name: str) -> str:
        return {str(key): image for key, image in self.overrides.items()}.get(
            name, f"{self.registry}/podyard-{name}:{self.tag}"
        )

from typing import Literal

from pydantic import Field

from podyard.settings.base import Section


class Images(Section):
    registry: str = "localhost"
    """Names the registry that you pushed the images to. Each image is `<registry>/podyard-<name>:<tag>`."""
    tag: str = "0.2.0"
    """Sets the tag of Podyard's images."""
    overrides: dict[Literal["airflow", "loader", "postgres"], str] = Field(default_factory=dict)
    """Replaces the whole reference of `airflow`, `loader` or `postgres`, such as with a digest or your own build."""
    pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    """Sets the `imagePullPolicy` of Podyard's images."""
    pull_secrets: list[str] = Field(default_factory=list)
    """Lists pull Secrets in the release's namespace. Each is copied to the teams that have none of that name."""

    def reference(self, name: str) -> str:
        return {str(key): image for key, image in self.overrides.items()}.get(
            name, f"{self.registry}/podyard-{name}:{self.tag}"
        )

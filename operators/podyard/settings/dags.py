from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field, field_validator

from podyard.settings.base import Section


class Git(Section):
    url: str = Field(default="", pattern=r"^(|https://[^\s@]+|ssh://([\w.-]+@)?[^\s@]+|\w[\w.-]*@[\w.-]+:[^\s@]+)$")
    """`https://…`, `ssh://…` or `git@host:path`, with no password. Empty: the DAGs baked into the Airflow image."""
    ref: str = Field(default="main", pattern=r"^\w[\w./+@-]*$")
    """A branch, a tag, a full `refs/…` name or a full commit id."""
    path: str = "dags"
    """The folder in the repository that holds the teams' folders; `.` for its top."""
    credentials_secret: str = ""
    """A Secret with `username`, `password` and `ca.crt` for HTTPS, or `ssh-privatekey` and `known_hosts` for SSH."""
    poll_seconds: float = Field(default=5, gt=0)
    """How often the hub asks whether the ref has moved."""

    @field_validator("path")
    @classmethod
    def _inside_the_repository(cls, path: str) -> str:
        folder = PurePosixPath(path.strip("/"))
        if ".." in folder.parts:
            raise ValueError("must not leave the repository")
        return str(folder)


class Dags(Section):
    git: Git = Field(default_factory=Git)
    shared: list[Annotated[str, Field(pattern=r"^[^/]+$")]] = Field(default_factory=lambda: ["shared"])
    """The folders at the top of `dags/` that every team gets. With a single team, all other folders are shared."""
    max_size_mb: int = Field(default=64, gt=0)
    """The most that one team's folder, and the shared code, may each hold."""

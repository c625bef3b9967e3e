"""What the look-up needs of a store."""

from pathlib import Path
from typing import Protocol

from podyard.secrets.layout import Kind

MOUNTED_CREDENTIALS = Path("/etc/podyard/credentials")
REQUEST_SECONDS = 30


class Store(Protocol):
    title: str

    def paths(self, kind: Kind, name: str) -> list[str]:
        """Where to look, in order."""

    def read(self, kind: Kind, path: str, version: int | None) -> str | None:
        """The text at `path`, or None if the store says there is none. Anything else is a `SecretError`."""

    def confirm_absence(self) -> None:
        """Called when no path held the name. Raises if wrong settings would make every name look absent."""

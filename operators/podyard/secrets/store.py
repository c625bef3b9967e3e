"""The interface that the clients for Vault and Google Secret Manager implement."""

from pathlib import Path
from typing import Protocol

from podyard.secrets.layout import Kind

MOUNTED_CREDENTIALS = Path("/etc/podyard/credentials")
REQUEST_SECONDS = 30


class SecretStore(Protocol):
    title: str

    def paths(self, kind: Kind, name: str) -> list[str]:
        """Returns the paths at which to look for the name, in order."""

    def read(self, kind: Kind, path: str, version: int | None) -> str | None:
        """Returns the text at `path`, or None if it is absent. Any other outcome raises a `SecretError`."""

    def confirm_absence(self) -> None:
        """Runs when no path had the name. Raises if wrong settings would make every name look absent."""

"""Reads Connections and Variables from Vault or Google Secret Manager, and masks them in a task's output.

Importing this package loads neither Airflow nor a store's client.
"""

from typing import Any

from podyard.secrets.errors import SecretAbsent, SecretError

__all__ = ["SecretAbsent", "SecretError", "pipeline_settings", "secret"]


def secret(name: str) -> str:
    """Returns the Variable `name`, and masks it as a secret even if it is in Airflow's database.

    `name@3` pins a version, and `name#key` picks a key of a JSON object. `vault:PATH` and `projects/PROJECT/secrets/ID`
    name a secret outside Airflow's layout.
    """
    from podyard.secrets.backend import read_secret

    return read_secret(name)


def pipeline_settings(name: str) -> dict[str, Any] | None:
    """Returns the JSON object in the Variable `name`, or None if it is absent. Only sensitive keys are masked."""
    from podyard.secrets.backend import read_settings

    return read_settings(name)

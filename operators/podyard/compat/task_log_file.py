"""Finds the file that a task's supervisor is writing the log to.

Relies on the supervisor's structlog logger keeping that file in `_file`. Airflow gives a remote log's processors the
logger but not the path, and its own helper for the path logs a warning for every other kind of logger.
"""

from pathlib import Path


def log_file_of(logger: object) -> Path | None:
    """Returns None for a logger that writes to a pipe or a socket."""
    name = getattr(getattr(logger, "_file", None), "name", None)
    return Path(name) if isinstance(name, str) and name.startswith("/") else None

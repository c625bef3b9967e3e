"""Names and finds the file that a task's supervisor is writing the log to.

Relies on the supervisor's structlog logger keeping that file in `_file`. Airflow gives a remote log's processors the
logger but not the path, and its own helper for the path logs a warning for every other kind of logger. Also relies on
the supervisor and the triggerer looking up `airflow.sdk.log.init_log_file` each time that they open a log.
"""

from collections.abc import Callable
from pathlib import Path


def rewrite_log_paths(rewrite: Callable[[str], str]) -> None:
    """Pass each log's relative path through `rewrite` before its file is created."""
    from airflow.sdk import log

    create = log.init_log_file

    def init_log_file(local_relative_path: str) -> Path:
        return create(rewrite(str(local_relative_path)))

    log.init_log_file = init_log_file


def log_file_of(logger: object) -> Path | None:
    """Returns None for a logger that writes to a pipe or a socket."""
    name = getattr(getattr(logger, "_file", None), "name", None)
    return Path(name) if isinstance(name, str) and name.startswith("/") else None

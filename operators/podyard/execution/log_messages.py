import logging
from typing import Any

import httpx

from podyard.execution import queue_wait
from podyard.hub_client.log_shipper import add_note

log = logging.getLogger(__name__)


def tell_author(team: str | None, workload: Any, text: str, level: str = "error") -> None:
    """Put what only an executor knows into the task's log, where its author will look."""
    try:
        # A test of a connection has no log.
        if path := getattr(workload, "log_path", None):
            add_note(str(team), path, text, level)
    except httpx.HTTPError as error:
        log.warning("Could not add to the log of %s (%r): %s", workload.key, error, text)


def tell_of_wait(team: str | None, workload: Any, cause: str) -> None:
    bound = f"Waiting for at most {queue_wait.max_seconds() / 60:.0f} minutes in all."
    tell_author(team, workload, f"{cause} {bound} `{queue_wait.SETTING}` sets how long to wait.", "warning")

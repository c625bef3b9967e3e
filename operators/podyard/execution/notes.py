import logging
from typing import Any

import httpx

from podyard.hub.log_shipper import add_note

log = logging.getLogger(__name__)


def tell_author(team: str | None, workload: Any, text: str, level: str = "error") -> None:
    """Put what only an executor knows into the task's log, where its author will look."""
    try:
        add_note(str(team), workload.log_path, text, level)
    except httpx.HTTPError as error:
        log.warning("Could not add to the log of %s (%r): %s", workload.key, error, text)

import logging
from typing import Any

import httpx
from airflow.configuration import conf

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
    rounds = conf.getint("scheduler", "num_stuck_in_queued_retries") + 1
    minutes = rounds * conf.getfloat("scheduler", "task_queued_timeout") / 60
    bound = f"for at most {minutes:.0f} minutes in all (airflow.config.scheduler.num_stuck_in_queued_retries)"
    tell_author(team, workload, f"Waiting, {bound}. {cause}", "warning")

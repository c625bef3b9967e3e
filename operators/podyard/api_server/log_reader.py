"""The API server's handler for task logs, which reads them from the hub."""

from collections.abc import Iterator
from typing import Any

from podyard.compat.task_log_handler import SingleSourceTaskHandler, team_that_ran
from podyard.hub_client import log_download


class HubTaskHandler(SingleSourceTaskHandler):
    missing_log_message = "The hub holds no log for this try. It was unavailable or full then, or the log has expired."

    def read_lines(self, ti: Any, log_path: str, *, ended: bool, wait_seconds: float) -> Iterator[bytes]:
        return log_download.read_lines(team_that_ran(ti), log_path, ended=ended, wait_seconds=wait_seconds)

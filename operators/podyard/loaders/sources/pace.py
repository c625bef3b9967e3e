"""When the next request may go: one schedule for all of a load's threads."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import Event, Lock

from podyard.loaders.errors import TransientError


class Pace:
    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0
        self._next = 0.0
        self._turn = Lock()
        self._paused_until = 0.0
        self._stopped = Event()
        self.pauses = 0
        """How often the server has asked for one."""

    def wait(self) -> None:
        with self._turn:
            while (delay := max(self._next, self._paused_until) - time.monotonic()) > 0:
                self.sleep(delay)
            self.sleep(0)
            self._next = time.monotonic() + self._gap

    def pause(self, seconds: float) -> None:
        """Hold back every request, not just the one that was refused."""
        self.pauses += time.monotonic() >= self._paused_until
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise TransientError("the load has ended")

    def stop(self) -> None:
        self._stopped.set()


def retry_after(header: str | None) -> float | None:
    """The header gives either seconds or a date."""
    if header and header.replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, TypeError):
        moment = parsedate_to_datetime(header or "")
        return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None

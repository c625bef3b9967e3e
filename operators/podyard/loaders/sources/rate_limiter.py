"""Limits the rate of a load's HTTP requests over all its threads, and pauses them when the server asks for that."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import Event, Lock

from podyard.loaders.errors import TransientError


class RateLimiter:
    def __init__(self, per_second: float | None) -> None:
        self._interval = 1 / per_second if per_second else 0
        self._next = 0.0
        self._lock = Lock()
        self._paused_until = 0.0
        self._stopped = Event()
        self.pauses = 0
        """The number of pauses that the server has asked for. Overlapping pauses count as one."""

    def wait(self) -> None:
        """Blocks until the next request may be sent."""
        with self._lock:
            while (delay := max(self._next, self._paused_until) - time.monotonic()) > 0:
                self.sleep(delay)
            self.sleep(0)
            self._next = time.monotonic() + self._interval

    def sleep(self, seconds: float, *, pause_all: bool = False) -> None:
        """Raises as soon as `stop` is called. With `pause_all`, no other thread sends a request meanwhile either."""
        if pause_all:
            self.pauses += time.monotonic() >= self._paused_until
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        if self._stopped.wait(seconds):
            raise TransientError("the load has ended")

    def stop(self) -> None:
        self._stopped.set()


def retry_after(header: str | None) -> float | None:
    """Returns the seconds to wait for a Retry-After header, which holds either seconds or a date."""
    if header and header.replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, TypeError):
        date = parsedate_to_datetime(header or "")
        return max((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None

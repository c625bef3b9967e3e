"""Waiting until a file is finished.

An open handle alone proves little: Excel holds one on every file that it shows. Nor does a modification time, which
servers put off until the writer closes the file. So a file in doubt is watched, and longer if it is held open.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

from podyard.loaders.errors import TransientError
from podyard.loaders.sources.globbing import Entry
from podyard.loaders.sources.spec import Settling

log = logging.getLogger(__name__)

_CLOCK_SKEW = 300
"""What a Windows domain tolerates between two machines."""


@dataclass(frozen=True)
class Look:
    """One look at a file."""

    version: str | None
    """None if it could not be read whole: it is locked, or changed meanwhile."""
    held: bool = False


def is_fresh(entry: Entry, spec: Settling) -> bool:
    return time.time() - entry.modified < _CLOCK_SKEW + spec.settle_seconds


class Watch:
    """Made just after a listing, so that all its files settle in the same few seconds."""

    def __init__(self, spec: Settling, closed: Event) -> None:
        self._spec = spec
        self._closed = closed
        self._listed = time.monotonic()

    def until_finished(self, name: str, entry: Entry, look: Callable[[], Look]) -> None:
        """Look until the file has been quiet for long enough."""
        spec = self._spec
        version: str | None = entry.version
        since = self._listed
        quiet = spec.settle_seconds if is_fresh(entry, spec) else 0
        if (wait := since + quiet - time.monotonic()) > 0:
            self._closed.wait(wait)
        deadline = time.monotonic() + spec.timeout
        announced = False
        while not self._closed.is_set():
            now, seen = time.monotonic(), look()
            if seen.version is None or seen.version != version:
                version, since, quiet = seen.version, time.monotonic(), spec.settle_seconds
                if now > deadline:
                    break
            elif now - since >= (max(quiet, spec.open_seconds) if seen.held else quiet):
                return
            if not announced:
                log.info("Waiting for %s, which another program has open or is writing", name)
                announced = True
            self._closed.wait(0.25)
        raise TransientError(f"{name} is still being written, or another program has locked it")

"""Writes a pod's lines to the task's log.

A log record costs far more than a line, in the task, its supervisor and the hub. So the lines of a burst share records,
and lines that come slowly each get their own.
"""

import logging
import re
import time
from collections.abc import Callable
from itertools import groupby

MAX_DELAY = 0.1
_BURST_LINES = 20
_LINES_IN_A_RECORD = 500

_PREFIX = re.compile(r"(::(?:end)?group::)|\s*\[?(?:(WARN(?:ING)?)|ERROR|CRITICAL|FATAL)\b", re.IGNORECASE)
# The UI folds a log at these markers, if one stands alone in its record.
_GROUP_MARKER = 0


class LogForwarder:
    def __init__(self, write: Callable[[int, str], None], format_line: Callable[[str, str], str]) -> None:
        self._write = write
        self._format = format_line
        self._buffer: list[tuple[str, str]] = []
        self._last_flush = 0.0

    @property
    def has_buffered_lines(self) -> bool:
        return bool(self._buffer)

    def add(self, container: str, lines: list[str]) -> None:
        self._buffer += [(container, line) for line in lines]
        if len(self._buffer) >= _LINES_IN_A_RECORD or time.monotonic() - self._last_flush > MAX_DELAY:
            self.flush()

    def flush(self) -> None:
        buffered, self._buffer = self._buffer, []
        size = _LINES_IN_A_RECORD if len(buffered) > _BURST_LINES else 1
        for level, run in groupby(buffered, key=lambda entry: _level(entry[1])):
            if level == _GROUP_MARKER:
                for _, line in run:
                    self._write(logging.INFO, line)
                continue
            lines = [self._format(container, line) for container, line in run]
            for start in range(0, len(lines), size):
                self._write(level, "\n".join(lines[start : start + size]))
        self._last_flush = time.monotonic()


def _level(line: str) -> int:
    # The level is never below INFO, because Airflow would drop a line at the level DEBUG.
    if not (match := _PREFIX.match(line)):
        return logging.INFO
    return _GROUP_MARKER if match[1] else logging.WARNING if match[2] else logging.ERROR

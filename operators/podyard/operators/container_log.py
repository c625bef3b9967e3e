"""Reads each line of a container's log once, however often the connection drops.

The kubelet can resume only from a whole second, and stdout and stderr are not in strict order of time. So the reader
resumes a little early, and drops the lines that it has already read, which it recognises by timestamp and text.
"""

import re
import threading
from collections import Counter, deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from kubernetes.client import ApiException, CoreV1Api

from podyard.k8s.api_calls import API_ERRORS
from podyard.k8s.watches import Stream, whole_lines

GAP_NOTICE = "WARNING: the node rotated this log while it was not being read. Lines may be missing here."

_TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+(Z|[+-]\d\d:\d\d) ")
_OVERLAP = timedelta(seconds=1)
# A smaller log has not been rotated. A kubelet rotates at 10 MiB by default.
_UNROTATED_BYTES = 1 << 20


class LogPosition:
    """How far a log has been read."""

    def __init__(self) -> None:
        self.size = 0
        self._recent: deque[tuple[datetime, list[bytes]]] = deque()
        self._repeats: Counter[bytes] = Counter()
        self._expects_repeat = False

    def rewind(self) -> dict[str, str]:
        """Prepares for a new request, and returns the query that resumes the log."""
        if not self._recent:
            return {}
        self._repeats = Counter(line for _, lines in self._recent for line in lines)
        self._expects_repeat = True
        return {"sinceTime": f"{self._recent[-1][0] - _OVERLAP:%Y-%m-%dT%H:%M:%SZ}"}

    def advance(self, lines: list[bytes]) -> list[str]:
        """Returns the new lines, each as its timestamp, a space and its text."""
        # A line with no timestamp is an error from the kubelet, or the end of a line from before `sinceTime`.
        lines = list(filter(_TIMESTAMP.match, lines))
        gap = False
        if lines and self._expects_repeat:
            gap, self._expects_repeat = lines[0] not in self._repeats, False
        if self._repeats:
            lines = [line for line in lines if not self._is_repeat(line)]
        if not lines:
            return []
        self._remember(lines)
        text = b"\n".join(lines)
        self.size += len(text)
        new_lines = text.decode(errors="backslashreplace").split("\n")
        return [f"{new_lines[0].partition(' ')[0]} {GAP_NOTICE}", *new_lines] if gap else new_lines

    def _is_repeat(self, line: bytes) -> bool:
        if not self._repeats.get(line):
            return False
        self._repeats[line] -= 1
        return True

    def _remember(self, lines: list[bytes]) -> None:
        second = datetime.fromisoformat(lines[-1].partition(b" ")[0].decode()).astimezone(UTC).replace(microsecond=0)
        second = max(second, self._recent[-1][0]) if self._recent else second
        self._recent.append((second, lines))
        while self._recent[0][0] < second - 2 * _OVERLAP:
            self._recent.popleft()


class ContainerLog(Stream):
    def __init__(self, client: CoreV1Api, namespace: str, pod: str, container: str) -> None:
        super().__init__(client)
        self._path = f"namespaces/{namespace}/pods/{pod}/log"
        self._container = container
        self._cursor = LogPosition()
        self._ended = threading.Event()
        self._following = False

    def read(self) -> Iterator[list[str]]:
        """Follows the log until `finish` is called, then reads what is left."""
        while not self.closed.is_set():
            self._following = follow = not self._ended.is_set()
            try:
                response = self.open(
                    self._path, container=self._container, timestamps=True, follow=follow, **self._cursor.rewind()
                )
                if follow and self._ended.is_set():
                    self.disconnect()
                for lines in whole_lines(response, keep_tail=not follow):
                    if new_lines := self._cursor.advance(lines):
                        yield new_lines
                if not follow:
                    return
            except API_ERRORS as error:
                if isinstance(error, ApiException) and error.status in (403, 404):
                    raise
            (self._ended if follow else self.closed).wait(0.5)

    def finish(self) -> None:
        """Records that the container has ended."""
        self._ended.set()
        # Following stops early because the kubelet takes up to a second to end a followed log. A large log is still
        # followed, because only a followed log continues across a rotation.
        if self._cursor.size < _UNROTATED_BYTES:
            self.stop_following()

    def stop_following(self) -> None:
        if self._following:
            self.disconnect()

    def close(self) -> None:
        super().close()
        self._ended.set()

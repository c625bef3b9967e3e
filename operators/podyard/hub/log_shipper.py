"""Sends a growing log file to the hub. The file is the buffer, so an outage costs no memory and loses nothing."""

import json
import secrets
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx

from podyard.hub import client
from podyard.hub.log_store import MARKS_ITS_END

POLL_SECONDS = 0.5
LAST_TRY_SECONDS = 90
CHUNK_BYTES = 1 << 20


def _new_part() -> str:
    return f"{time.time_ns():016x}-{secrets.token_hex(4)}"


def add_note(team: str, log_path: str, text: str, level: str = "error") -> None:
    """Put one line into a task's log from outside the task, such as why its pod never started."""
    line = {"timestamp": datetime.now(UTC).isoformat(), "level": level, "event": text, "logger": "podyard"}
    with client.connect() as hub:
        place = {"path": log_path, "part": _new_part(), "offset": "0"}
        hub.put(f"/logs/{team}", params=place, content=json.dumps(line) + "\n").raise_for_status()


class LogShipper(threading.Thread):
    def __init__(self, team: str, log_path: str, file: Path) -> None:
        super().__init__(daemon=True, name="log-shipper")
        self._url, self._file, self._sent = f"/logs/{team}", file, 0
        self._place = {"path": log_path, "part": _new_part() + MARKS_ITS_END}
        self._complete = threading.Event()
        self.start()

    def finish(self) -> None:
        with self._file.open("ab") as file:
            file.write(b"\n")
        self._complete.set()
        self.join()

    def run(self) -> None:
        with client.connect() as hub:
            while not self._complete.is_set():
                # Whatever fails now is tried again, and reported if it still fails at the end.
                failed = self._send_new_lines(hub)
                self._complete.wait(POLL_SECONDS * (5 if failed else 1))
            deadline = time.monotonic() + LAST_TRY_SECONDS
            while (failed := self._send_new_lines(hub)) and _may_pass(failed) and time.monotonic() < deadline:
                time.sleep(1)
        if failed:
            lost = self._file.stat().st_size - self._sent
            reason = failed.response.text if isinstance(failed, httpx.HTTPStatusError) else repr(failed)
            print(f"podyard: {lost} bytes of {self._place['path']} did not reach the hub: {reason}", file=sys.stderr)
        self._file.unlink(missing_ok=True)

    def _send_new_lines(self, hub: httpx.Client) -> httpx.HTTPError | None:
        with self._file.open("rb") as file:
            while file.seek(self._sent) is not None and (chunk := file.read(CHUNK_BYTES)):
                try:
                    reply = hub.put(self._url, params=self._place | {"offset": str(self._sent)}, content=chunk)
                    if reply.status_code == httpx.codes.CONFLICT:
                        self._sent = reply.json()["detail"]["stored"]
                        continue
                    reply.raise_for_status()
                except httpx.HTTPError as error:
                    return error
                self._sent += len(chunk)
        return None


def _may_pass(error: httpx.HTTPError) -> bool:
    return isinstance(error, httpx.TransportError) or (
        isinstance(error, httpx.HTTPStatusError) and error.response.status_code == httpx.codes.SERVICE_UNAVAILABLE
    )

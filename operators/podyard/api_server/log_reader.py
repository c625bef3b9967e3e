"""Reads a task's log from the hub, for the API server."""

from collections.abc import Iterable, Iterator
from typing import Any

import httpx

from podyard.compat.task_log_handler import LogUnavailableError, SingleSourceTaskHandler, team_that_ran
from podyard.hub_client import client


class HubTaskHandler(SingleSourceTaskHandler):
    missing_log_message = "The hub holds no log for this try. If the task ran, the hub was unavailable or full then."

    def read_lines(self, ti: Any, log_path: str, *, ended: bool) -> Iterator[bytes]:
        try:
            with (
                client.connect() as hub,
                hub.stream("GET", f"/logs/{team_that_ran(ti)}", params={"path": log_path, "ended": ended}) as reply,
            ):
                yield from split_lines(reply.raise_for_status().iter_bytes())
        except httpx.HTTPError as error:
            raise LogUnavailableError(f"The log cannot be read from the hub now: {error!r}") from None


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """httpx's `iter_lines` would also split at U+2028 and the like, which a JSON line may hold."""
    pending: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*pending, end])
            pending.clear()
        pending.append(rest)
